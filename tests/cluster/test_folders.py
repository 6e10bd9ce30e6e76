"""Replicas on one folder."""

import signal
from collections import Counter

import pytest

from rig.scripted_door import Gate, Silence
from rig.waiting import wait_until
from tests.system.operating import done, refusing, state_becomes, status_of

pytestmark = pytest.mark.slow


def put_many(inbox, count, name="{:03}.txt"):
    names = [name.format(number, key=number % 5) for number in range(count)]
    for each in names:
        inbox.put(each, each.encode())
    return [each.encode() for each in names]


def first_arrivals(door):
    return [*dict.fromkeys(door.bodies)]


@pytest.mark.parametrize("after", ["delete", "keep"])
def test_all_work_and_nothing_repeats_while_they_come_and_go(cluster, inbox, door, after):
    cluster.configure(source=inbox.source(after=after), door=door.settings(), in_flight=4)
    a, b, c = cluster.start("a", "b", "c")
    bodies = put_many(inbox, 90)
    door.wait_for_accepted(90)
    assert all(replica.wait_for("delivered") for replica in (a, b, c))

    assert b.stop() == 0
    bodies += put_many(inbox, 60, "later-{}.txt")
    d = cluster.make("d").start()
    cluster.settle(a, c, d)
    door.wait_for_accepted(150)
    assert [replica.stop() for replica in (a, c, d)] == [0, 0, 0]
    assert cluster.make("e").once() == 0
    assert sorted(door.bodies) == sorted(bodies)
    assert len(inbox.names()) == (150 if after == "keep" else 0)
    assert status_of(cluster.desk)[0]["totals"]["delivered"] == 150


def test_a_handover_waits_for_the_requests_in_flight(cluster, inbox, door):
    cluster.configure(source=inbox.source(after="delete"), door=door.settings(), in_flight=4)
    door.answer(gate := Gate())
    bodies = put_many(inbox, 40)
    (a,) = cluster.start("a")
    door.wait_for_posts(4)
    b = cluster.make("b").start()
    wait_until(
        lambda: cluster.database.rows("SELECT 1 FROM replicas WHERE NOT takes_requests AND label = 'a'"), "a"
    )
    assert [(r["name"], r["holds"]) for r in status_of(b)[0]["replicas"]] == [
        ("a", "64 of 64 slots"),
        ("b", "0 of 64 slots"),
    ]
    gate.release()
    inbox.wait_for_names()
    assert sorted(door.bodies) == bodies
    assert a.events("stopped", cause="its share of the work changes")


def test_at_one_in_flight_a_standby_takes_over_in_order(cluster, inbox, door):
    cluster.configure(source=inbox.source(), door=door.settings(), lease="4s")
    a, *_ = cluster.one_by_one("a", "b", "c")
    status, code = status_of(cluster.desk)
    assert (code, [(r["state"], r["holds"]) for r in status["replicas"]]) == (
        0,
        [("idle", "the lead"), ("standby", "nothing"), ("standby", "nothing")],
    )
    door.answer(202, 202, 202, Silence(), 202)
    bodies = put_many(inbox, 10)
    door.wait_for_posts(4)
    a.kill()
    door.wait_for_accepted(10)
    assert door.bodies == bodies
    assert cluster.database.rows("SELECT number FROM claims WHERE slot = 0")[0][0] >= 2


def test_a_clean_stop_hands_over_without_waiting_for_the_lease(cluster, inbox, door):
    cluster.configure(source=inbox.source(), door=door.settings(), lease="1h")
    a, _ = cluster.one_by_one("a", "b")
    inbox.put("1", b"1")
    door.wait_for_accepted()
    assert a.stop() == 0
    inbox.put("2", b"2")
    door.wait_for_accepted(2)
    assert door.bodies == [b"1", b"2"]


def test_a_key_keeps_its_order_through_a_takeover(cluster, inbox, door):
    source = inbox.source(after="delete", order_by=r"^key\d")
    a, b = cluster.configure(source=source, door=door.settings(), in_flight=4, lease="4s").start("a", "b")
    door.answer(gate := Gate())
    bodies = put_many(inbox, 50, "key{key}-{:03}.txt")
    a.wait_for("picked_up")
    b.wait_for("picked_up")
    a.kill()
    gate.release()
    inbox.wait_for_names()
    assert sorted(first_arrivals(door), key=lambda body: body[:4]) == sorted(bodies)
    assert sum(count - 1 for count in Counter(door.bodies).values()) <= 4


