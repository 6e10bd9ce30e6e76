"""One source and several sinks, through real processes."""

import json
import resource
import signal
import sqlite3
from contextlib import closing

import pytest

from connectors.runtime.fanout.fan import RUN_AHEAD
from connectors.runtime.fanout.progress_file import saved_progress
from rig.brokers import Message
from rig.extract import Extract
from rig.scripted_door import Gate, Reply, Silence
from rig.slow_mount import SlowMount
from rig.waiting import wait_until
from tests.sources.stomp.observing import is_store_empty
from tests.system.operating import NEVER_BY_ITSELF, done, parked, refusing, state_becomes, status_of
from tests.system.test_listener import Listener
from tests.system.test_state import limit_writes


def numbered(count):
    return [b"%05d" % number for number in range(count)]


def sinks_of(daemon):
    return {sink["name"]: sink for sink in status_of(daemon)[0]["sinks"]}


def test_both_get_each_message_under_one_identity_and_correlation(feed, door, audit, with_two):
    feed.put(*numbered(20))
    daemon = with_two(feed.source())

    assert daemon.once() == 0

    assert door.bodies == audit.bodies == numbered(20)
    assert [(p.identity, p.correlation) for p in door.posts] == [
        (p.identity, p.correlation) for p in audit.posts
    ]
    assert [len(door.journal("delivered", sink=name)) for name in ("orders", "audit")] == [20, 20]
    assert len(door.journal("picked_up")) == 20
    assert feed.left() == []
    assert saved_progress(daemon.state_dir / "progress.log") == []


@pytest.mark.slow
def test_a_door_and_an_extract_stand_together(feed, door, make_daemon, tmp_path):
    feed.put(*numbered(700))
    daemon = make_daemon(source=feed.source(), door=door.settings(), extract={"dir": "extracts"})

    assert daemon.once() == 0

    rows = Extract(tmp_path / "extracts" / "orders").query(
        "SELECT identity, body FROM messages ORDER BY body"
    )
    assert rows == [(post.identity, post.body) for post in door.posts]
    assert door.bodies == numbered(700)


