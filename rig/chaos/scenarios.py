"""The set-ups that go through the faults: each is one daemon, with doors and a source of its own."""

from dataclasses import dataclass
from typing import Literal

PARK_AFTER = 8
KEYS = 11
DELIVERY_LIMIT = 3
SINKS = ("orders", "audit")


@dataclass(frozen=True)
class Scenario:
    source: Literal["delete", "move", "keep", "classic", "quorum", "activemq", "pair"]
    in_flight: int
    ids: bool = False  # the publisher sets one on each message
    parks: bool = False
    keyed: bool = False  # order_by is set
    limited: bool = False  # a quorum queue with DELIVERY_LIMIT, which gets large messages too
    server: Literal["sftp", "s3"] | None = None  # the source's type, where the files are not local
    second: int = 0  # the in_flight of a second sink
    buffer: str | None = None  # the second sink's
    splits: bool = False

    @property
    def name(self) -> str:
        family = {"classic": "rabbitmq-", "quorum": "rabbitmq-", "pair": "activemq-", "activemq": ""}
        options = (
            "-ids" * self.ids + "-parks" * self.parks + "-keyed" * self.keyed + "-limited" * self.limited
        )
        options += "-parts" * self.splits + "-buffer" * bool(self.buffer)
        sinks = f"-sinks-{self.in_flight}-{self.second}" if self.second else f"-{self.in_flight}"
        prefix = family.get(self.source, f"{self.server or 'file'}-")
        return f"{prefix}{self.source}{options}{sinks}"

    @property
    def windows(self) -> tuple[int, ...]:
        """Each sink's in_flight."""
        return (self.in_flight, self.second) if self.second else (self.in_flight,)

    @property
    def files(self) -> bool:
        return self.source in ("delete", "move", "keep")

    @property
    def prefetched(self) -> int:
        return 256 if (self.keyed or self.second) and not self.files else 0

    def key_for(self, number: int) -> str | None:
        return f"key{number * number // 7 % KEYS}" if self.keyed else None

    @property
    def stable_identity(self) -> bool:
        return self.ids or self.source not in ("classic", "quorum")


# The slowest come first, so that the run does not end with one of them alone.
SCENARIOS = (
    Scenario("quorum", 32, ids=True, limited=True),
    Scenario("pair", 1),
    Scenario("quorum", 1),
    Scenario("quorum", 8, ids=True),
    Scenario("quorum", 8, ids=True, keyed=True),
    Scenario("classic", 1, ids=True),
    Scenario("classic", 8),
    Scenario("activemq", 8),
    Scenario("activemq", 4, ids=True, parks=True),
    Scenario("delete", 1),
    Scenario("keep", 1),
    Scenario("move", 1, parks=True),
    Scenario("move", 8),
    Scenario("delete", 8),
    Scenario("delete", 8, keyed=True),
    Scenario("keep", 8),
    Scenario("move", 8, server="sftp"),
    Scenario("delete", 8, server="s3"),
    Scenario("quorum", 1, ids=True, second=8, splits=True),
    Scenario("classic", 8, second=1, splits=True),
    Scenario("classic", 8, ids=True, second=4, buffer="64KiB"),
    Scenario("activemq", 4, parks=True, second=8, splits=True),
    Scenario("delete", 1, second=8, splits=True),
    Scenario("move", 8, second=1, buffer="32MiB", splits=True),
    Scenario("keep", 8, keyed=True, second=4),
)
