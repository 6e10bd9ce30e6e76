"""The files that wait their turn, oldest first."""

import heapq
import time
from collections.abc import Set
from typing import NamedTuple

from connectors.sources.file._ledger import Version
from connectors.sources.file._settings import FileSettings

CLOCK_TICK = 0.02
"""File times come from a coarse clock, which lags the real one by up to this."""


class Entry(NamedTuple):
    order: int
    name: str
    mtime_ns: int
    size: int
    ripe_at: float
    """When it will have stood still for long enough, on the monotonic clock."""

    @property
    def version(self) -> Version:
        return self.mtime_ns, self.size


class Backlog:
    def __init__(self, settings: FileSettings) -> None:
        self.entries: dict[str, Entry] = {}
        self._heap: list[Entry] = []
        self._min_age = settings.min_age
        self._resolution_ns = 10**9 if settings.mtime_resolution == "second" else 1

    def add(self, name: str, version: Version, before: Entry | None = None) -> None:
        """Its wait starts now: only time that we watched counts, since an mtime can be set at will."""
        mtime_ns, size = version
        now_ns = time.time_ns()
        # Until its second is over, a file could be replaced and keep its identity.
        second_ends_ns = (mtime_ns // self._resolution_ns + 1) * self._resolution_ns
        wait = max(self._min_age, min((second_ends_ns - now_ns) / 1e9, 1) + CLOCK_TICK)
        # A file that grows under a fixed mtime must not keep the head of the line for ever.
        order = max(now_ns, mtime_ns) if before and before.mtime_ns == mtime_ns else mtime_ns
        self.put(Entry(order, name, mtime_ns, size, time.monotonic() + wait))

    def put(self, entry: Entry) -> None:
        self.entries[entry.name] = entry
        heapq.heappush(self._heap, entry)

    def head(self) -> Entry | None:
        while self._heap and self.entries.get(self._heap[0].name) is not self._heap[0]:
            heapq.heappop(self._heap)
        return self._heap[0] if self._heap else None

    def pop(self) -> Entry:
        """Takes what `head` has just shown."""
        return self.entries.pop(heapq.heappop(self._heap).name)

    def retain(self, names: Set[str]) -> None:
        if not self.entries or not self.entries.keys() <= names:
            self.entries = {name: entry for name, entry in self.entries.items() if name in names}
            self._heap = sorted(self.entries.values())