def test_a_replica_that_thaws_settles_nothing_and_joins_again(cluster, inbox, door):
    cluster.configure(source=inbox.source(after="delete"), door=door.settings(), lease="4s")
    a, b = cluster.one_by_one("a", "b")
    door.answer(gate := Gate(), 422)
    inbox.put("order", b"order")
    door.wait_for_posts(1)
    a.signal(signal.SIGSTOP)
    gate.release()
    b.wait_for("refused")
    a.signal(signal.SIGCONT)
    a.wait_for("lease_lost")
    cluster.settle(a, b)
    assert inbox.names() == ["order"]
    door.answer(202)
    inbox.wait_for_names()


def test_without_the_database_nothing_is_sent_or_settled(cluster, inbox, door, start_proxy):
    proxy = start_proxy(cluster.database.port)
    cluster.configure(source=inbox.source(after="delete"), door=door.settings())
    a = cluster.make("a", cluster.database.url(proxy.port)).start()
    door.answer(gate := Gate())
    bodies = put_many(inbox, 3)
    door.wait_for_posts(1)
    proxy.stop()
    a.wait_for("database_unavailable")
    gate.release()
    assert "database is unavailable" in a.wait_for("settle_failed", times=2)["detail"]
    status, code = status_of(a)
    assert (status["state"], code, len(inbox.names()), len(door.posts)) == ("database unavailable", 2, 3, 1)

    proxy.start()
    inbox.wait_for_names()
    assert door.bodies == bodies


def test_a_replica_that_is_cut_off_gives_way(cluster, inbox, door, start_proxy):
    proxy = start_proxy(cluster.database.port)
    cluster.configure(source=inbox.source(after="delete"), door=door.settings(), lease="4s")
    a = cluster.make("a", cluster.database.url(proxy.port)).start()
    cluster.settle(a)
    b = cluster.make("b").start()
    proxy.stall()
    a.wait_for("lease_lost")
    inbox.put("order", b"order")
    b.wait_for("delivered")
    proxy.resume()
    cluster.settle(a, b)
    assert (door.bodies, a.events("picked_up")) == ([b"order"], [])


def test_a_private_name_is_left_to_whoever_has_its_slot(cluster, inbox, door):
    source = inbox.source(after="delete", marker="{stem}.ok")
    cluster.configure(source=source, door=door.settings(), in_flight=2).start("a", "b", "c")
    for number in range(10):
        inbox.put(f".doorstep-0123abcd-left{number}.xml", b"left %d" % number)
        for ending in ("xml", "pdf", "ok"):
            inbox.put(f"{number}.{ending}", f"{number}.{ending}".encode())
    inbox.wait_for_names()
    assert (len(door.bodies), len(set(door.bodies))) == (30, 30)


def test_a_held_file_keeps_its_correlation_and_refusals_through_a_handover(cluster, inbox, door):
    cluster.configure(
        source=inbox.source(), door=door.settings(), delivery={"retry_initial": "1h", "retry_max": "1h"}
    )
    a, b = cluster.one_by_one("a", "b")
    door.answer(refusing(b"bad"))
    inbox.put("bad", b"bad")
    first = a.wait_for("refused")
    a.stop()
    second = b.wait_for("refused")
    assert (second["correlation"], second["attempt"]) == (first["correlation"], 2)
    assert state_becomes(cluster.desk, "held")[0]["replicas"][0]["held"]["refusals"] == 2


def test_splitting_goes_on_where_a_killed_replica_had_got_to(cluster, inbox, door):
    parts = {"split": "lines", "batch": 1}
    cluster.configure(source=inbox.source(after="delete"), door=door.settings(), parts=parts, lease="4s")
    a, _ = cluster.one_by_one("a", "b")
    door.answer(*[202] * 6, Silence(), 202)
    inbox.put("rows.txt", b"".join(b"%d\n" % number for number in range(10)))
    door.wait_for_posts(7)
    a.kill()
    inbox.wait_for_names()
    assert [int(body) for body in door.bodies] == [*range(10)]
    assert "rows.txt" in done(cluster.desk, "trace", "rows.txt")


def test_a_buffer_passes_to_the_next_replica(cluster, inbox, door, start_door):
    audit = start_door()
    audit.answer(503)
    sinks = {"audit": {"type": "door", "buffer": "1MiB", **audit.settings(flow="audit")}}
    cluster.configure(source=inbox.source(after="delete"), door=door.settings(), sinks=sinks)
    a, _ = cluster.one_by_one("a", "b")
    bodies = put_many(inbox, 20)
    inbox.wait_for_names()
    assert a.stop() == 0
    wait_until(lambda: [s["waiting"] for s in status_of(cluster.desk)[0].get("sinks", ())] == [0, 20], "b")
    audit.answer(202)
    audit.wait_for_accepted(20)
    assert (door.bodies, audit.bodies) == (bodies, bodies)
