"""The files that wait to be read, oldest first."""

import heapq
import time
from collections import deque
from collections.abc import Collection, Iterator

from connectors.contract import FileInfo
from connectors.folders._entry import Entry, Packed, pack, unpack
from connectors.folders._settings import FolderSettings

CLOCK_TICK = 0.02
"""File times come from a coarse clock, which lags the real one by up to this."""
_ADMITTED_AT_ONCE = 1000


class Backlog:
    """The files that each scan finds form a round. A file moves from its round to the line when it is ripe.

    Ripe means unchanged for `min_age`. So a file waits for older files from the same scan, but never for a
    file that a later scan found.
    """

    def __init__(self, settings: FolderSettings) -> None:
        self.entries: dict[str, Packed] = {}
        self._line: list[Packed] = []
        self._found: list[Packed] = []
        """The current scan's round. Like the line and the closed rounds, it is a heap."""
        self._rounds: deque[list[Packed]] = deque()
        self._min_age = settings.min_age
        self._resolution_ns = 10**9 if settings.mtime_resolution == "second" else 1

    def close_round(self) -> None:
        """Ends a scan. Only now can its files be read: until then, it might have found an older one."""
        if self._found:
            self._rounds.append(self._found)
            self._found = []

    def add(self, name: str, found: FileInfo, before: Entry | None = None) -> None:
        """Adds a file and starts its wait. Only observed time counts, since a writer can set any mtime."""
        mtime_ns, size, tag, ctime_ns = found
        now_ns = time.time_ns()
        # Wait out the mtime's second: within it, a file without a tag can be replaced and keep its identity.
        left_ns = (mtime_ns // self._resolution_ns + 1) * self._resolution_ns - now_ns
        if not ctime_ns:  # A remote file: the server's clock may differ, so wait a whole second.
            left_ns = 0 if tag else 10**9
        wait = max(self._min_age, min(left_ns / 1e9, 1) + CLOCK_TICK)
        order, restarts = mtime_ns, 0
        if before and before.version == found.version:
            order, restarts = before.order, before.restarts + 1
        elif before and before.mtime_ns == mtime_ns:
            # A file that grows under a fixed mtime must not keep the head of the line for ever.
            order = max(now_ns, mtime_ns)
        entry = Entry(order, name, mtime_ns, size, time.monotonic() + wait, ctime_ns, tag, restarts)
        packed = self.entries[name] = pack(entry)
        heapq.heappush(self._found, packed)

    def wait_in_place(self, entry: Entry, found: FileInfo) -> bool:
        """Restarts the wait of a file whose ctime alone has changed. Younger files wait behind it.

        So a chmod does not change the order. Allowed once per file, since the cause may be a long write.
        """
        if entry.restarts or found.version != entry.version or found.ctime_ns == entry.ctime_ns:
            return False
        ripe_at = time.monotonic() + self._min_age
        self.put(entry._replace(ripe_at=ripe_at, ctime_ns=found.ctime_ns, restarts=1))
        return True

    def put(self, entry: Entry) -> None:
        """Puts a file back in the line, at its former place."""
        packed = self.entries[entry.name] = pack(entry)
        heapq.heappush(self._line, packed)

    def get(self, name: str) -> Entry | None:
        return unpack(packed) if (packed := self.entries.get(name)) else None

    def __iter__(self) -> Iterator[Entry]:
        """In no order."""
        return map(unpack, self.entries.values())

    def head(self) -> Entry | None:
        """The next file to read, which may not be ripe yet."""
        line = self._line
        while line and not self._is_current(line[0]):
            heapq.heappop(line)
        unripe = self._admit() if self._rounds else None
        return unpack(line[0]) if line else unripe

    def pop(self) -> Entry:
        """Removes the ripe file that `head` has just returned."""
        entry = unpack(heapq.heappop(self._line))
        del self.entries[entry.name]
        return entry

    def begin_turn(self, entry: Entry) -> None:
        """Called when the file is opened for reading."""

    def end_turn(self, entry: Entry) -> None:
        """Called when the file is settled, or its delivery is abandoned."""

    def drop(self, names: Collection[str]) -> None:
        for name in names:
            self.entries.pop(name, None)
        heaps = [self._line, self._found, *self._rounds]
        if sum(map(len, heaps)) > 2 * len(self.entries):
            self.entries = dict(self.entries)  # A dict does not shrink by itself.
            for heap in heaps:
                heap[:] = sorted(filter(self._is_current, heap))
            self._rounds = deque(filter(None, self._rounds))

    def _admit(self) -> Entry | None:
        """Moves ripe files from their rounds to the line. Returns the unripe file in the way, if any."""
        now, admitted = time.monotonic(), 0
        while self._rounds and admitted < _ADMITTED_AT_ONCE:
            ripening = self._rounds[0]
            entry = unpack(packed := ripening[0])
            if self.entries.get(entry.name) is packed:
                if entry.ripe_at > now:
                    return entry
                heapq.heappush(self._line, packed)
                admitted += 1
            heapq.heappop(ripening)
            if not ripening:
                self._rounds.popleft()
        return None

    def _is_current(self, packed: Packed) -> bool:
        return self.entries.get(unpack(packed).name) is packed
