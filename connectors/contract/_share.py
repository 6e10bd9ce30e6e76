"""How the replicas of a connector divide its work."""

import zlib
from dataclasses import dataclass
from enum import Enum, auto


class Sharing(Enum):
    ONE_AT_A_TIME = auto()
    """One replica reads the source, and the others stand by."""
    BY_KEY = auto()
    """All replicas read the source, and each takes only the items whose keys are in its `Share`."""
    BY_SOURCE = auto()
    """All replicas read the source, which gives each item to one of them, as a queue does."""


@dataclass(frozen=True, slots=True)
class Share:
    """One replica's part of the work, fixed for the connector's life. All of it without `[cluster]`."""

    group: str = ""
    """The same for all replicas of one connector. Empty without `[cluster]`."""
    slots: frozenset[int] = frozenset({0})
    count: int = 1
    """Into how many slots the keys are hashed."""
    lease: float | None = None
    """How long this replica may be silent before another takes its place."""

    @property
    def is_whole(self) -> bool:
        return len(self.slots) == self.count

    @property
    def is_first(self) -> bool:
        """True for one replica at a time, which does the housekeeping."""
        return 0 in self.slots

    def has(self, key: str) -> bool:
        return zlib.crc32(key.encode("utf-8", "surrogateescape")) % self.count in self.slots
