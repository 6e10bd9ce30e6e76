"""Several sinks and parts, in a real browser."""

import pytest
from playwright.sync_api import expect

from rig.scripted_door import Reply
from tests.console.browsing import HOSTILE, answer, assert_sound, field, press, replay, step_of
from tests.fanout.test_parts import lines, zipped
from tests.system.operating import NEVER_BY_ITSELF, parked, state_becomes, status_of

pytestmark = pytest.mark.slow


@pytest.fixture
def audit(start_door):
    return start_door()


@pytest.fixture
def both_hold(inbox, door, audit, start_daemon):
    """Each of two sinks refuses the third part of an archive's member, whose name has markup."""
    for each in (door, audit):
        each.answer(lambda post: Reply(422, body=HOSTILE.encode()) if post.body == b"0000002\n" else 202)
    inbox.put("export.zip", zipped({f"{HOSTILE}.txt": lines(600)}))
    sinks = {
        "erp": {"type": "door", **door.settings()},
        "audit": {"type": "door", "endpoint": f"{audit.url}/in", "token": "hush", "buffer": "1MiB"},
    }
    parts = {"unpack": True, "split": "lines"}
    daemon = start_daemon(source=inbox.source(), sinks=sinks, parts=parts, delivery=NEVER_BY_ITSELF)
    for sink in sinks:
        daemon.wait_for("refused", sink=sink)
    return daemon


def test_one_sink_is_parked_paused_and_resumed(both_hold, audit, start_console, visit, axe):
    page = visit(start_console())
    expect(page.locator("#connectors")).to_contain_text("file to erp, audit")
    press(page, "orders")
    expect(page.locator("#splitting")).to_contain_text("2 parts done")
    expect(page.locator("#sink-audit")).to_contain_text("of 1.0MiB")
    assert page.get_by_role("progressbar").evaluate("bar => bar.position") > 0
    assert_sound(page, axe)

    press(page, "Pause audit")
    expect(page.locator("#sink-audit .badge")).to_have_text("paused")
    assert [sink["state"] for sink in status_of(both_hold)[0]["sinks"]] == ["held", "paused"]
    press(page, "Park it for erp")
    expect(page.locator("#sink-erp [data-label=Delivered]")).to_have_text("599")
    assert [entry["sink"] for entry in parked(both_hold)] == ["erp"]

    press(page, "Search")
    page.get_by_role("searchbox").fill("export.zip")
    page.get_by_role("searchbox").press("Enter")
    expect(page.locator(".course dd")).to_have_text(
        ["599 parts delivered, 1 part parked", "2 parts delivered, 598 parts waiting in its buffer"]
    )
    assert_sound(page, axe)

    press(page, "Status")
    press(page, "Resume audit")
    press(page, "Park it for audit")
    expect(page.locator("#sink-audit [data-label=Delivered]")).to_have_text("599")
    press(page, "1 parked for audit")
    expect(page.locator("[data-label=Sink]")).to_have_text(["audit"])
    assert_sound(page, axe)
    audit.answer(202)
    replay(page, "Replay all")
    assert [entry["sink"] for entry in parked(both_hold)] == ["erp"]
    state_becomes(both_hold, "idle")


def test_the_editor_has_each_sink_and_keeps_its_secret(both_hold, start_console, visit, axe):
    page = visit(start_console())
    press(page, "orders")
    press(page, "Settings")
    expect(page.get_by_role("row", name='sinks.audit.token "***" file')).to_be_visible()
    press(page, "Edit")
    press(page, "Sink")
    assert "hush" not in page.content()
    assert_sound(page, axe)
    address = field(page, "sinks.audit.endpoint").input_value()

    answer(page, {"sinks.audit.endpoint": f"{address}/elsewhere"})
    expect(page.get_by_role("alert")).to_contain_text("sinks.audit.token: was given before")
    before = both_hold.config_file.read_text()
    answer(page, {"sinks.audit.endpoint": address, "sinks.audit.buffer": "2MiB"})
    assert (step_of(page), "hush" in page.content()) == ("Review", False)
    press(page, "Save")
    assert both_hold.config_file.read_text() == before.replace("1MiB", "2MiB")
