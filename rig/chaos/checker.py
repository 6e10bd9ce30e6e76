"""Judges the evidence against the promises. It shares no code with the product, and reads no log."""

import math
import signal
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

from rig.chaos.evidence import Evidence, Fault, JournalEvent, Post, sha256_of
from rig.chaos.views import by_sink

_JOURNAL_LAG = 2.0  # within which a daemon has sent its events to a journal that works


@dataclass(frozen=True)
class Violation:
    rule: str
    detail: str


def check(evidence: Evidence) -> list[Violation]:
    at_each_sink = {
        "lost": _lost,
        "altered": _altered,
        "settled early": _settled_early,
        "resurrected": _resurrected,
        "identity": _identity,
        "order": _order,
        "repeats": _too_many_repeats,
        "journal": _journal,
    }
    overall = {
        "left behind": _left_behind,
        "identity": _identity_across_sinks,
        "misreported": _misreported,
        "stuck": _stuck,
        "exited": _exited,
    }
    views = by_sink(evidence)
    return [
        Violation(rule, f"at {sink}, {detail}" if sink else detail)
        for rule, find in at_each_sink.items()
        for sink, view in views.items()
        for detail in find(view)
    ] + [Violation(rule, detail) for rule, find in overall.items() for detail in find(evidence)]


def landed(evidence: Evidence) -> list[Fault]:
    """The faults that struck while a request was open."""
    return [
        fault
        for fault in evidence.faults
        if any(post.began <= fault.began < (post.ended or math.inf) for post in evidence.posts)
    ]


def repeats(evidence: Evidence) -> tuple[dict[int, list[Post]], int]:
    """Repeated acceptances by the index of their fault (-1 for none), and those that a crash explains.

    A broker that crashes may forget the ACKs that it took since its last sync. So a message that was accepted
    between that sync and the crash may come once more.
    """
    unsynced = [(f.broker_synced, f.began) for f in evidence.faults if f.broker_synced is not None]
    by_fault: defaultdict[int, list[Post]] = defaultdict(list)
    forgotten = 0
    previous: dict[bytes, float] = {}
    repeated: set[bytes] = set()
    for time, post in _acceptances(evidence):
        if post.body in previous:
            acked = previous[post.body]
            if evidence.buffered and post.body not in repeated:  # Its ACK did not wait for this sink.
                acked = min(acked, evidence.settled.get(post.body, math.inf))
            repeated.add(post.body)
            if any(
                synced <= at <= crash < time
                for synced, crash in unsynced
                for at in (acked, previous[post.body])
            ):
                forgotten += 1
            else:
                by_fault[_cause_of_repeat(evidence, previous[post.body], time)].append(post)
        previous[post.body] = time
    return by_fault, forgotten


def _cause_of_repeat(evidence: Evidence, first: float, again: float) -> int:
    """The latest fault, or the one before if that lost the ACK: the rig saw it pass, and went on."""
    index = _latest_fault(evidence, again)
    if index > 0 and evidence.faults[index - 1].loses_acks and _latest_fault(evidence, first) < index:
        recovered = evidence.faults[index - 1].recovered
        return index - 1 if recovered and first <= recovered else index
    return index


def _lost(evidence: Evidence) -> Iterator[str]:
    accepted = _first_acceptances(evidence)
    for body in _owed(evidence):
        if body not in accepted:
            dropped = ", and the broker dropped it" if body in evidence.dead_letters else ""
            yield f"{_name(body)} was never accepted{dropped}"
        elif evidence.stored is not None and sha256_of(body) not in evidence.stored:
            yield f"{_name(body)} was accepted, but is not in the door's store"
        if evidence.archive is not None and body not in evidence.archive:
            yield f"{_name(body)} is not among the files kept or moved"


def _altered(evidence: Evidence) -> Iterator[str]:
    produced = {message.body for message in evidence.produced}
    for post in evidence.posts:
        if post.body not in produced and post.body not in evidence.corrections:
            yield f"nobody produced the {len(post.body)} bytes that were posted as {post.identity}"


def _settled_early(evidence: Evidence) -> Iterator[str]:
    if evidence.buffered:  # That it was safe in the buffer shows in its arrival.
        return
    accepted = _first_acceptances(evidence)
    for body, time in evidence.settled.items():
        # A replay after the source let go shows that the message was parked.
        replayed = body in evidence.parked and body in accepted
        if time < accepted.get(body, math.inf) and not replayed and not _was_removed(evidence, body, time):
            yield f"{_name(body)} was settled before it was accepted or parked, {_during(evidence, time)}"


def _was_removed(evidence: Evidence, body: bytes, by: float) -> bool:
    """A removal after the source let go shows, as a replay does, that the message was parked."""
    return body in evidence.removed and (body in evidence.parked or evidence.removed[body] <= by)


