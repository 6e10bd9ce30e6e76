"""What `trace` tells of sinks and parts, through real processes."""

import json
import re

import pytest

from rig.waiting import wait_until
from tests.fanout.test_parts import LINES, lines, zipped
from tests.system.operating import NEVER_BY_ITSELF, done, refusing, state_becomes


def traced(daemon, wanted):
    return re.sub(" +", " ", done(daemon, "trace", wanted))


def courses(daemon, wanted):
    return json.loads(done(daemon, "trace", wanted, "--json"))["courses"]


def forget_history(daemon, keep):
    """As its size limit does, in time."""
    path = daemon.state_dir / "history.jsonl"
    path.write_bytes(b"".join(keep(path.read_bytes().splitlines(keepends=True))))


def test_a_message_that_one_sink_lacks_is_not_called_delivered(inbox, door, audit, with_two):
    inbox.put("a.xml", b"a")
    audit.answer(422)
    daemon = with_two(inbox.source(), delivery=NEVER_BY_ITSELF).start()
    state_becomes(daemon, "held")
    [post] = door.wait_for_accepted()
    daemon.wait_for("delivered")

    for wanted in ("a.xml", post.identity, post.correlation):
        assert "\norders delivered\naudit not yet accepted\n" in traced(daemon, wanted)
    assert " refused audit 1 422" in traced(daemon, "a.xml")

    done(daemon, "park")
    daemon.stop()
    text = traced(daemon, "a.xml")
    assert "\naudit parked\n" in text
    assert re.search(r"Now: parked for audit, under the id \d+.*\nNow: a.xml: settled", text)


def test_one_in_a_buffer_says_so_even_without_a_history(inbox, door, audit, with_two):
    daemon = with_two(inbox.source(), audit_keys={"buffer": "1MiB"}).start()
    daemon.wait_for("started")
    done(daemon, "pause", "--sink", "audit")
    inbox.put("a.xml", b"a")
    daemon.wait_for("delivered")
    assert "\norders delivered\naudit waiting in its buffer\n" in traced(daemon, "a.xml")

    daemon.stop()
    forget_history(daemon, lambda entries: [])
    assert "\naudit waiting in its buffer\n" in traced(daemon, "a.xml")

    done(daemon, "resume")
    assert daemon.once() == 0
    assert "\naudit delivered\n" in traced(daemon, "a.xml")


@pytest.mark.parametrize(
    "name", ["export.zip", "a#1 ü.zip", f"{'n' * 240}.zip"], ids=["plain", "odd", "hashed"]
)
def test_parts_are_counted_for_each_sink(inbox, door, audit, with_two, name):
    inbox.put(name, zipped({"a#2.txt": lines(300), "b.log": b"bad\ngood\n", "README": b"x\n"}))
    inbox.put("other.zip", zipped({"c.txt": lines(5)}))
    audit.answer(refusing(b"bad\n"))
    routes = {"when": {"member": "*.txt"}}, {"when": {"member": "*.*"}, "park_after": 1}
    daemon = with_two(inbox.source(after="delete"), *routes, parts={**LINES, "unpack": True})
    daemon.once()
    [parent] = door.journal("split", parts=303)

    for wanted in (name, parent["identity"], parent["correlation"]):
        text = traced(daemon, wanted)
        assert "It was taken apart into 303 parts with 303 records.\n" in text
        assert (
            "\norders 300 parts delivered\naudit 301 parts delivered, 1 part parked\nno sink 1 part parked\n"
            in text
        )
        assert len(text.splitlines()) < 20

    part = traced(daemon, next(post for post in audit.posts if post.body == b"bad\n").correlation)
    assert f"a part of the message with the correlation {parent['correlation']}" in part
    assert "\naudit parked\n" in part


def test_it_says_how_many_parts_went_before_a_malformed_record(feed, door, make_daemon):
    feed.put(b'[1, 2,\n3, {"a": }]')
    daemon = make_daemon(source=feed.source(), door=door.settings(), parts={"split": "json"}).start()
    status, _ = state_becomes(daemon, "held")

    text = traced(daemon, status["held"]["correlation"])

    assert "Before the fault came 3 parts with 3 records; those that went stay delivered." in text
    assert "\ndoor 3 parts delivered" in text


def test_a_parent_whose_first_events_are_gone_is_still_found(inbox, door, make_daemon):
    inbox.put("big.txt", lines(400))
    door.answer(refusing(b"0000099\n"))
    daemon = make_daemon(
        source=inbox.source(), door=door.settings(), parts=LINES, delivery=NEVER_BY_ITSELF
    ).start()
    correlation = state_becomes(daemon, "held")[0]["splitting"]["correlation"]
    wait_until(lambda: len(door.accepted) == 99, "the parts before the refused one")
    daemon.stop()
    forget_history(daemon, lambda entries: entries[-60:])

    for wanted in ("big.txt", correlation):
        [course] = courses(daemon, wanted)
        assert (course["correlation"], course["is_cut"]) == (correlation, True)
        assert course["records_done"] == {"door": 99}
        assert 0 < course["sinks"]["door"]["delivered"] < 60
        assert [event["identity"].rpartition("#")[2] for event in course["troubles"]][:1] == ["100"]
    assert "Its first events have left the history" in traced(daemon, "big.txt")
