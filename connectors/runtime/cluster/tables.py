"""A source's `Tables`, in the shared database."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import count, islice
from typing import Any, Protocol

from psycopg import Cursor

from connectors.runtime.cluster.database import Connection, Database
from connectors.runtime.errors import ExitError

_ROWS_AT_ONCE = 2000
_LONG_READ = 3
"""A ledger is read whole, so a query may take this many times the usual deadline."""
_TEXT_OR_PLACEHOLDER = re.compile(r"'[^']*'|\?")


class Lease(Protocol):
    def now(self) -> float: ...

    def keep_alive(self) -> bool: ...


class PostgresTables:
    def __init__(self, db: Database, lease: Lease | None) -> None:
        """Without a `member`, the tables are read-only."""
        self._db = db
        self._lease = lease

    def execute(self, statement: str, values: Sequence[object] = (), /) -> Cursor[Any]:
        """The cursor has all its rows already."""
        self._keep_alive()
        deadline = self._db.deadline * (_LONG_READ if statement.startswith("SELECT") else 1)
        return self._db.run(lambda db: db.execute(_numbered(statement), _as_in_sqlite(values)), deadline)

    def executemany(self, statement: str, rows: Iterable[Sequence[object]], /) -> None:
        remaining = map(_as_in_sqlite, rows)
        while batch := [*islice(remaining, _ROWS_AT_ONCE)]:
            self._keep_alive()
            self._db.run(partial(_execute_each, _numbered(statement), batch))

    @contextmanager
    def transaction(self, *, synced: bool = False) -> Iterator[None]:
        """Every commit is synced."""
        self._db.rows("BEGIN")
        try:
            yield
        except BaseException:
            with suppress(ExitError):  # The end of a connection rolls back too.
                self._db.rows("ROLLBACK")
            raise
        self._db.rows("COMMIT")

    def now(self) -> float:
        if self._lease:
            return self._lease.now()
        return float(self._db.rows("SELECT extract(epoch FROM now())")[0][0])

    def discard_damaged_rows(self, table: str, *, effect: str, sound: str = "1") -> None:
        """PostgreSQL enforces the types of its columns."""

    def _keep_alive(self) -> None:
        if self._lease:
            self._lease.keep_alive()


def _execute_each(statement: str, rows: list[list[object]], connection: Connection) -> None:
    connection.cursor().executemany(statement, rows)


@lru_cache(256)
def _numbered(statement: str) -> str:
    numbers = count(1)
    return _TEXT_OR_PLACEHOLDER.sub(
        lambda found: f"${next(numbers)}" if found[0] == "?" else found[0], statement
    )


def _as_in_sqlite(values: Sequence[object]) -> list[object]:
    """The tables store a bool, or a member of an IntEnum, as a plain number."""
    return [int(value) if isinstance(value, int) else value for value in values]