def _resurrected(evidence: Evidence) -> Iterator[str]:
    for time, post in _acceptances(evidence):
        if time > evidence.removed.get(post.body, math.inf):
            yield f"{_name(post.body)} was delivered after its removal, {_during(evidence, time)}"


def _left_behind(evidence: Evidence) -> Iterator[str]:
    return (f"{_name(body)} is still at the source" for body in evidence.left)


def _identity(evidence: Evidence) -> Iterator[str]:
    if not evidence.stable_identity:
        return
    identities = {message.body: message.identity for message in evidence.produced if message.identity}
    owners: dict[str, bytes] = {}
    for post in evidence.posts:
        body = evidence.corrections.get(post.body, post.body)
        if post.identity != (due := identities.setdefault(body, post.identity)):
            yield f"{_name(post.body)} came as {post.identity}, not as {due}"
        if body != (owner := owners.setdefault(post.identity, body)):
            yield f"{_name(post.body)} and {_name(owner)} both came as {post.identity}"


def _identity_across_sinks(evidence: Evidence) -> Iterator[str]:
    """Also where the broker chooses it: all parts, at all sinks, have their parent's and then their place."""
    firsts: dict[bytes, str] = {}
    for post in evidence.posts if evidence.sinks else ():
        parent = evidence.parent_of(post.body)
        place = evidence.parts_of(parent).get(post.body, "")
        stem = post.identity.removesuffix(place)
        due = (firsts.setdefault(parent, stem) if evidence.stable_identity else stem) + place
        if post.identity != due:
            yield f"{_name(post.body)} came to {post.sink} as {post.identity}, not as {due}"


def _order(evidence: Evidence) -> Iterator[str]:
    """Within each key, or with one in flight among all."""
    keys = {message.body: message.key for message in evidence.produced}
    places = {body: place for place, body in enumerate(keys) if keys[body] or evidence.in_flight == 1}
    arrivals: dict[bytes, float] = {}
    for post in sorted(evidence.posts, key=lambda post: post.began):
        arrivals.setdefault(post.body, post.began)
    out_of_line = evidence.parked | evidence.withdrawn
    accepted = {body: time for body, time in _first_acceptances(evidence).items() if body not in out_of_line}
    for verb, firsts in (("arrived", arrivals), ("was accepted", accepted)):
        latest_by_key: dict[str | None, bytes] = {}
        for body in filter(places.__contains__, firsts):
            latest = latest_by_key.get(keys[body], body)
            if places[body] < places[latest]:
                yield f"{_name(body)} first {verb} after {_name(latest)}, {_during(evidence, firsts[body])}"
            else:
                latest_by_key[keys[body]] = body


def _too_many_repeats(evidence: Evidence) -> Iterator[str]:
    retries = _retries_after_timeouts(evidence)
    for index, repeated in repeats(evidence)[0].items():
        if not (posts := [post for post in repeated if id(post) not in retries]):
            continue
        if index < 0:
            yield f"{len(posts)} before any fault"
            continue
        fault = evidence.faults[index]
        allowed = fault.interruptions * evidence.in_flight + _lost_acks_allowed(evidence, fault, posts)
        if -signal.SIGKILL in fault.exit_codes:
            allowed += evidence.unwritten
        if len(posts) > allowed:
            yield f"{len(posts)} where {allowed} are allowed, after {_fault(evidence, index)}"


def _retries_after_timeouts(evidence: Evidence) -> set[int]:
    """The ids of posts whose previous acceptance came too late to be heard, as from an overloaded door."""
    retries, late = set(), set[bytes]()
    for _, post in sorted(_acceptances(evidence), key=lambda pair: pair[1].began):
        if post.body in late:
            retries.add(id(post))
            late.remove(post.body)
        if post.ended and post.ended - post.began > evidence.timeout:
            late.add(post.body)
    return retries


def _lost_acks_allowed(evidence: Evidence, fault: Fault, repeated: list[Post]) -> int:
    """Under order_by, or with several sinks, the ACKs of a whole prefetch may be on their way."""
    if fault.loses_acks and not evidence.sinks:
        return evidence.prefetched
    # Without an id, a message's progress is erased before its ACK, lest a look-alike claim it.
    is_erased = evidence.sinks and not evidence.stable_identity and -signal.SIGKILL in fault.exit_codes
    if fault.loses_acks or is_erased:
        # A message that some sink still lacked had no ACK to lose, and must resume where it was.
        return _within_prefetch(evidence, repeated, evidence.finished)
    if -signal.SIGKILL in fault.exit_codes:
        # A broker that is behind discards the ACKs of a connection that breaks. Those were seen to pass.
        return _within_prefetch(evidence, repeated, evidence.settled)
    return 0


