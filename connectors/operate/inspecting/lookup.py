"""One search of the history, whose result `trace` goes through more than once."""

from collections.abc import Iterator
from itertools import chain, islice

from connectors.runtime.history.lines import Entry
from connectors.runtime.storage import Storage

_MOST_KEPT = 20_000


class Lookup:
    """Caches the entries after the first pass, unless they are too many, as those of a large parent are."""

    def __init__(self, storage: Storage, clues: set[str], most_files: int | None = None) -> None:
        self.clues = clues
        self.damage: list[str] = []
        self._storage = storage
        self._most_files = most_files
        self._kept: list[Entry] | None = None if clues else []

    def widened(self, more: set[str]) -> "Lookup":
        return Lookup(self._storage, self.clues | more, self._most_files)

    def __iter__(self) -> Iterator[Entry]:
        if self._kept is not None:
            yield from self._kept
            return
        history = self._storage.history()
        entries = history.entries(self.clues, self._most_files)
        first = [*islice(entries, _MOST_KEPT)]
        yield from chain(first, entries)
        self._kept, self.damage = first if len(first) < _MOST_KEPT else None, history.damage
