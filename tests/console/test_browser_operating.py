"""Watching connectors and acting on them in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.console.browsing import HOSTILE, assert_sound, press, replay, serious_findings
from tests.system.operating import done, parked

pytestmark = pytest.mark.slow


def test_a_held_message_is_found_parked_and_replayed(held, start_console, visit, door, inbox, axe):
    [refused] = door.posts
    page = visit(start_console())
    expect(page.locator("tbody tr")).to_contain_text(f"422 no total {HOSTILE}")
    assert_sound(page, axe)

    press(page, "orders")
    expect(page.locator("samp")).to_have_text(f"422 no total {HOSTILE}")
    assert_sound(page, axe)
    press(page, "Search")
    for wanted in (refused.identity, refused.correlation, f"{HOSTILE}.json"):
        page.get_by_role("searchbox").fill(wanted)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(page.locator(".timeline")).to_contain_text(f"no total {HOSTILE}")
    assert_sound(page, axe)

    press(page, "Status")
    press(page, "Park it")
    assert [entry["identity"] for entry in parked(held)] == [refused.identity]
    inbox.wait_for_names()
    press(page, "Parked")
    assert_sound(page, axe)
    press(page, f"{HOSTILE}.json")
    expect(page.locator("pre")).to_have_text(refused.body.decode())
    assert_sound(page, axe)
    press(page, "Drop…")
    assert_sound(page, axe)
    press(page, "Keep")

    door.answer(202)
    page.get_by_role("checkbox").check()
    replay(page, "Replay the ticked")
    [accepted] = door.accepted
    assert (accepted.identity, accepted.body) == (refused.identity, refused.body)
    expect(page.locator("main")).to_contain_text("Nothing is parked.")
    for tab in ("Check", "Catalog", "Resend", "Settings", "Sign out"):
        press(page, tab)
        assert_sound(page, axe)


def test_the_overview_follows_a_change_with_trouble_first_and_leaves_the_focus_alone(
    start_daemon, start_console, visit, inbox, door, tmp_path
):
    (tmp_path / "other").mkdir()
    daemons = [
        start_daemon(name=name, source=inbox.source(path=path), door=door.settings())
        for name, path in (("alpha", "inbox"), ("omega", "other"))
    ]
    console = start_console()
    page = visit(console)
    expect(page.locator("tbody .fine")).to_have_count(2)
    page.get_by_role("link", name="omega").focus()

    done(daemons[1], "pause")
    expect(page.locator("tbody a")).to_have_text(["omega", "alpha"])
    expect(page.get_by_role("link", name="omega")).to_be_focused()

    for keys, button in ((["Enter"], "Resume"), (["Tab", "Enter"], "Pause")):
        for key in keys:
            page.keyboard.press(key)
        expect(page.get_by_role("button", name=button)).to_be_visible()
        page.get_by_role("button", name="Reload the config").focus()

    assert console.stop() == 0
    expect(page.locator("#live-trouble")).to_contain_text("out of date")


def test_the_accessibility_check_can_fail(browser, axe):
    page = browser.new_page()
    page.set_content("<input>")
    assert "label" in dict(serious_findings(page, axe))
