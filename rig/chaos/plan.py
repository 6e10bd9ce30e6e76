"""From a seed to the messages and faults of one scenario. Nothing here depends on time or on the machine."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import count

from rig.chaos import parents
from rig.chaos.scenarios import SCENARIOS, Scenario


class Moment(StrEnum):
    REQUEST = "requests held"  # on their way to the door
    REPLY = "replies held"  # accepted, and the daemon does not know yet
    ANY = "nothing held"  # wherever the daemon happens to be, so it may find no request open


class Beside(StrEnum):
    """What befalls the sink that a fault is not aimed at."""

    WELL = "well"
    DOWN = "down"  # from the batch's start, so that it falls behind
    HELD = "held"
    REPLIES_LOST = "losing replies"
    CUT = "cut"


_HELD = (Moment.REQUEST, Moment.REPLY)
_ALL = (*_HELD, Moment.ANY)

STATUSES = (
    *(200, 201, 204, 301, 302, 303, 307, 308),
    *(400, 401, 403, 404, 405, 408, 409, 410, 413, 415, 422, 425, 429),
    *(500, 501, 502, 503, 504),
)
_STATUSES_PER_DECK = 6

_COMMON: dict[str, tuple[Moment, ...]] = {
    "daemon killed": _ALL,
    "daemon terminated": _ALL,
    "daemon frozen": _ALL,
    "door killed": _ALL,
    "door frozen": _ALL,
    "door connections cut": _ALL,
    "door connections stalled": _HELD,
    "door connections half-open": _HELD,
    "reply lost": (Moment.REPLY,),
    "journal down until exit": _HELD,
    "token rotated": _HELD,
    "disk full": _HELD,
    "long outage": (Moment.REQUEST,),
    "garbage in the state": _HELD,
}
_FILES = dict.fromkeys(("file replaced", "file grown", "file removed"), _HELD)
_BROKERS: dict[str, tuple[Moment, ...]] = {
    "broker killed": _HELD,
    "broker frozen": _ALL,
    "broker connection cut": _ALL,
    "broker connection stalled": _ALL,
    "broker connection half-open": _ALL,
}
_SERVERS: dict[str, tuple[Moment, ...]] = {
    "server killed": _ALL,
    "server frozen": _ALL,
    "server connections cut": _ALL,
    "server connections stalled": _ALL,
    "server connections half-open": _ALL,
    "server answers lost": _ALL,
}
_PARKING = ("refused until parked", "parked body altered", "disk full of parked")
_REMOVALS = ("dropped while stopped", "dropped while paused", "corrected while stopped")
_COSTLY = ("terminated with a large prefetch", "killed with a large prefetch", "terminated on a slow link")
_DELIVERY_LIMIT = ("oversized header", "restarted without room", *_COSTLY)
_DECKS_PER_COSTLY = 2
_BEHIND_BUFFER = "killed behind a buffer"


@dataclass(frozen=True)
class Step:
    """A batch of messages, and the fault that strikes while they are on their way."""

    fault: str
    moment: Moment
    messages: int
    after: int  # how many requests pass before it strikes
    strength: float  # from 0 to 1: how long it lasts, or how many answers it spoils
    status: int = 0
    sink: int = 0  # which one it is aimed at
    beside: Beside = Beside.WELL
    lag: float = 0.5  # from 0 to 1: where the other sink is held, or how long it is down

    @property
    def name(self) -> str:
        return f"status {self.status}" if self.status else self.fault


@dataclass(frozen=True)
class Plan:
    scenario: Scenario
    seed: int
    steps: tuple[Step, ...]

    def bodies(self) -> Iterator[bytes]:
        """A numbered line and then any bytes. One in a hundred is too large for a socket's buffer."""
        chance = random.Random(f"{self.seed} {self.scenario.name} bodies")
        number = 0
        while True:
            number += 1
            if self.scenario.splits:
                yield parents.numbered(number, chance)
                continue
            size = chance.randrange(50_000, 300_000) if chance.random() < 0.01 else chance.randrange(2000)
            yield b"message %d\n" % number + chance.randbytes(size)


