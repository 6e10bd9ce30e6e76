"""Judges one round by what was produced and what the door got. It shares no code with the product."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from rig.chaos.checker import Violation
from rig.chaos.replicas.scenarios import CALM, LEASE, Scenario

TAKEOVER_SLACK = 5.0
AT_ONCE = 2.0


@dataclass
class Round:
    fault: str
    produced: dict[bytes, str | None]
    """Each body's key, in the order of production."""
    posts: list[tuple[bytes, str]] = field(default_factory=list)
    """Each request's body and identity, in the order of arrival."""
    takeover: float | None = None
    """From the fault, or from the end of a clean stop, to a standby's first request."""

    @property
    def repeats(self) -> int:
        return len(self.posts) - len({body for body, _ in self.posts})


def most_repeats(fault: str, scenario: Scenario) -> int:
    struck = 0 if fault in CALM else 3 if "database" in fault and not fault.startswith("cut") else 1
    return min(struck, 1 if scenario.has_standbys else 3) * scenario.taken_at_once


def check(round: Round, scenario: Scenario, *, judges_time: bool = True) -> Iterator[Violation]:
    arrivals = [*dict.fromkeys(body for body, _ in round.posts)]
    for rule, bodies in (
        ("lost", round.produced.keys() - arrivals),
        ("altered", arrivals - round.produced.keys()),
    ):
        if bodies:
            yield Violation(rule, f"{round.fault}: {len(bodies)}, such as {min(bodies)[:40]!r}")
    if round.repeats > (bound := most_repeats(round.fault, scenario)):
        yield Violation("repeats", f"{round.fault}: {round.repeats}, where {bound} are allowed")
    for body, count in Counter(body for body, _ in set(round.posts)).items():
        if count > 1:
            yield Violation("identity", f"{round.fault}: {body[:40]!r} came under {count} identities")
    places = {body: place for place, body in enumerate(round.produced)}
    latest: dict[str, int] = defaultdict(int)
    for body in arrivals:
        if (key := round.produced.get(body)) is not None:
            if places[body] < latest[key]:
                yield Violation("order", f"{round.fault}: {body[:40]!r} came after a later one of {key}")
            latest[key] = max(latest[key], places[body])
    limit = AT_ONCE if round.fault in CALM else LEASE + TAKEOVER_SLACK
    if judges_time and round.takeover and round.takeover > limit:
        yield Violation("takeover", f"{round.fault}: {round.takeover:.1f} s, where {limit:g} are allowed")
