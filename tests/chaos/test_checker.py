"""The checker, on evidence that is written out by hand."""

import ast
import hashlib
from dataclasses import replace
from pathlib import Path

import pytest

import rig.chaos
from rig.chaos.checker import check, landed
from rig.chaos.evidence import Evidence, Fault, JournalEvent, Post, Produced, Report, abridged


def accepted(body, time, identity=None):
    name = body[:1].decode()
    return Post(body, identity or name, name, began=time, accepted=time + 0.2, ended=time + 0.3, status=202)


def refused(body, time, status):
    return replace(accepted(body, time), accepted=None, status=status)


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


def test_a_message_that_the_broker_dropped_is_lost_unless_its_copy_is_delivered(evidence):
    evidence.dead_letters.add(b"c")
    del evidence.settled[b"c"]
    assert check(evidence) == []
    del evidence.posts[2]
    assert [violation.detail for violation in check(evidence)] == [
        "'c' was never accepted, and the broker dropped it"
    ]


def test_a_large_body_is_compared_whole_though_it_is_kept_abridged(evidence):
    large = b"d\n" + bytes(1_000_000)
    assert len(abridged(large)) < 200
    evidence.produced.append(Produced(abridged(large)))
    evidence.posts.append(accepted(abridged(large), 40))
    evidence.stored.add(hashlib.sha256(large).hexdigest())
    assert broken(evidence) == set()
    evidence.posts[-1].body = abridged(large[:-1] + b"\1")
    assert broken(evidence) == {"lost", "altered"}


def test_a_body_that_nobody_produced_is_altered(evidence):
    evidence.posts.append(Post(b"c\n", "other", "other", began=40))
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


@pytest.fixture
def removal(evidence):
    """The door refuses the last message, and an operator removes it."""
    evidence.posts[2] = refused(b"c", 30, 422)
    evidence.removed[b"c"] = 30.5
    return evidence


def test_a_removed_message_is_not_lost_and_may_not_be_delivered(removal):
    assert broken(removal) == set()
    removal.posts.append(accepted(b"c", 40))
    assert broken(removal) == {"resurrected"}


def test_a_message_may_be_settled_before_its_removal_only_if_it_was_parked(removal):
    removal.removed[b"c"] = 35
    assert broken(removal) == {"settled early"}
    removal.parked.add(b"c")
    assert broken(removal) == set()


def test_a_correction_must_arrive_and_with_the_identity_of_its_original(removal):
    removal.corrections[b"fixed"] = b"c"
    assert broken(removal) == {"lost"}
    removal.posts.append(accepted(b"fixed", 40, identity="c"))
    removal.stored.add(hashlib.sha256(b"fixed").hexdigest())
    assert broken(removal) == set()
    removal.posts[-1].identity = "another"
    assert broken(removal) == {"identity"}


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
    evidence.posts.append(refused(b"c", 15, 503))
    assert broken(evidence) == rules


@pytest.mark.parametrize(("keys", "rules"), [("xyy", {"order"}), ("xyx", set())])
def test_first_arrivals_keep_their_order_within_a_key(evidence, keys, rules):
    evidence.in_flight = 8
    evidence.produced = [
        Produced(old.body, key=key) for old, key in zip(evidence.produced, keys, strict=True)
    ]
    evidence.posts.append(refused(b"c", 15, 503))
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
    evidence.faults[0] = replace(evidence.faults[0], exit_codes=(), **fault)
    evidence.exits = []
    evidence.prefetched = prefetched
    repeat(evidence, b"c", allowed)
    assert broken(evidence) == set()
    repeat(evidence, b"c", 1)
    assert broken(evidence) == {"repeats"}


@pytest.mark.parametrize(
    ("acked", "exit_code", "prefetched", "rules"),
    [
        (True, -9, 2, set()),
        (False, -9, 2, {"repeats"}),
        (True, 0, 2, {"repeats"}),
        (True, -9, 1, {"repeats"}),
    ],
)
def test_a_kill_may_also_repeat_what_was_prefetched_if_its_ack_reached_the_broker(
    evidence, acked, exit_code, prefetched, rules
):
    evidence.faults[0].exit_codes, evidence.exits = (exit_code,), []
    evidence.prefetched = prefetched
    if not acked:
        evidence.settled = dict.fromkeys(evidence.settled, 50)
    for body in evidence.settled:
        repeat(evidence, body, 1)
    assert broken(evidence) == rules