def make_plan(scenario: Scenario, seed: int, messages: int, faults: int) -> Plan:
    """`faults` steps hold requests or replies, and so are sure to land. Any others are extra."""
    chance = random.Random(f"{seed} {scenario.name} steps")
    dealt: list[tuple[str, Moment, int]] = []
    deck = _deal(scenario, seed, chance)
    while sum(moment is not Moment.ANY for _, moment, _ in dealt) < faults:
        dealt.append(next(deck))
    batch = max(-(-messages // len(dealt)), 4 * max(scenario.windows) + 4)
    steps = (
        Step(fault, moment, batch, chance.randrange(1, batch // 2), chance.random(), status)
        for fault, moment, status in dealt
    )
    aim = random.Random(f"{seed} {scenario.name} sinks")
    return Plan(
        scenario, seed, tuple(_aimed(step, scenario, aim) if scenario.second else step for step in steps)
    )


def _aimed(step: Step, scenario: Scenario, chance: random.Random) -> Step:
    sink = chance.randrange(len(scenario.windows))
    if step.fault == _BEHIND_BUFFER:
        sink = 1
    elif scenario.buffer and step.fault in _FILES:
        sink = 0  # The file of what a buffer sends may be gone.
    return replace(step, sink=sink, beside=chance.choice(list(Beside)), lag=chance.random())


def _deal(scenario: Scenario, seed: int, chance: random.Random) -> Iterator[tuple[str, Moment, int]]:
    """Every fault comes once before any comes again."""
    statuses = _statuses(scenario, seed)
    for number in count():
        kinds = _kinds(scenario, deck=number)
        deck = [(fault, chance.choice([m for m in at if m in _HELD]), 0) for fault, at in kinds.items()]
        deck += [("status", Moment.REQUEST, next(statuses)) for _ in range(_STATUSES_PER_DECK)]
        unheld = [fault for fault, at in kinds.items() if Moment.ANY in at]
        deck += [(fault, Moment.ANY, 0) for fault in ("daemon killed", *chance.sample(unheld, 3))]
        chance.shuffle(deck)
        yield from deck


def _kinds(scenario: Scenario, deck: int) -> dict[str, tuple[Moment, ...]]:
    special = list(_PARKING) if scenario.parks else ["long refusal"]
    if scenario.second:
        special = special[:1] + [_BEHIND_BUFFER] * bool(scenario.buffer)
    elif not (scenario.files or scenario.parks):
        special += _REMOVALS
        if scenario.source != "quorum":  # which may have dropped the message itself, so its copy is posted
            special.append("removed at the broker")
    if scenario.limited:
        special += [
            fault for fault in _DELIVERY_LIMIT if fault not in _COSTLY or deck % _DECKS_PER_COSTLY == 0
        ]
    kinds = _COMMON | (_FILES if scenario.files else _BROKERS) | dict.fromkeys(special, (Moment.REQUEST,))
    if scenario.server:
        kinds |= _SERVERS
    if scenario.server == "s3":
        del kinds["file grown"]  # an object can only be replaced
    if scenario.splits:
        kinds.pop("file grown", None)  # its first parts would come again, and a part is known by its bytes
    if deck and scenario.source in ("classic", "quorum"):
        del kinds["broker killed"]  # RabbitMQ takes long to start
    return kinds


def _statuses(scenario: Scenario, seed: int) -> Iterator[int]:
    """Each scenario starts at another place in one shuffled list, so that together they cover it."""
    shuffled = random.Random(seed).sample(STATUSES, len(STATUSES))
    place = SCENARIOS.index(scenario) * _STATUSES_PER_DECK
    while True:
        status = shuffled[place % len(shuffled)]
        place += 1
        if not (scenario.parks and status == 413):  # that would park at once
            yield status
