"""A source's `Tables`, in its own SQLite file."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from connectors.contract import Log, discard_damaged_rows, transaction


class SqliteTables:
    def __init__(self, db: sqlite3.Connection, log: Log) -> None:
        self._db = db
        self._log = log

    def execute(self, statement: str, values: Sequence[object] = (), /) -> sqlite3.Cursor:
        return self._db.execute(statement, values)

    def executemany(self, statement: str, rows: Iterable[Sequence[object]], /) -> None:
        self._db.executemany(statement, rows)

    @contextmanager
    def transaction(self, *, synced: bool = False) -> Iterator[None]:
        if synced:
            self._db.execute("PRAGMA synchronous = FULL")
        try:
            with transaction(self._db):
                yield
        finally:
            if synced:
                self._db.execute("PRAGMA synchronous = NORMAL")

    def now(self) -> float:
        return time.time()

    def discard_damaged_rows(self, table: str, *, effect: str, sound: str = "1") -> str | None:
        return discard_damaged_rows(self._db, table, self._log, effect=effect, sound=sound)
