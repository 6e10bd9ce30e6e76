"""Adding a folder on a real server in Chromium."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from rig.folders import SERVERS
from tests.console.browsing import answer, assert_sound, begin, field, press, run_shown_command, step_of
from tests.folders.conftest import require

SECRETS = ("source.key_file", "source.password", "source.secret_access_key")


@pytest.fixture
def place(request, adopt, tmp_path_factory):
    """Ask for it before the browser, beside which no server can be downloaded."""
    require(kind := SERVERS[request.param])
    return adopt(kind(tmp_path_factory.mktemp(request.param))).start().new_place()


def as_typed(table, prefix):
    """A private key is pasted, in place of its path."""
    answers = {}
    for name, value in table.items():
        if isinstance(value, dict):
            answers |= as_typed(value, f"{prefix}.{name}")
        elif name != "type":
            answers[f"{prefix}.{name}"] = Path(value).read_text() if name == "key_file" else str(value)
    return answers


@pytest.mark.slow
@pytest.mark.parametrize("place", ["openssh", "seaweedfs", "samba", "vsftpd"], indirect=True)
def test_a_folder_added_through_the_form_is_delivered_and_archived(
    place, start_console, visit, axe, door, tmp_path
):
    place.put("a.xml", b"an order")
    answers = as_typed(place.settings() | {"move_to": place.archive}, "source")
    host_key = answers.pop("source.host_key", None)
    page = visit(console := start_console())

    begin(page, place.settings()["type"], "partner")
    page.get_by_text("More settings").click()
    field(page, "source.after").select_option("move")
    answer(page, answers)
    assert step_of(page) == "Probe", page.get_by_role("alert").all_inner_texts()
    if host_key:
        expect(page.locator(".stages li", has=page.locator(".stuck"))).to_contain_text(host_key)
        assert_sound(page, axe)
        press(page, "Trust this key")
    assert page.locator(".stages .fine").count() > 3, page.get_by_role("alert").all_inner_texts()
    assert not page.locator(".stages .stuck").count()
    expect(page.locator(".stages")).to_contain_text("the oldest is a.xml")
    answer(page)
    answer(page, as_typed(door.settings(), "door"))
    review = page.content()
    press(page, "Save")

    with run_shown_command(page, tmp_path, {}) as daemon:
        daemon.wait_until(lambda: place.archived() and not place.files(), "the file to be moved")
    assert (door.bodies, place.archived()) == ([b"an order"], {"a.xml": b"an order"})
    [secret] = [max(answers[key].splitlines(), key=len) for key in SECRETS if key in answers]
    assert secret not in (tmp_path / "partner.toml").read_text() + console.log + review
