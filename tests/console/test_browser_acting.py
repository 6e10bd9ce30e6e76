"""A button does what was asked and no more, once; and a page says what is so."""

import json
import os
import signal

import pytest
from playwright.sync_api import expect

from rig.scripted_door import Gate, Reply
from rig.waiting import wait_until
from tests.console.browsing import assert_sound, field, fill, follow, press, replay, search
from tests.system.operating import NEVER_BY_ITSELF, done, parked, refusing, state_becomes

pytestmark = pytest.mark.slow

CZECH, JAPANESE = "Objednávka č. 17.json", "注文書" * 20 + ".json"


@pytest.fixture
def park(inbox, door, start_daemon):
    """park(*names) starts a daemon that has parked those files."""

    def park(*names):
        door.answer(Reply(422, body=b"no total"))
        for name in names:
            inbox.put(name, name.encode())
        delivery = {"park_after": 1}
        daemon = start_daemon(source=inbox.source(), door=door.settings(), delivery=delivery)
        daemon.wait_for("parked", times=len(names))
        return daemon

    return park


def double_click(page, name):
    """The second click comes while the first is still being answered, and the browser shows its answer."""
    button = page.get_by_role("button", name=name, exact=True)
    first = button.evaluate(
        "it => [it.form.getAttribute('action'), new URLSearchParams(new FormData(it.form, it)) + '']"
    )
    origin = {"Origin": page.evaluate("location.origin"), "Content-Type": "application/x-www-form-urlencoded"}
    # A real first click may not reach the console at all, which would prove nothing.
    assert page.request.post(origin["Origin"] + first[0], data=first[1], headers=origin).ok
    with page.expect_navigation():
        button.dblclick()


def test_replay_sends_the_correction_and_a_refused_one_is_kept(park, start_console, visit, door, axe):
    daemon = park("a.json")
    page = visit(start_console())
    follow(page, "orders", "Parked", "a.json")
    fill(page, {"body": "total: five"})
    replay(page, "Replay")
    assert door.posts[-1].body == b"total: five"
    expect(page.get_by_role("alert")).to_contain_text("no total")
    follow(page, "Parked", "a.json")
    expect(field(page, "body")).to_have_value("total: five")
    assert_sound(page, axe)
    press(page, "Back to the original")
    expect(field(page, "body")).to_have_value("a.json")

    door.answer(202)
    fill(page, {"body": "total: 5"})
    replay(page, "Replay")
    assert (door.bodies, parked(daemon)) == ([b"total: 5"], [])


def test_mixed_line_ends_and_a_deleted_file_are_explained(inbox, door, start_daemon, start_console, visit):
    door.answer(refusing(b"1\r\n2\n"))
    inbox.put("mixed.csv", b"1\r\n2\n")
    inbox.put("good.csv", b"1\n")
    start_daemon(source=inbox.source(after="delete"), door=door.settings(), delivery={"park_after": 1})
    inbox.wait_for_names()
    page = visit(start_console())
    follow(page, "orders", "Parked", "mixed.csv")
    expect(page.locator("main")).to_contain_text("a browser would change its line ends")

    follow(page, "Drop…", "Delete for good", "Search")
    for name, fate in {"good.csv": "delivered", "mixed.csv": "dropped without being delivered"}.items():
        search(page, name)
        expect(page.locator(".now")).to_have_text([f"Now: {name}: {fate}"])


def test_skip_and_resend_count_and_ask(make_daemon, start_console, visit, inbox, door, axe):
    for name in ("a.xml", "b.xml", "gone.xml"):
        inbox.put(name, name.encode())
    daemon = make_daemon(source=inbox.source(), door=door.settings())
    page = visit(start_console())
    follow(page, "orders", "Resend")
    field(page, "before").press("Enter")
    expect(page.locator("#before:invalid")).to_be_focused()
    field(page, "before").fill("whenever")
    press(page, "Skip…")
    expect(field(page, "before")).to_have_value("whenever")

    press(page, "Skip all that wait…")
    expect(page.locator("main li")).to_have_text(["a.xml", "b.xml", "gone.xml"])
    assert_sound(page, axe)
    (inbox.path / "gone.xml").unlink()
    os.utime(inbox.put("c.csv", b"c"), (1e9, 1e9))
    press(page, "Skip 3")
    expect(page.get_by_role("alert")).to_contain_text("nothing was done")
    assert "3 would go" in done(daemon, "check")
    follow(page, "Skip 3", "Resend")
    field(page, "pattern").fill("*.xml")
    follow(page, "Resend…", "Resend 2")
    expect(page.locator(".note")).to_contain_text("2 will be sent again")
    assert (daemon.once(), door.bodies) == (0, [b"a.xml", b"b.xml"])