@pytest.mark.parametrize(("synced", "forgotten"), [(5, 1), (15, 0)])
def test_a_brokers_crash_may_also_repeat_once_what_it_took_since_its_last_sync(evidence, synced, forgotten):
    evidence.faults[0].broker_synced = synced
    repeat(evidence, b"a", forgotten + evidence.in_flight)
    assert broken(evidence) == set()
    repeat(evidence, b"a", 1)
    assert broken(evidence) == {"repeats"}


@pytest.mark.parametrize(("buffered", "forgotten"), [(True, 1), (False, 0)])
def test_a_buffered_message_may_repeat_if_its_ack_came_before_a_brokers_crash(evidence, buffered, forgotten):
    evidence.faults[0].broker_synced = 15
    evidence.buffered, evidence.settled[b"c"] = buffered, 20 if buffered else 31
    repeat(evidence, b"c", forgotten + evidence.in_flight)
    assert broken(evidence) == set()
    repeat(evidence, b"c", 1)
    assert broken(evidence) == {"repeats"}


@pytest.fixture
def journalled(evidence):
    evidence.journal = {JournalEvent("picked_up", name) for name in "abc"}
    evidence.journal |= {JournalEvent("delivered", name, 202) for name in "abc"}
    return evidence


@pytest.mark.parametrize("event", [JournalEvent("picked_up", "b"), JournalEvent("delivered", "b", 202)])
def test_the_journal_must_have_each_pickup_and_delivery_even_across_a_kill(journalled, event):
    assert check(journalled) == []
    journalled.journal.remove(event)
    [violation] = check(journalled)
    assert violation.rule == "journal"
    assert f"'b' has no {event.name} event" in violation.detail


def test_a_repeat_under_a_new_correlation_needs_a_pickup_of_its_own(journalled):
    journalled.posts.append(replace(accepted(b"b", 22), correlation="new"))
    assert broken(journalled) == {"journal"}
    journalled.journal.add(JournalEvent("picked_up", "new"))
    assert broken(journalled) == set()


def test_a_refused_credential_that_ends_a_run_must_be_in_the_journal_with_its_status(journalled):
    journalled.posts.insert(1, refused(b"b", 15, 401))
    assert broken(journalled) == set()
    journalled.faults.insert(0, Fault("status 401", began=14, recovered=17, exit_codes=(77,)))
    journalled.exits.insert(0, (16, 77))
    journalled.journal.add(JournalEvent("denied", "b", 403))
    assert broken(journalled) == {"journal"}
    journalled.journal.add(JournalEvent("denied", "b", 401))
    assert broken(journalled) == set()


@pytest.mark.parametrize(
    ("missing", "shortage", "rules"),
    [("b", (19, 22), set()), ("b", (5, 15), {"journal"}), ("a", (5, 22), {"journal"})],
)
def test_only_a_kill_soon_after_an_event_on_a_full_disk_may_lose_it(journalled, missing, shortage, rules):
    journalled.disk_shortages.append(shortage)
    journalled.journal.remove(JournalEvent("picked_up", missing))
    assert broken(journalled) == rules


@pytest.mark.parametrize(("told", "rules"), [(75, set()), (0, {"misreported"})])
def test_what_the_operator_is_told_must_be_true(evidence, told, rules):
    evidence.reports.append(Report(21, "the exit code", told, true=75))
    assert broken(evidence) == rules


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


@pytest.mark.parametrize("loses_acks", [True, False])
def test_a_late_repeat_counts_against_the_fault_that_lost_its_ack(evidence, loses_acks):
    evidence.faults[0] = replace(evidence.faults[0], loses_acks=loses_acks)
    evidence.faults.append(Fault("status 301", began=35, recovered=50, interruptions=0))
    repeat(evidence, b"c", 1)
    assert broken(evidence) == (set() if loses_acks else {"repeats"})