def _within_prefetch(evidence: Evidence, repeated: list[Post], acked: dict[bytes, float]) -> int:
    """Once each, what came again after the time in `acked`, from no more messages than a prefetch holds."""
    bodies = {post.body for post in repeated if acked.get(post.body, math.inf) < post.began}
    return sum(
        count for _, count in Counter(map(evidence.parent_of, bodies)).most_common(evidence.prefetched)
    )


def _journal(evidence: Evidence) -> Iterator[str]:
    if evidence.journal is None:
        return
    recorded = evidence.journal | {JournalEvent(e.name, e.correlation) for e in evidence.journal}
    for name, posts in _events_due(evidence):
        events = (JournalEvent(name, p.correlation, p.status if name == "denied" else None) for p in posts)
        if recorded.isdisjoint(events) and not any(_unrecordable(evidence, post) for post in posts):
            yield f"{_name(posts[0].body)} has no {name} event, {_during(evidence, posts[0].began)}"


def _events_due(evidence: Evidence) -> Iterator[tuple[str, list[Post]]]:
    """Each event that the journal must have, and the posts of which any one may have given rise to it."""
    attempts: defaultdict[str, list[Post]] = defaultdict(list)
    acceptances: defaultdict[bytes, list[Post]] = defaultdict(list)
    for post in evidence.posts:
        attempts[post.correlation].append(post)
        # If a crash or a lost reply hides an acceptance, the message goes again, unless it is withdrawn.
        if post.accepted is not None and post.body not in evidence.withdrawn:
            acceptances[post.body].append(post)
    yield from (("picked_up", posts[:1]) for posts in attempts.values())
    yield from (("delivered", posts) for posts in acceptances.values())
    for posts in attempts.values():
        for post, following in zip_longest(posts, posts[1:]):
            # A 401 is no denial if a new credential gets another answer from the same run.
            if post.status in (401, 403) and _is_last_of_its_run(evidence, post, following):
                yield "denied", [post]


def _is_last_of_its_run(evidence: Evidence, post: Post, following: Post | None) -> bool:
    return following is None or any(post.began < time < following.began for time, _ in evidence.exits)


def _unrecordable(evidence: Evidence, post: Post) -> bool:
    """While the disk is full, events are in memory alone, so a kill loses those that were not yet sent."""
    kills = [time for time, code in evidence.exits if code == -signal.SIGKILL]
    answered = post.ended or math.inf
    short = any(began <= answered and post.began <= ended for began, ended in evidence.disk_shortages)
    return short and any(post.began <= kill <= answered + _JOURNAL_LAG for kill in kills)


def _misreported(evidence: Evidence) -> Iterator[str]:
    for report in evidence.reports:
        if report.told != report.true:
            yield f"{report.subject}: {report.told}, not {report.true}, {_during(evidence, report.time)}"


def _stuck(evidence: Evidence) -> Iterator[str]:
    for index, fault in enumerate(evidence.faults):
        if fault.recovered is None:
            yield f"delivery did not resume after {_fault(evidence, index)}"


def _exited(evidence: Evidence) -> Iterator[str]:
    for time, code in evidence.exits:
        index = _latest_fault(evidence, time)
        if index < 0 or code not in evidence.faults[index].exit_codes:
            yield f"the daemon exited with {code}, {_during(evidence, time)}"


def _owed(evidence: Evidence) -> Iterator[bytes]:
    for message in evidence.produced:
        if message.body not in evidence.withdrawn and message.body not in evidence.removed:
            yield message.body
    yield from evidence.corrections


def _acceptances(evidence: Evidence) -> list[tuple[float, Post]]:
    accepted = [(post.accepted, post) for post in evidence.posts if post.accepted is not None]
    return sorted(accepted, key=lambda pair: pair[0])


def _first_acceptances(evidence: Evidence) -> dict[bytes, float]:
    firsts: dict[bytes, float] = {}
    for time, post in _acceptances(evidence):
        firsts.setdefault(post.body, time)
    return firsts


def _latest_fault(evidence: Evidence, time: float) -> int:
    return bisect_right([fault.began for fault in evidence.faults], time) - 1


def _during(evidence: Evidence, time: float) -> str:
    index = _latest_fault(evidence, time)
    return f"after {_fault(evidence, index)}" if index >= 0 else "before any fault"


def _fault(evidence: Evidence, index: int) -> str:
    return f"fault {index + 1} ({evidence.faults[index].name})"


def _name(body: bytes) -> str:
    return repr(body.partition(b"\n")[0][:40].decode("ascii", "replace"))