def test_a_double_click_acts_once_and_shows_its_outcome(held, start_console, visit, door):
    page = visit(start_console())
    press(page, "orders")
    double_click(page, "Park it")
    expect(page.locator(".note.fine")).to_contain_text("under the id 1. See Parked.")

    door.answer(202)
    press(page, "Parked")
    double_click(page, "Replay all")
    expect(page.locator(".note.fine")).to_contain_text("Delivered 1")
    assert len(door.accepted) == 1

    follow(page, "Edit", "Sink")
    fill(page, {"door.timeout": "9s"})
    press(page, "Review")
    double_click(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("Saved orders")
    press(page, "Reload the config")
    expect(page.locator(".note.fine")).to_contain_text("The config is valid")


def test_a_long_replay_shows_its_progress_and_can_be_stopped(park, start_console, visit, door, axe):
    daemon = park("a", "b", "c")
    door.answer(202, gate := Gate())
    page = visit(start_console())
    follow(page, "orders", "Parked", "Replay all")
    expect(page.locator("#under-way")).to_contain_text("1 of 3 tried")
    assert_sound(page, axe)
    follow(page, "Status", "Parked", "Stop")
    gate.release()
    expect(page.get_by_role("alert")).to_contain_text("1 message of 3 left parked")
    assert [entry["filename"] for entry in parked(daemon)] == ["c"]


def test_search_says_what_became_of_a_file_and_finds_it_by_a_part(park, start_console, visit, door, inbox):
    daemon = park("parked.json", "dropped.json")
    done(daemon, "parked drop", "2", "--yes")
    door.answer(lambda post: Reply(202, body=json.dumps({"outcome": post.body.decode()}).encode()))
    for name, outcome in {
        "Invoice-17.json": b"accepted",
        "again.json": b"duplicate",
        "test.json": b"filtered",
    }.items():
        inbox.put(name, outcome)
    daemon.wait_for("delivered", times=3)
    done(daemon, "pause")
    inbox.put("old.json", b"old")
    done(daemon, "skip")
    page = visit(start_console())
    follow(page, "orders", "Search")

    for name, fate in {
        "parked.json": "parked",
        "dropped.json": "dropped without being delivered",
        "old.json": "skipped",
        "Invoice-17.json": "delivered",
        "again.json": "delivered, but a duplicate to the flow",
        "test.json": "delivered, but filtered out by the flow",
    }.items():
        search(page, name)
        expect(page.locator(".now").last).to_have_text(f"Now: {name}: {fate}, and kept")
    expect(page.locator(".timeline")).to_contain_text("202 filtered")
    for part in ("invoice-17", "INVOICE-17.JSON", "invoice-*"):
        search(page, part)
        expect(page.locator("main h2")).to_contain_text(["/Invoice-17.json:"])
    assert "/Invoice-17.json" in daemon.command("trace", "invoice-17").stderr


def test_a_stopped_or_frozen_daemon_is_shown_as_it_is(held, start_console, visit, inbox, door):
    done(held, "park")
    inbox.put("b.json", b"b")
    wait_until(lambda: len(door.posts) == 2, "the second file to be tried")
    state_becomes(held, "held")
    page = visit(start_console())
    press(page, "orders")
    expect(page.locator("#next")).to_have_text(
        "Mend the cause and press Retry now, or press Park it to let the queue move."
    )

    held.signal(signal.SIGSTOP)
    expect(page.locator("#state .badge")).to_have_text("not responding")
    expect(page.locator("#counts li").last).to_have_text("1 parked")
    assert not page.locator("#status button").count()
    held.signal(signal.SIGCONT)
    held.stop()
    expect(page.locator("#status")).to_contain_text("can be parked only while the daemon runs")
    expect(page.locator("#status button")).to_have_text(["Pause"])

    press(page, "Pause")
    expect(page.locator("#state .badge")).to_have_text(["stopped", "paused"])
    press(page, "Resume")
    expect(page.locator(".note")).to_contain_text("no daemon runs")
    expect(page.locator("#state .badge")).to_have_text(["stopped"])


def test_a_safety_copy_is_parked_before_it_is_replayed(rabbitmq, door, start_daemon, start_console, visit):
    rabbitmq.publish(queue := rabbitmq.new_queue(quorum=True, delivery_limit=1), b"a", id="order-1")
    door.answer(422)
    daemon = start_daemon(source=rabbitmq.source(queue), door=door.settings(), delivery=NEVER_BY_ITSELF)
    daemon.wait_for("refused")
    daemon.stop()
    page = visit(start_console())
    follow(page, "orders", "Parked")
    expect(page.locator("tbody")).to_contain_text("safety copy")
    assert not page.locator("#content button").count()
    press(page, "order-1")
    assert not page.locator("#content button").count()

    door.answer(202)
    follow(page, "status page", "Park it", "Parked")
    replay(page, "Replay all")
    assert door.bodies == [b"a"]


def test_a_name_is_shown_as_it_is_written(inbox, door, start_daemon, start_console, visit):
    door.answer(refusing(b"bad"))
    for name in (CZECH, JAPANESE):
        inbox.put(name, b"bad")
    start_daemon(source=inbox.source(), door=door.settings(), delivery=NEVER_BY_ITSELF).wait_for("refused")
    page = visit(start_console())
    press(page, "orders")
    for name in (CZECH, JAPANESE):
        expect(page.locator(".edged")).to_contain_text(name)
        press(page, "Park it")
    press(page, "Search")
    for name in (CZECH, JAPANESE):
        search(page, name)
        expect(page.locator("main h2")).to_contain_text([name])
    follow(page, "Parked", "Drop all…")
    expect(page.locator("main li")).to_contain_text([CZECH, JAPANESE])
    follow(page, "Keep", CZECH)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download it").click()
    assert download.value.suggested_filename == f"1-{CZECH}"
