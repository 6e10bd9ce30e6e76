"""What a signal does to requests in flight, for both daemons."""

import signal
import time

import pytest

from rig.scripted_door import Gate, Silence
from rig.waiting import wait_until


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_a_signal_lets_requests_finish_settles_the_accepted_and_flushes_the_journal(
    feed, door, start_daemon, number
):
    door.answer(gate := Gate())
    feed.put(b"a", b"b")
    daemon = start_daemon(source=feed.source(), door=door.settings(), delivery={"in_flight": 2})
    door.wait_for_posts(2)

    daemon.signal(number)
    feed.put(b"late")
    wait_until(lambda: len(door.journal("picked_up")) >= 2, "the journal to catch up")
    gate.release(lambda request: 202 if request.body == b"a" else 503)

    assert daemon.wait() == 0
    assert (len(door.posts), feed.left()) == (2, [b"b", b"late"])
    assert len(door.journal("delivered")) == 1
    assert door.journal()[-1].items() >= {"event": "stopped", "delivered": 1}.items()


@pytest.mark.slow
def test_a_request_that_never_finishes_is_given_up_after_10_seconds(feed, door, start_daemon):
    door.answer(Silence())
    feed.put(b"a")
    daemon = start_daemon(source=feed.source(), door=door.settings(timeout="1h"))
    door.wait_for_posts()

    signalled = time.monotonic()
    assert daemon.stop() == 0

    assert time.monotonic() - signalled >= 9.9
    assert feed.left() == [b"a"]
    assert door.journal("stopped", delivered=0)
