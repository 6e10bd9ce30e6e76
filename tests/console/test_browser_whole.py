"""A new user sets up all that a connector can do, without opening its config."""

import json
import tomllib

import pytest
from playwright.sync_api import expect

from tests.console.browsing import (
    answer,
    assert_sound,
    begin,
    door_answers,
    field,
    fill,
    follow,
    press,
    run_shown_command,
)
from tests.console.test_browser_folders import as_typed, place  # noqa: F401


@pytest.mark.slow
@pytest.mark.parametrize("place", ["openssh"], indirect=True)
def test_sftp_in_parts_to_two_sinks_with_an_expected_arrival_and_notices(
    place,  # noqa: F811
    start_console,
    visit,
    start_door,
    axe,
    tmp_path,
):
    erp, audit, chat = start_door(), start_door(), start_door()
    place.put("orders.txt", b"1\n2\n")
    login = as_typed(place.settings(), "source")
    del login["source.host_key"]
    page = visit(start_console(env={"XDG_STATE_HOME": str(tmp_path / "state")}))
    begin(page, "sftp", "partner")
    answer(page, login)
    follow(page, "Trust this key", "Continue")

    fill(page, door_answers(erp))
    for name in ("mistake", "audit"):
        fill(page, {"sink_name": name})
        press(page, "Add the sink")
    press(page, "Remove mistake")
    page.locator("summary", has_text="Parts").click()
    field(page, "parts.split").select_option("lines")
    expected = {"expect[0].name": "prices", "expect[0].match": "prices*", "expect[0].by": "at six"}
    notices = {"notify.urls_file": f"json://{chat.address}/hush", "notify.after": "0s"}
    answer(page, door_answers(audit, "sinks.audit") | {"sinks.audit.buffer": "1MiB"} | expected | notices)
    expect(field(page, "expect[0].by")).to_have_attribute("aria-invalid", "true")
    assert "hush" not in page.content()
    assert_sound(page, axe)
    answer(page, {"expect[0].by": "", "expect[0].every": "1s", "expect[0].except": "2020-12-24\n2020-12-25"})
    assert not page.locator(".stuck").count()
    press(page, "Save")

    config = tmp_path / "partner.toml"
    assert "\n[sinks.audit]\n" in config.read_text()
    assert "\n[[expect]]\n" in config.read_text()
    with run_shown_command(page, tmp_path, {}):
        for door in (erp, audit):
            assert [post.body for post in door.wait_for_accepted(2)] == [b"1\n", b"2\n"]
        press(page, "Go to its page")
        expect(page.locator("#overdue")).to_contain_text("prices")
        assert "prices" in json.loads(chat.wait_for_posts()[0].body)["message"]
        follow(page, "Check", "Send a test notice")
        expect(page.locator(".note.fine")).to_contain_text("line 1 (JSON)")

    before = config.read_text()
    follow(page, "Edit", "Sink")
    fill(page, {"expect[1].name": "stock", "expect[1].by": "0 6 * * *", "door.when": 'ext = "txt"'})
    follow(page, "Review", "Save")
    saved = tomllib.loads(config.read_text())
    assert config.read_text().replace('when.ext = "txt"\n', "").startswith(before)
    assert (saved["expect"][1], saved["door"]["when"]) == (
        {"name": "stock", "by": "0 6 * * *"},
        {"ext": "txt"},
    )
