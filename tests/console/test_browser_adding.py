"""Adding and editing a source in Chromium."""

import json
import stat

import pytest
from playwright.sync_api import expect

from rig.extract import Extract
from tests.console.browsing import (
    HOSTILE,
    answer,
    assert_sound,
    begin,
    door_answers,
    field,
    login_for,
    press,
    run_shown_command,
    step_of,
)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("site_name", ["jira-cloud", "github"])
def test_a_source_added_through_the_form_delivers_from_the_written_config(
    request, site_name, start_site, start_console, visit, door, tmp_path
):
    site = start_site(site_name)
    site.containers[2] = "OPS"
    wanted = site.add("an order")
    site.add("out of scope", container=2)
    env = request.getfixturevalue("with_github") if site_name == "github" else {}
    console = start_console(env=env)
    page = visit(console)
    pages = []
    page.on("response", lambda response: response.ok and pages.append(response.text()))

    begin(page, site.source_type, "tickets")
    answer(page, login_for(site) | {"source.token": "wrong", "source.limiter.dir": str(tmp_path / "b")})
    assert step_of(page) == "Probe"
    expect(page.locator(".stages li", has=page.locator(".stuck"))).to_contain_text("token")
    press(page, "Change the connection")
    answer(page, {"source.token": f" {site.token} "})
    assert page.locator(".stages .fine").count() > 0 == page.locator(".stages .stuck").count()
    answer(page)
    assert page.locator("input[name=pick]").count() == 2
    page.get_by_role("checkbox", name="ENG").check()
    answer(page)
    assert step_of(page) == "Collect"
    answer(page, {"source.interval": "1h"})
    assert step_of(page) == "Authority"
    answer(page)
    answer(page, door_answers(door))
    assert not (tmp_path / "tickets.toml").exists()
    press(page, "Save")

    with run_shown_command(page, tmp_path, env) as daemon:
        [post] = door.wait_for_accepted()
        daemon.wait_until(lambda: "run_ended" in daemon.log_file.read_text(), "the run to end")
    entity = json.loads(post.body)
    assert (entity["source"], entity["id"], entity["body"]) == (site.source_type, wanted, "an order")
    assert len(door.posts) == 1
    config = (tmp_path / "tickets.toml").read_text()
    assert config.count("\n#") > 10
    for secret in (site.token, door.settings()["token"]):
        assert secret not in config + console.log + "".join(pages)
    modes = [stat.S_IMODE(file.stat().st_mode) for file in (tmp_path / "secrets/tickets").iterdir()]
    assert modes == [0o600, 0o600]


def test_without_scripts_a_folder_of_csv_becomes_an_extract(start_console, visit, tmp_path):
    (tmp_path / "csv").mkdir()
    (tmp_path / "csv/north.csv").write_text("id,total\n1,5\n2,7\n")
    page = visit(start_console(), java_script_enabled=False)

    begin(page, "sql", "sales")
    answer(page, {"source.dir": "csv"})
    answer(page)
    answer(page, {"source.tables": "orders = \"FROM '*.csv'\""})
    answer(page)
    answer(page, {"extract.dir": "extracts"})
    press(page, "Save")

    extract = Extract(tmp_path / "extracts/sales")
    with run_shown_command(page, tmp_path, {}) as daemon:
        daemon.wait_until(lambda: extract.file.exists() and extract.meta(), "a table to be published")
    assert extract.rows("orders") == [(1, 5), (2, 7)]


def test_every_step_is_accessible_and_keeps_hostile_text_as_text(start_site, start_console, visit, axe, door):
    site = start_site("jira-cloud")
    site.containers[2] = HOSTILE
    page = visit(start_console())

    def type_everywhere():
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        boxes = page.locator("main input:not([type], #sink_name):visible, main textarea:visible")
        switches = [
            (each, each.is_checked()) for each in page.locator("details [type=checkbox][id]:visible").all()
        ]
        for box in boxes.all():
            box.fill(f"</textarea>{HOSTILE}")
        here = page.url
        press(page, "Continue")
        assert not page.locator(".injected").count()
        page.goto(f"{here}?checked")
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert f"</textarea>{HOSTILE}" in [box.input_value() for box in boxes.all()]
        assert_sound(page, axe)
        for box in boxes.all():
            box.fill("")
        for switch, was_on in switches:  # Typing in an optional table turns it on.
            switch.set_checked(was_on)
        for removal in page.locator("[name=remove]:visible").all():
            removal.check()

    begin(page, "jira", HOSTILE)
    expect(page.get_by_role("alert")).to_contain_text("cannot name a connector")
    assert field(page, "name").input_value() == HOSTILE
    assert_sound(page, axe)
    answer(page, {"name": "tickets"})
    type_everywhere()
    answer(page, login_for(site))
    assert step_of(page) == "Probe"
    assert_sound(page, axe)
    answer(page)
    expect(page.locator(".options")).to_contain_text(HOSTILE)
    for step, answers in {"Scope": {}, "Collect": {}, "Authority": {}, "Sink": door_answers(door)}.items():
        assert step_of(page) == step
        if step == "Authority":  # It offers only a choice.
            assert_sound(page, axe)
        else:
            type_everywhere()
        answer(page, {"source.scope.deny": HOSTILE} if step == "Scope" else answers)
    expect(page.locator(".review")).to_contain_text(HOSTILE)
    assert_sound(page, axe)
    press(page, "Save")
    assert_sound(page, axe)


def test_editing_keeps_comments_and_asks_for_the_secret_again_for_a_new_address(
    start_console, visit, inbox, door, start_door, tmp_path
):
    config, other = tmp_path / "orders.toml", start_door()
    before = (
        f'# Ask the warehouse first.\n[source]\ntype = "file"\npath = "inbox"\n\n'
        f'[door]\nurl = "{door.url}"  # staging\nflow = "orders"\ntoken = "the-first-token"\n'
    )
    config.write_text(before)
    page = visit(start_console())

    for name in ("orders", "Edit", "Sink"):
        press(page, name)
    assert "the-first-token" not in page.content()
    answer(page, {"door.url": other.url})
    expect(page.get_by_role("alert")).to_contain_text("Type it again")
    sink = page.url
    press(page, "Review")
    expect(page.get_by_role("button", name="Save")).to_be_disabled()
    assert not other.probes
    page.goto(sink)
    answer(page, {"door.token": "the-second-token"})
    press(page, "Save")

    assert {probe.headers["authorization"] for probe in other.probes} == {"Bearer the-second-token"}
    assert config.read_text() == before.replace(door.url, other.url).replace(
        'token = "the-first-token"', 'token_file = "secrets/orders/token"'
    )
