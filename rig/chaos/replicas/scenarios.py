"""The set-ups, and the rounds that each goes through."""

import random
from dataclasses import dataclass
from typing import Literal

LEASE = 6.0
KEYS = 97
LOOKAHEAD = 256
CALM = ("none", "stop and start", "skewed clock")
"""No message may be repeated in these rounds."""
FAULTS = ("kill", "freeze", "cut from the database", "database restart", "long database outage")


@dataclass(frozen=True)
class Scenario:
    source: Literal["file", "sftp", "s3", "quorum"]
    after: Literal["delete", "move", "keep", "ack"]
    in_flight: int
    weight: int
    """Its share of the messages."""
    keyed: bool = False

    @property
    def name(self) -> str:
        return f"{self.source}-{self.after}{'-keyed' * self.keyed}-{self.in_flight}"

    @property
    def has_standbys(self) -> bool:
        return self.in_flight == 1 or (self.keyed and self.source == "quorum")

    @property
    def taken_at_once(self) -> int:
        """The most that one replica has taken and not yet settled."""
        return self.in_flight + LOOKAHEAD * self.keyed

    def key_for(self, number: int) -> str | None:
        """Messages with the same one must arrive in order."""
        if self.keyed:
            return f"key{number * number // 7 % KEYS}"
        return "all" if self.in_flight == 1 else None


SCENARIOS = (
    Scenario("s3", "delete", 16, weight=4),
    Scenario("sftp", "move", 16, weight=7, keyed=True),
    Scenario("quorum", "ack", 16, weight=22),
    Scenario("quorum", "ack", 16, weight=15, keyed=True),
    Scenario("file", "delete", 1, weight=8),
    Scenario("file", "delete", 16, weight=26, keyed=True),
    Scenario("file", "move", 16, weight=9),
    Scenario("file", "keep", 16, weight=9),
)


def rounds_of(seed: int, scenario: Scenario, turns: int) -> list[str]:
    """Each kind `turns` times. A clock stays skewed through the later rounds."""
    rounds = [*CALM, *FAULTS] * turns
    random.Random(f"{seed} {scenario.name}").shuffle(rounds)
    return rounds
