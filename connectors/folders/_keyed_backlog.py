"""The backlog under `order_by`: a file waits only for earlier files with the same key."""

import heapq
from collections.abc import Callable

from connectors.folders._backlog import Backlog
from connectors.folders._entry import Entry, Packed
from connectors.folders._settings import FolderSettings


class KeyedBacklog(Backlog):
    """Files whose key is busy (followers) wait here unopened, so any number can queue behind a held file."""

    def __init__(self, settings: FolderSettings, key_of: Callable[[str], str | None]) -> None:
        super().__init__(settings)
        self._key_of = key_of
        self._busy: set[str | None] = set()
        self._followers: dict[str | None, list[Packed]] = {}
        self._promoted: dict[str | None, Packed | None] = {}
        """For each key that has become free, the follower that was put back in line."""

    def begin_turn(self, entry: Entry) -> None:
        key = self._key_of(entry.name)
        self._busy.add(key)
        self._promoted.pop(key, None)

    def end_turn(self, entry: Entry) -> None:
        key = self._key_of(entry.name)
        self._busy.discard(key)
        self._promoted[key] = None

    def head(self) -> Entry | None:
        for key, promoted in list(self._promoted.items()):
            if not (promoted and self._is_current(promoted)):
                self._promote_follower(key)
        while (entry := super().head()) and self._line and (key := self._key_of(entry.name)) in self._busy:
            heapq.heappush(self._followers.setdefault(key, []), heapq.heappop(self._line))
        return entry

    def _promote_follower(self, key: str | None) -> None:
        followers = self._followers.get(key, [])
        while followers:
            if self._is_current(follower := heapq.heappop(followers)):
                heapq.heappush(self._line, follower)
                self._promoted[key] = follower
                return
        self._followers.pop(key, None)
        del self._promoted[key]
