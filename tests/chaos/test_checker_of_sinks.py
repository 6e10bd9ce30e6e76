"""The checker, on written-out evidence of two sinks and of parts."""

from dataclasses import replace

import pytest

from rig.chaos.checker import Violation, check
from rig.chaos.evidence import Evidence, Fault, JournalEvent, Post, Produced, SinkFacts, sha256_of

PARTS = {b"p%d" % first: f"##{first}" for first in range(1, 9)}


def accepted(sink, part, time):
    return Post(part, f"id{PARTS[part]}", part.decode(), time, time + 0.2, time + 0.3, 202, sink)


def post_of(evidence, sink, part):
    return next(post for post in evidence.posts if (post.sink, post.body) == (sink, part))


def repeat(evidence, sink, count):
    evidence.posts += [accepted(sink, part, 25) for part in list(PARTS)[:count]]


def broken(evidence):
    return {(violation.rule, violation.detail.partition(",")[0]) for violation in check(evidence)}


@pytest.fixture
def evidence():
    """One parent. `orders` has every part by 18, and `audit` by 38. The daemon is killed in between."""
    stored = set(map(sha256_of, PARTS))
    evidence = Evidence(
        in_flight=1,
        stable_identity=True,
        produced=[Produced(b"parent", "id")],
        posts=[
            accepted(sink, part, start + n)
            for sink, start in (("orders", 10), ("audit", 30))
            for n, part in enumerate(PARTS)
        ],
        faults=[Fault("daemon killed", began=20, recovered=41, exit_codes=(-9,))],
        settled={b"parent": 40},
        sinks={"orders": SinkFacts(1, stored=stored), "audit": SinkFacts(4, stored=set(stored))},
    )
    evidence.note_parts(b"parent", PARTS)
    return evidence


def test_a_clean_run_breaks_no_rule(evidence):
    assert check(evidence) == []


@pytest.mark.parametrize("sink", ["orders", "audit"])
@pytest.mark.parametrize("part", [b"p1", b"p5", b"p8"])
def test_a_part_that_is_missing_at_one_sink_is_lost(evidence, sink, part):
    evidence.posts.remove(post_of(evidence, sink, part))
    assert check(evidence)[0] == Violation("lost", f"at {sink}, '{part.decode()}' was never accepted")
    assert broken(evidence) == {("lost", f"at {sink}"), ("settled early", f"at {sink}")}


def test_a_part_that_one_door_forgot_is_lost(evidence):
    evidence.sinks["audit"].stored.pop()
    assert broken(evidence) == {("lost", "at audit")}


def test_a_parent_must_wait_for_the_slower_sink_unless_that_has_a_buffer(evidence):
    evidence.settled[b"parent"] = 37
    assert broken(evidence) == {("settled early", "at audit")}
    evidence.sinks["audit"].buffered = True
    assert broken(evidence) == set()
    evidence.posts.pop()
    assert broken(evidence) == {("lost", "at audit")}


@pytest.mark.parametrize("body", [b"p1p2", b"parent"])
def test_bytes_that_are_no_part_are_altered(evidence, body):
    evidence.posts.append(Post(body, "id", "other", 39, sink="audit"))
    assert broken(evidence) == {("altered", "at audit")}


def test_sinks_must_agree_on_an_identity_that_the_broker_chose(evidence):
    evidence.produced = [Produced(b"parent")]
    post_of(evidence, "audit", b"p3").identity = "other##3"
    assert check(evidence) == [Violation("identity", "'p3' came to audit as other##3, not as id##3")]


def test_a_part_has_its_place_even_where_identities_are_not_stable(evidence):
    evidence.stable_identity = False
    post_of(evidence, "audit", b"p3").identity = "other##3"
    assert check(evidence) == []
    post_of(evidence, "audit", b"p3").identity = "other##4"
    assert [violation.rule for violation in check(evidence)] == ["identity"]


@pytest.mark.parametrize(("sink", "faults"), [("orders", {("order", "at orders")}), ("audit", set())])
def test_parts_are_in_order_at_a_sink_with_one_in_flight(evidence, sink, faults):
    first = post_of(evidence, sink, b"p1")
    first.began, first.accepted = first.began + 1.5, first.accepted + 1.5
    assert broken(evidence) == faults


@pytest.mark.parametrize(("in_flight", "allowed"), [(1, 1), (2, 3), (3, 5)])
def test_a_kill_repeats_what_was_in_flight_and_fewer_than_the_smallest_window(evidence, in_flight, allowed):
    evidence.sinks["orders"].in_flight = in_flight
    repeat(evidence, "orders", allowed)
    assert broken(evidence) == set()
    repeat(evidence, "orders", 1)
    assert broken(evidence) == {("repeats", "at orders")}


def test_a_fault_that_spares_a_sink_may_repeat_nothing_there(evidence):
    evidence.faults = [Fault("door killed", 20, 41, interruptions_at={"orders": 0, "audit": 1})]
    repeat(evidence, "orders", 1)
    assert broken(evidence) == {("repeats", "at orders")}


def test_an_answer_that_came_after_the_timeout_excuses_one_repeat(evidence):
    evidence.faults[0].interruptions, evidence.sinks["orders"].timeout = 0, 4
    repeat(evidence, "orders", 1)
    assert broken(evidence) == {("repeats", "at orders")}
    post_of(evidence, "orders", b"p1").ended += 4
    assert broken(evidence) == set()
    repeat(evidence, "orders", 1)
    assert broken(evidence) == {("repeats", "at orders")}


def test_lost_acks_excuse_only_the_parts_of_a_parent_that_every_sink_had(evidence):
    evidence.prefetched = 256
    evidence.faults = [Fault("broker connection cut", 20, 41, loses_acks=True)]
    repeat(evidence, "orders", 8)
    assert broken(evidence) == {("repeats", "at orders")}
    evidence.posts[8:16] = [accepted("audit", part, 19) for part in PARTS]
    assert broken(evidence) == set()


def test_a_kill_may_repeat_a_finished_parent_only_if_it_has_no_id(evidence):
    evidence.prefetched = 256
    evidence.posts[8:16] = [accepted("audit", part, 19) for part in PARTS]
    repeat(evidence, "orders", 8)
    assert broken(evidence) == {("repeats", "at orders")}
    evidence.stable_identity = False
    assert broken(evidence) == set()


def test_each_sink_needs_its_own_delivered_event(evidence):
    picked = {JournalEvent("picked_up", part.decode()) for part in PARTS}
    delivered = {replace(event, name="delivered", sink=sink) for event in picked for sink in evidence.sinks}
    evidence.journal = picked | delivered
    assert broken(evidence) == set()
    evidence.journal.remove(JournalEvent("delivered", "p2", sink="audit"))
    assert broken(evidence) == {("journal", "at audit")}