@pytest.mark.parametrize("count", [600, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("buffer", [None, "64MiB"])
def test_a_sink_that_is_down_through_restarts_gets_all_and_the_other_no_repeats(
    feed, door, audit, with_two, buffer, count
):
    bodies = numbered(count)
    feed.put(*bodies)
    audit.answer(503)
    daemon = with_two(feed.source(), audit_keys={"buffer": buffer})
    for share in (0.1, 0.4, 1):
        daemon.start().wait_for("unavailable", sink="audit")
        door.wait_for_accepted(
            int(share * (count if buffer else RUN_AHEAD)) if buffer or share < 0.2 else 1, 120
        )
        assert daemon.stop() == 0
    assert len(door.posts) == count if buffer else len(door.posts) <= RUN_AHEAD
    assert not audit.accepted

    audit.answer(202)
    daemon.start()
    audit.wait_for_accepted(count // 3, 120)
    assert daemon.stop() == 0
    assert daemon.once(timeout=150) == 0

    assert door.bodies == bodies
    assert audit.bodies == bodies
    assert feed.left() == []


def test_the_healthy_sink_runs_ahead_by_the_stated_bound_and_status_says_why(inbox, door, audit, with_two):
    for body in numbered(RUN_AHEAD + 20):
        inbox.put(body.decode(), body)
    audit.answer(Reply(503, b"asleep"))
    daemon = with_two(inbox.source(after="delete"), http={"listen": "127.0.0.1:0"}).start()
    door.wait_for_accepted(RUN_AHEAD)

    status, code = state_becomes(daemon, "door unavailable")

    assert (code, status["detail"], status["held"]["sink"]) == (2, "audit: 503 asleep", "audit")
    assert [(s["name"], s["state"], s["waiting"], s["delivered"]) for s in status["sinks"]] == [
        ("orders", "idle", 0, RUN_AHEAD),
        ("audit", "door unavailable", RUN_AHEAD, 0),
    ]
    metrics = Listener(daemon)
    assert metrics.value("attempts_total", sink="orders", outcome="accepted") == RUN_AHEAD
    assert [metrics.value("sink_moving", sink=name) for name in ("orders", "audit")] == [1, 0]
    assert (len(door.posts), len(inbox.names())) == (RUN_AHEAD, RUN_AHEAD + 20)


def test_a_crash_repeats_only_what_was_in_flight(feed, door, audit, with_two):
    feed.put(*numbered(50))
    door.answer(*[202] * 30, Silence())
    audit.answer(Silence())
    daemon = with_two(feed.source()).start()
    door.wait_for_posts(31)
    daemon.kill()

    door.answer(202)
    audit.answer(202)
    assert daemon.once() == 0

    assert door.bodies == audit.bodies == numbered(50)
    assert [post.correlation for post in door.accepted[:30]] == [p.correlation for p in audit.accepted[:30]]


@pytest.mark.slow
@pytest.mark.parametrize("in_flight", [1, 4])
def test_a_crash_repeats_no_more_while_the_source_is_slow_to_settle(
    inbox, door, audit, with_two, tmp_path, in_flight
):
    for body in numbered(50):
        inbox.put(body.decode(), body)
    mount, gate = SlowMount(inbox.path, tmp_path, delay=0), Gate()
    daemon = with_two(inbox.source(after="delete"), delivery={"in_flight": in_flight}, env=mount.env)

    def crash(_):
        daemon.signal(signal.SIGKILL)
        return Silence()

    door.answer(*[gate] * 40, crash, Silence())
    daemon.start()
    audit.wait_for_accepted(50)
    mount.hang()
    gate.release()
    daemon.wait()

    mount.resume()
    door.answer(202)
    assert daemon.once() == 0

    assert sorted(set(door.bodies)) == numbered(50)
    assert len(door.posts) - 50 < 2 * in_flight


@pytest.mark.slow
def test_a_full_buffer_makes_the_source_wait_and_outlasts_a_kill(feed, door, audit, with_two):
    bodies = [body.ljust(100, b".") for body in numbered(600)]
    feed.put(*bodies)
    audit.answer(503)
    daemon = with_two(feed.source(), audit_keys={"buffer": "64KiB"}).start()
    fits = 64 * 1024 // (100 + 512)
    door.wait_for_accepted(fits + RUN_AHEAD)
    sink = sinks_of(daemon)["audit"]
    assert (sink["waiting"], len(door.posts)) == (fits, fits + RUN_AHEAD)
    assert sink["buffered_bytes"] <= sink["buffer_limit"]
    daemon.kill()

    audit.answer(202)
    assert daemon.once() == 0
    assert audit.bodies == door.bodies == bodies


def test_an_empty_buffer_that_met_a_full_disk_lets_the_source_return(
    rabbitmq, start_proxy, door, audit, with_two
):
    queue, proxy = rabbitmq.new_queue(), start_proxy(rabbitmq.port)
    daemon = with_two(rabbitmq.source(queue, brokers=[proxy.address]), audit_keys={"buffer": "1MiB"}).start()
    daemon.wait_for("subscribed")
    limit_writes(daemon, 1)
    rabbitmq.publish(queue, b"order", id="1")
    state_becomes(daemon, "state unwritable")
    proxy.cut()
    wait_until(lambda: not status_of(daemon)[0]["in_flight"], "the broker to withdraw the message")

    limit_writes(daemon, resource.RLIM_INFINITY)
    audit.wait_for_accepted()
    assert audit.bodies == [b"order"]


@pytest.fixture
def with_buffered(inbox, door, audit, with_two):
    """A stopped daemon whose buffer has the only copies of three files."""
    for body in numbered(3):
        inbox.put(body.decode(), body * 3)
    audit.answer(503)
    daemon = with_two(inbox.source(after="delete"), audit_keys={"buffer": "1MiB"})
    assert daemon.once("--timeout", "1s") == 75
    assert inbox.names() == []
    audit.answer(202)
    return daemon


def test_a_buffer_is_not_abandoned_when_its_sink_or_its_setting_goes(with_buffered, inbox, audit):
    daemon = with_buffered
    sink = daemon.config["sinks"].pop("audit")
    assert daemon.once() == 78
    assert "3 messages wait in" in daemon.command("check").stderr
    assert "3 messages wait in" in daemon.log

    daemon.config["sinks"]["audit"] = sink | {"buffer": None}
    inbox.put("later", b"later")
    assert daemon.once() == 0
    assert audit.bodies == [*(body * 3 for body in numbered(3)), b"later"]


def test_a_reload_that_would_abandon_a_buffer_is_refused_at_once(with_buffered, audit):
    audit.answer(503)
    with_buffered.start().wait_for("unavailable")
    del with_buffered.config["sinks"]["audit"]
    with_buffered.write_config()
    refused = with_buffered.command("reload")
    assert (refused.returncode, "3 messages wait in" in refused.stderr) == (78, True)


@pytest.mark.slow
def test_a_refused_message_in_a_buffer_can_be_parked_while_no_daemon_runs(with_buffered, audit):
    audit.answer(refusing(b"00001" * 3))
    assert with_buffered.once("--timeout", "1s") == 75
    posts = len(audit.posts)

    assert "for audit" in done(with_buffered, "park")

    assert len(audit.posts) == posts
    assert with_buffered.once() == 0
    assert (audit.bodies, len(parked(with_buffered))) == ([b"00000" * 3, b"00002" * 3], 1)


def test_a_damaged_message_in_a_buffer_is_parked_and_the_rest_go(with_buffered, audit):
    with closing(sqlite3.connect(with_buffered.state_dir / "buffer-audit.db")) as db, db:
        db.execute("UPDATE bodies SET body = ? WHERE id = 2", [b"0000X" * 3])

    assert with_buffered.once() == 75

    assert audit.bodies == [b"00000" * 3, b"00002" * 3]
    [entry] = parked(with_buffered)
    assert (entry["sink"], "damaged" in entry["reason"]) == ("audit", True)


@pytest.mark.parametrize("buffer", [None, "1MiB"])
def test_each_sink_parks_and_replays_its_own(feed, door, audit, with_two, buffer):
    feed.put(b"a", b"bad", b"c")
    audit.answer(refusing(b"bad"))
    daemon = with_two(feed.source(), audit_keys={"park_after": 2, "buffer": buffer})
    assert daemon.once() == 75
    [entry] = parked(daemon)
    assert (entry["sink"], audit.bodies, feed.left()) == ("audit", [b"a", b"c"], [])

    audit.answer(202)
    done(daemon, "parked replay", "--all")

    assert (door.bodies, audit.bodies) == ([b"a", b"bad", b"c"], [b"a", b"c", b"bad"])
    assert audit.accepted[-1].correlation == door.posts[1].correlation
    assert parked(daemon) == []


@pytest.mark.slow
def test_park_asks_which_sink_when_both_hold_a_message(feed, door, audit, with_two):
    feed.put(b"one", b"two")
    door.answer(refusing(b"one"))
    audit.answer(refusing(b"two"))
    daemon = with_two(feed.source(), delivery=NEVER_BY_ITSELF).start()
    daemon.wait_for("refused", times=2)
    assert "Say which with --sink" in daemon.command("park").stderr
    assert "There are: orders, audit" in daemon.command("park", "--sink", "adit").stderr

    assert "for audit" in done(daemon, "park", "--sink", "audit")
    done(daemon, "park")

    state_becomes(daemon, "idle")
    assert daemon.stop() == 0
    assert (door.bodies, audit.bodies, feed.left()) == ([b"two"], [b"one"], [])
    assert sorted(entry["sink"] for entry in parked(daemon)) == ["audit", "orders"]


def test_a_held_message_that_is_removed_at_the_source_frees_its_sink(feed, door, audit, with_two):
    feed.put(b"bad", b"good")
    audit.answer(refusing(b"bad"))
    daemon = with_two(feed.source(**({"hold_limit": "1s"} if feed.type == "stomp" else {}))).start()
    daemon.wait_for("refused", sink="audit")
    feed.remove(b"bad")
    audit.wait_for_accepted()
    assert (door.bodies, audit.bodies) == ([b"bad", b"good"], [b"good"])


def test_one_sink_can_be_paused_through_a_restart(feed, door, audit, with_two):
    daemon = with_two(feed.source())
    done(daemon, "pause", "--sink", "audit")
    feed.put(b"a", b"b")
    daemon.start()
    door.wait_for_accepted(2)
    assert state_becomes(daemon, "paused")[0]["detail"] == "only for audit"
    assert not audit.posts

    done(daemon, "resume")

    audit.wait_for_accepted(2)
    assert door.bodies == audit.bodies == [b"a", b"b"]


def test_a_refused_credential_at_any_sink_stops_the_connector(feed, door, audit, with_two):
    feed.put(b"a")
    audit.answer(401)
    daemon = with_two(feed.source(), audit_keys={"token": "audit-secret"})

    assert daemon.once() == 77

    assert "sinks.audit.token" in daemon.log
    assert "audit-secret" not in daemon.log
    audit.answer(202)
    assert daemon.once() == 0
    assert door.bodies == audit.bodies == [b"a"]


def test_what_is_accepted_during_a_stop_is_not_sent_again(feed, door, audit, with_two):
    feed.put(b"a")
    door.answer(gate := Gate())
    audit.answer(503)
    daemon = with_two(feed.source(), http={"listen": "127.0.0.1:0"}).start()
    door.wait_for_posts()
    daemon.signal(signal.SIGTERM)
    Listener(daemon).wait_for_readiness(503, "stopping")
    gate.release()
    assert daemon.wait() == 0

    audit.answer(202)
    assert daemon.once() == 0
    assert door.bodies == audit.bodies == [b"a"]


def test_files_go_by_name_and_one_that_matches_nothing_stays(inbox, door, audit, with_two):
    for name in ("a.xml", "b.csv", "c.txt", "d.tsv"):
        inbox.put(name, name.encode())
    daemon = with_two(
        inbox.source(after="delete"), {"when": {"name": "*.xml"}}, {"when": {"ext": ["csv", "tsv", "xml"]}}
    )

    assert daemon.once() == 75

    assert (door.bodies, audit.bodies) == ([b"a.xml"], [b"a.xml", b"b.csv", b"d.tsv"])
    assert inbox.names() == ["c.txt"]
    assert "c.txt: no sink's `when` matches it" in daemon.log

    daemon.config["delivery"]["unmatched"] = "drop"
    assert daemon.once() == 0
    assert (inbox.names(), len(daemon.events("unmatched")), len(audit.posts)) == ([], 1, 3)


def test_messages_go_by_header_and_one_that_matches_nothing_is_parked(broker, door, audit, with_two):
    queue = broker.new_queue()
    regions = {b"1": {"region": "eu-1"}, b"2": {"region": "us-1"}, b"3": {"region": "apac"}, b"4": {}}
    broker.publish_many(queue, [Message(body, body.decode(), headers) for body, headers in regions.items()])
    daemon = with_two(
        broker.source(queue), {"when": {"header.region": "eu-*"}}, {"when": {"header": {"region": "us-*"}}}
    )

    assert daemon.once() == 75

    assert (door.bodies, audit.bodies, broker.drain(queue)) == ([b"1"], [b"2"], [])
    assert [entry["sink"] for entry in parked(daemon)] == ["*", "*"]
    daemon.config["sinks"]["audit"]["when"] = {"header.region": ["us-*", "apac"]}
    daemon.write_config()
    replayed = daemon.command("parked replay", "--all")
    assert "still parked: no sink's `when` matches it" in replayed.stderr
    assert (audit.bodies, len(parked(daemon))) == ([b"2", b"3"], 1)


def test_a_file_that_is_too_large_for_one_sink_stays_and_the_other_gets_it_once(inbox, door, audit, with_two):
    inbox.put("big", b"big")
    inbox.put("small", b"s")
    audit.answer(refusing(b"big", status=413))
    daemon = with_two(inbox.source(after="delete"))
    assert daemon.once() == 75
    assert (audit.bodies, inbox.names()) == ([b"s"], ["big"])

    audit.answer(202)
    assert daemon.once() == 0
    assert (door.bodies, audit.bodies) == ([b"big", b"s"], [b"s", b"big"])


def test_a_file_that_is_rewritten_goes_again_to_the_sink_that_had_it(inbox, door, audit, with_two):
    inbox.put("order", b"first")
    audit.answer(503)
    daemon = with_two(inbox.source(after="delete")).start()
    door.wait_for_accepted()
    daemon.stop()
    inbox.rewrite("order", b"other")
    audit.answer(202)

    assert daemon.once() == 0
    assert (door.bodies, audit.bodies) == ([b"first", b"other"], [b"other"])


def test_parked_messages_stay_with_their_sink_as_sinks_come_and_go(inbox, door, audit, make_daemon):
    inbox.put("bad", b"bad")
    door.answer(422)
    daemon = make_daemon(
        source=inbox.source(after="delete"), door=door.settings(), delivery={"park_after": 1}
    )
    assert daemon.once() == 75
    assert "sink" not in parked(daemon)[0]
    assert not {"sinks", "splitting"} & status_of(daemon)[0].keys()

    daemon.config["sinks"] = {"audit": {"type": "door", "endpoint": audit.url}}
    assert daemon.once() == 0
    assert parked(daemon)[0]["sink"] == "door"

    del daemon.config["door"]
    daemon.write_config()
    assert "which the config no longer has" in daemon.command("parked replay", "--all").stderr
    assert not audit.posts
    done(daemon, "parked replay", "--all", "--to-sink", "audit")
    assert audit.bodies == [b"bad"]


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_quorum_queue_that_drops_what_comes_back_loses_nothing_for_either_sink(
    rabbitmq, door, audit, with_two, ending
):
    queue = rabbitmq.new_queue(quorum=True, delivery_limit=2, dead_letters=True)
    rabbitmq.publish_many(queue, [Message(body, body.decode()) for body in numbered(12)])
    audit.answer(503)
    daemon = with_two(rabbitmq.source(queue))
    for _ in range(5):
        daemon.start().wait_for("unavailable", sink="audit")
        daemon.signal(ending)
        daemon.wait()
        rabbitmq.wait_for_consumers(queue, 0)

    audit.answer(202)
    assert daemon.once() == 0

    assert sorted(set(audit.bodies)) == sorted(set(door.bodies)) == numbered(12)
    assert ending == signal.SIGKILL or door.bodies == numbered(12)
    assert is_store_empty(daemon)


@pytest.mark.slow
def test_messages_given_back_in_a_long_outage_come_once_to_the_healthy_sink(broker, door, audit, with_two):
    queue = broker.new_queue()
    broker.publish_many(queue, [b"same"] * 5 + numbered(5))
    audit.answer(503)
    daemon = with_two(broker.source(queue, hold_limit="1s")).start()
    daemon.wait_for("given_back", times=2)

    audit.answer(202)
    audit.wait_for_accepted(10)
    state_becomes(daemon, "idle")

    assert door.bodies == audit.bodies == [b"same"] * 5 + numbered(5)


def test_each_of_several_queues_keeps_its_order_where_a_sink_asks_for_it(broker, door, audit, with_two):
    queues = [broker.new_queue() for _ in range(2)]
    for place, queue in enumerate(queues):
        broker.publish_many(queue, [json.dumps([place, number]).encode() for number in range(40)])
    source = broker.source(queues[0], queues=[queue.destination for queue in queues]) | {"queue": None}
    audit.answer(gate := Gate())
    daemon = with_two(source, audit_keys={"in_flight": 8}).start()
    audit.wait_for_posts(8)
    gate.release()
    wait_until(lambda: len(door.accepted) == len(audit.accepted) == 80, "both sinks to have all")

    for place in range(2):
        assert [number for queue, number in map(json.loads, door.bodies) if queue == place] == [*range(40)]
    assert daemon.stop() == 0
