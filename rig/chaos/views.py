"""The evidence as each sink must see it: every part is a message of its own, owed to that sink."""

import math
from collections.abc import Iterable
from dataclasses import replace

from rig.chaos.evidence import Evidence, Produced, SinkFacts


def by_sink(evidence: Evidence) -> dict[str, Evidence]:
    """A sole sink has no name, and sees the evidence as it is."""
    if not evidence.sinks:
        return {"": evidence}
    finished = _finished(evidence)
    return {name: _view(evidence, name, sink, finished) for name, sink in evidence.sinks.items()}


def _view(evidence: Evidence, name: str, sink: SinkFacts, finished: dict[bytes, float]) -> Evidence:
    def parts(bodies: Iterable[bytes]) -> set[bytes]:
        return {part for body in bodies for part in evidence.parts_of(body)}

    def for_parts(times: dict[bytes, float]) -> dict[bytes, float]:
        return {part: time for body, time in times.items() for part in evidence.parts_of(body)}

    journal = evidence.journal and {
        replace(event, sink=None)
        for event in evidence.journal
        if event.sink == name or event.name == "picked_up"
    }
    return replace(
        evidence,
        in_flight=sink.in_flight,
        buffered=sink.buffered,
        timeout=sink.timeout,
        unwritten=min(each.in_flight for each in evidence.sinks.values()) - 1,
        produced=[
            Produced(part, message.identity and message.identity + place, message.key)
            for message in evidence.produced
            for part, place in evidence.parts_of(message.body).items()
        ],
        posts=[post for post in evidence.posts if post.sink == name],
        faults=[
            replace(fault, interruptions=fault.interruptions_at.get(name, fault.interruptions))
            for fault in evidence.faults
        ],
        settled=for_parts(evidence.settled),
        finished=for_parts(finished),
        withdrawn=parts(evidence.withdrawn),
        parked=sink.parked,
        dead_letters=parts(evidence.dead_letters),
        archive=None if evidence.archive is None else parts(evidence.archive),
        stored=sink.stored,
        journal=journal,
    )


def _finished(evidence: Evidence) -> dict[bytes, float]:
    """From when each message may have been settled. What a buffer takes in cannot be seen from outside."""
    accepted: dict[tuple[str, bytes], float] = {}
    for post in evidence.posts:
        if post.accepted is not None:
            key = post.sink, post.body
            accepted[key] = min(post.accepted, accepted.get(key, math.inf))
    awaited = [name for name, sink in evidence.sinks.items() if not sink.buffered]
    return {
        message.body: max(
            (
                accepted.get((name, part), math.inf)
                for name in awaited
                for part in evidence.parts_of(message.body)
            ),
            default=0,
        )
        for message in evidence.produced
    }
