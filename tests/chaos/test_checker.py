"""The checker, on evidence that is written out by hand."""

import ast
import hashlib
from dataclasses import replace
from pathlib import Path

import pytest

import rig.chaos
from rig.chaos.checker import check, landed
from rig.chaos.evidence import Evidence, Fault, Post, Produced


def accepted(body, time, identity=None):
    return Post(body, identity or body.decode(), began=time, accepted=time + 0.2, ended=time + 0.3)


def broken(evidence):
    return {violation.rule for violation in check(evidence)}


@pytest.fixture
def evidence():
    """Three messages in order, and a fault that strikes while the second is on its way."""
    bodies = [b"a", b"b", b"c"]
    return Evidence(
        in_flight=1,
        stable_identity=True,
        produced=[Produced(body) for body in bodies],
        posts=[accepted(b"a", 10), accepted(b"b", 20), accepted(b"c", 30)],
        faults=[Fault("daemon killed", began=20.1, recovered=31, exit_codes=(-9,))],
        exits=[(21, -9)],
        settled={b"a": 11, b"b": 29, b"c": 31},
        stored={hashlib.sha256(body).hexdigest() for body in bodies},
    )


def test_a_clean_run_breaks_no_rule(evidence):
    assert check(evidence) == []


def test_a_message_that_was_posted_but_never_accepted_is_lost(evidence):
    evidence.posts[2].accepted = None
    del evidence.settled[b"c"]
    assert broken(evidence) == {"lost"}


def test_a_file_that_its_producer_took_back_is_not_lost(evidence):
    del evidence.posts[2], evidence.settled[b"c"]
    evidence.withdrawn.add(b"c")
    assert broken(evidence) == set()


def test_a_message_that_the_door_accepted_and_forgot_is_lost(evidence):
    evidence.stored.pop()
    assert broken(evidence) == {"lost"}


def test_a_file_missing_from_the_archive_is_lost(evidence):
    evidence.archive = {b"a", b"c"}
    assert broken(evidence) == {"lost"}


def test_a_body_that_nobody_produced_is_altered(evidence):
    evidence.posts.append(Post(b"c\n", "other", began=40))
    assert broken(evidence) == {"altered"}


def test_settling_between_request_and_acceptance_is_early(evidence):
    evidence.settled[b"b"] = 20.1
    assert broken(evidence) == {"settled early"}


def test_a_parked_message_may_be_settled_only_if_a_replay_brings_it_back(evidence):
    evidence.parked.add(b"b")
    evidence.posts[1].accepted = None
    assert broken(evidence) == {"lost", "settled early"}
    evidence.posts.append(accepted(b"b", 40))
    assert broken(evidence) == set()


def test_a_message_still_at_its_source_is_left_behind(evidence):
    evidence.left = [b"a"]
    assert broken(evidence) == {"left behind"}


@pytest.mark.parametrize(("stable", "rules"), [(True, {"identity"}), (False, set())])
def test_a_repeat_keeps_its_identity_where_that_is_stable(evidence, stable, rules):
    evidence.stable_identity = stable
    evidence.posts.append(accepted(b"b", 22, identity="another"))
    assert broken(evidence) == rules


def test_an_identity_is_the_one_that_the_producer_gave(evidence):
    evidence.produced[0] = Produced(b"a", "order-1")
    assert broken(evidence) == {"identity"}


def test_two_messages_may_not_share_an_identity(evidence):
    evidence.posts[2].identity = "a"
    assert broken(evidence) == {"identity"}


@pytest.mark.parametrize(("in_flight", "rules"), [(1, {"order"}), (2, set())])
def test_first_arrivals_keep_their_order_with_one_in_flight(evidence, in_flight, rules):
    evidence.in_flight = in_flight
    evidence.posts.append(Post(b"c", "c", began=15, ended=16))
    assert broken(evidence) == rules


@pytest.mark.parametrize(("keys", "rules"), [("xyy", {"order"}), ("xyx", set())])
def test_first_arrivals_keep_their_order_within_a_key(evidence, keys, rules):
    evidence.in_flight = 8
    evidence.produced = [
        Produced(old.body, key=key) for old, key in zip(evidence.produced, keys, strict=True)
    ]
    evidence.posts.append(Post(b"c", "c", began=15, ended=16))
    assert broken(evidence) == rules


def test_a_refused_message_may_not_be_overtaken(evidence):
    evidence.posts[1].accepted = None
    evidence.posts.append(accepted(b"b", 40))
    evidence.settled[b"b"] = 41
    assert broken(evidence) == {"order"}


def test_a_fault_may_cost_as_many_repeats_as_were_in_flight_and_no_more(evidence):
    evidence.posts.append(accepted(b"b", 22))
    assert broken(evidence) == set()
    evidence.posts.append(accepted(b"b", 23))
    assert broken(evidence) == {"repeats"}


def test_a_repeat_needs_a_fault(evidence):
    evidence.posts.append(accepted(b"a", 12))
    assert broken(evidence) == {"repeats"}


def repeat(evidence, body, times):
    evidence.posts += [accepted(body, 40 + number) for number in range(times)]


@pytest.mark.parametrize(
    ("fault", "prefetched", "allowed"),
    [
        ({}, 5, 1),
        ({"loses_acks": True}, 0, 1),
        ({"loses_acks": True}, 5, 6),
        ({"interruptions": 3}, 5, 3),
        ({"interruptions": 0}, 5, 0),
        ({"broker_synced": 15}, 5, 1),
    ],
)
def test_only_lost_acks_may_repeat_the_prefetch(evidence, fault, prefetched, allowed):
    evidence.faults[0] = replace(evidence.faults[0], **fault)
    evidence.prefetched = prefetched
    repeat(evidence, b"c", allowed)
    assert broken(evidence) == set()
    repeat(evidence, b"c", 1)
    assert broken(evidence) == {"repeats"}


@pytest.mark.parametrize(("synced", "forgotten"), [(5, 1), (15, 0)])
def test_a_brokers_crash_may_also_repeat_once_what_it_took_since_its_last_sync(evidence, synced, forgotten):
    evidence.faults[0].broker_synced = synced
    repeat(evidence, b"a", forgotten + evidence.in_flight)
    assert broken(evidence) == set()
    repeat(evidence, b"a", 1)
    assert broken(evidence) == {"repeats"}


def test_a_fault_with_no_recovery_leaves_the_daemon_stuck(evidence):
    evidence.faults[0].recovered = None
    assert broken(evidence) == {"stuck"}


@pytest.mark.parametrize("exit", [(22, 1), (5, -9)])
def test_an_exit_must_be_one_that_its_fault_calls_for(evidence, exit):
    evidence.exits.append(exit)
    assert broken(evidence) == {"exited"}


def test_a_fault_counts_only_if_a_request_was_open(evidence):
    evidence.faults.append(Fault("between two requests", began=25))
    assert [fault.name for fault in landed(evidence)] == ["daemon killed"]


def test_the_rig_imports_nothing_from_the_product():
    imported = set()
    for file in Path(rig.chaos.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module)
    packages = {module.partition(".")[0] for module in imported}
    assert "rig" in packages
    assert not packages & {"connectors", "gateway_client"}
