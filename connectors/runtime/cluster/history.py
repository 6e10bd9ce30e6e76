"""The history in the shared database: a row for each batch of events, indexed by the words in it."""

import heapq
from collections.abc import Collection, Iterator
from pathlib import Path

import orjson

from connectors.runtime.cluster.database import Database
from connectors.runtime.cluster.outbox import HISTORY_BYTES, Outbox, as_words
from connectors.runtime.cluster.records import as_bytes
from connectors.runtime.history import History
from connectors.runtime.history.lines import Entry
from connectors.runtime.history.names import Glob
from connectors.runtime.history.sieve import Sieve
from connectors.runtime.settings import HistorySettings

_PAGE = 100
_REMOVED_AT_ONCE = 2000
_NAMES = f"""
    SELECT id, names FROM history WHERE id < $1
    AND NOT EXISTS (SELECT FROM unnest($2::bytea[]) literal WHERE position(literal IN names) = 0)
    ORDER BY id DESC LIMIT {_PAGE}
"""
_PRUNE = f"""
    DELETE FROM history WHERE id IN (SELECT id FROM history ORDER BY id LIMIT {_REMOVED_AT_ONCE})
    AND (at < now() - make_interval(secs => $1)
         OR bytes_so_far < (SELECT count FROM totals WHERE name = '{HISTORY_BYTES}') - $2) RETURNING id
"""


class ReportedHistory(History):
    """The state directory keeps the latest events too, since the journal is served from there."""

    def __init__(self, state_dir: Path, outbox: Outbox, replica: str) -> None:
        super().__init__(state_dir)
        self._outbox = outbox
        self._ending = b',"replica":%b}\n' % orjson.dumps(replica)

    def write(self, line: bytes) -> None:
        super().write(line)
        self._report(line)

    def write_soon(self, line: bytes) -> None:
        super().write_soon(line)
        self._report(line)

    def _report(self, line: bytes) -> None:
        # One replica's start or crash says nothing of the messages that the others have.
        if b'"correlation":' in line:
            self._outbox.add_line(line[:-2] + self._ending)


class SharedHistory(History):
    """The shared history, opened for searching."""

    def __init__(self, state_dir: Path, db: Database) -> None:
        super().__init__(state_dir)
        self._db = db

    def entries(self, containing: Collection[str] = (), most_files: int | None = None) -> Iterator[Entry]:
        sieve, last = Sieve(containing), 0
        followed: set[int] = set()
        ids = sorted(id for hashes in sieve.hashes for id in self._rows_with("@>", hashes))
        while ids:
            if (id := heapq.heappop(ids)) <= last:
                continue
            last = id
            for (lines,) in self._db.rows("SELECT lines FROM history WHERE id = $1", id):
                yield from self._parsed(Path(self._db.schema), sieve.sift(lines))
            if len(sieve.followed_hashes) > len(followed):
                for later in self._rows_with("&&", sieve.followed_hashes - followed):
                    heapq.heappush(ids, later)
                followed |= sieve.followed_hashes

    def names(self, glob: Glob) -> Iterator[str]:
        before, literals = 2**63 - 1, [*map(as_bytes, glob.literals)]
        while rows := self._db.rows(_NAMES, before, literals):
            before = rows[-1][0]
            for _, names in rows:
                yield from glob.among(names.decode(errors="surrogateescape"))

    def _rows_with(self, operator: str, hashes: Collection[int]) -> list[int]:
        query = f"SELECT id FROM history WHERE words {operator} $1::integer[]"
        return [id for (id,) in self._db.rows(query, as_words(hashes))]


async def prune(db: Database, limits: HistorySettings) -> bool:
    """Removes some of what is too old or too much. True if there may be more."""
    return len(await db.rows_soon(_PRUNE, limits.keep_for, int(limits.max_size))) == _REMOVED_AT_ONCE
