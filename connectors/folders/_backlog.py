"""The files that wait their turn, oldest first."""

import heapq
import time
from collections.abc import Collection
from typing import NamedTuple

from connectors.contract import FileInfo, Version
from connectors.folders._settings import FolderSettings

CLOCK_TICK = 0.02
"""File times come from a coarse clock, which lags the real one by up to this."""
_ADMITTED_AT_ONCE = 1000


class Entry(NamedTuple):
    order: int
    name: str
    mtime_ns: int
    size: int
    ripe_at: float
    """When it will have stood still for long enough, on the monotonic clock."""
    ctime_ns: int
    tag: str
    restarts: int = 0
    """How many times in a row its wait began again because the ctime alone had moved."""

    @property
    def version(self) -> Version:
        return self.mtime_ns, self.size, self.tag

    @property
    def info(self) -> FileInfo:
        return FileInfo(self.mtime_ns, self.size, self.tag, self.ctime_ns)


class Backlog:
    """Files ripen in the round of the scan that found them, and then join the line.

    So a file waits for the older ones found with it, but never for one that was found later.
    """

    def __init__(self, settings: FolderSettings) -> None:
        self.entries: dict[str, Entry] = {}
        self._line: list[Entry] = []
        self._ripening: list[tuple[int, Entry]] = []
        self._closed_rounds = 0
        self._min_age = settings.min_age
        self._resolution_ns = 10**9 if settings.mtime_resolution == "second" else 1

    def close_round(self) -> None:
        """Until now, a file that was added could not go: an older one might have followed."""
        self._closed_rounds += 1

    def add(self, name: str, found: FileInfo, before: Entry | None = None) -> None:
        """Its wait starts now: only time that we watched counts, since an mtime can be set at will."""
        mtime_ns, size, tag, ctime_ns = found
        now_ns = time.time_ns()
        # Until its second is over, a file could be replaced and keep its identity, unless it has a tag.
        left_ns = (mtime_ns // self._resolution_ns + 1) * self._resolution_ns - now_ns
        if not ctime_ns:  # It is on a server, whose clock says nothing of how much of that second is left.
            left_ns = 0 if tag else 10**9
        wait = max(self._min_age, min(left_ns / 1e9, 1) + CLOCK_TICK)
        order, restarts = mtime_ns, 0
        if before and before.version == found.version:
            order, restarts = before.order, before.restarts + 1
        elif before and before.mtime_ns == mtime_ns:
            # A file that grows under a fixed mtime must not keep the head of the line for ever.
            order = max(now_ns, mtime_ns)
        entry = Entry(order, name, mtime_ns, size, time.monotonic() + wait, ctime_ns, tag, restarts)
        self.entries[name] = entry
        heapq.heappush(self._ripening, (self._closed_rounds, entry))

    def wait_in_place(self, entry: Entry, found: FileInfo) -> bool:
        """Restarts the wait of a file whose ctime alone has moved, and has younger files wait behind it.

        So a chmod does not change the order. Each file gets this once, since it may be a long write.
        """
        if entry.restarts or found.version != entry.version or found.ctime_ns == entry.ctime_ns:
            return False
        ripe_at = time.monotonic() + self._min_age
        self.put(entry._replace(ripe_at=ripe_at, ctime_ns=found.ctime_ns, restarts=1))
        return True

    def put(self, entry: Entry) -> None:
        """Gives a file its place in the line back."""
        self.entries[entry.name] = entry
        heapq.heappush(self._line, entry)

    def head(self) -> Entry | None:
        """The next to go, which may have yet to ripen."""
        while self._line and not self._is_current(self._line[0]):
            heapq.heappop(self._line)
        now, admitted = time.monotonic(), 0
        while self._ripening and admitted < _ADMITTED_AT_ONCE:
            round, entry = self._ripening[0]
            if round == self._closed_rounds:
                break
            if self._is_current(entry):
                if entry.ripe_at > now:
                    return self._line[0] if self._line else entry
                heapq.heappush(self._line, entry)
                admitted += 1
            heapq.heappop(self._ripening)
        return self._line[0] if self._line else None

    def pop(self) -> Entry:
        """Takes the ripe file that `head` has just shown."""
        return self.entries.pop(heapq.heappop(self._line).name)

    def begin_turn(self, entry: Entry) -> None:
        """The file has been opened for the pump."""

    def end_turn(self, entry: Entry) -> None:
        """The pump has done with it."""

    def drop(self, names: Collection[str]) -> None:
        for name in names:
            self.entries.pop(name, None)
        if len(self._line) + len(self._ripening) > 2 * len(self.entries):
            self.entries = dict(self.entries)  # A dict does not shrink by itself.
            self._line = sorted(filter(self._is_current, self._line))
            self._ripening = sorted(pair for pair in self._ripening if self._is_current(pair[1]))

    def _is_current(self, entry: Entry) -> bool:
        return self.entries.get(entry.name) is entry
