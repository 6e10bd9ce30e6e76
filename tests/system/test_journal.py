"""The journal, for both daemons: it follows each message, and never gets in its way."""

import pytest

from rig.scripted_door import Silence
from rig.waiting import wait_until


def test_one_correlation_runs_from_picked_up_to_the_doors_own_event(feed, local_door, start_daemon):
    feed.put(b"confidential")
    daemon = start_daemon(source=feed.source(), door=local_door.settings())
    picked_up = daemon.wait_for("picked_up")
    daemon.wait_for("delivered")
    assert daemon.stop() == 0

    trace = local_door.trace(picked_up["correlation"])

    assert [(event["origin"], event["event"]) for event in trace] == [
        ("connector", "picked_up"),
        ("door", "accepted"),
        ("connector", "delivered"),
    ]
    assert {(event["identity"], event["connector"], event["flow"], event["size"]) for event in trace} == {
        (picked_up["identity"], "orders", "orders", 12)
    }
    for private in ("confidential", local_door.token()):
        assert private not in f"{trace} {daemon.log}"


def test_journal_batches_spend_none_of_the_rate(feed, make_local_door, start_daemon):
    door = make_local_door()
    door.set_credential("orders", rate=0.001)  # One message, and no second within the test.
    daemon = start_daemon(source=feed.source(), door=door.start().settings())
    wait_until(lambda: door.journal("started"), "the first batch")

    feed.put(b"a", b"b")
    daemon.wait_for("unavailable", status=429)
    assert daemon.stop() == 0

    assert [event["attempt"] for event in daemon.events("delivered")] == [1]
    assert door.journal("unavailable", status=429, origin="connector")
    assert not daemon.events("journal_unavailable")


@pytest.mark.parametrize("fault", [Silence(), 404, 401, 400], ids=["slow", "absent", "denying", "refusing"])
def test_a_journal_in_trouble_holds_up_no_delivery_and_what_it_lacks_is_counted(
    feed, door, start_daemon, fault
):
    door.answer_journal(fault)
    daemon = start_daemon(source=feed.source(), door=door.settings(timeout="1h"))
    wait_until(lambda: door.journal_batches, "the first batch")

    feed.put(b"a", b"b", b"c")
    daemon.wait_for("delivered", times=3)

    assert daemon.stop() == 0
    assert (door.bodies, feed.left()) == ([b"a", b"b", b"c"], [])
    # Two a message, a start and a stop. Only a journal that refuses them loses them.
    assert [event["dropped"] for event in daemon.events("journal_dropped")] == [8] * (fault == 400)
    assert [event["unsent"] for event in daemon.events("journal_behind")] == [8] * (fault != 400)
