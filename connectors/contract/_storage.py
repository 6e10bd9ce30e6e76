"""A source's own tables, wherever the connector keeps its state: in SQLite, or in PostgreSQL."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class Schema:
    """The same tables and columns, in each dialect. Step n is the SQL that leads from version n to n + 1.

    Schema(
        sqlite=["CREATE TABLE mails_seen (uid INTEGER PRIMARY KEY)"],
        postgres=["CREATE TABLE mails_seen (uid bigint PRIMARY KEY)"],
    )
    """

    sqlite: Sequence[str]
    postgres: Sequence[str]


class StorageError(Exception):
    """The shared database cannot be used. The text has the cause and the remedy."""


STORAGE_ERRORS = (sqlite3.Error, StorageError)
"""What `Tables` raises."""


class Result(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchone(self) -> Any: ...

    def fetchall(self) -> list[Any]: ...

    def __iter__(self) -> Iterator[Any]: ...


class Tables(Protocol):
    """Runs SQL that both databases understand, with `?` for each value. A bool is stored as 0 or 1.

    A statement outside a transaction is committed at once.
    """

    def execute(self, statement: str, values: Sequence[object] = (), /) -> Result: ...

    def executemany(self, statement: str, rows: Iterable[Sequence[object]], /) -> None: ...

    def transaction(self, *, synced: bool = False) -> AbstractContextManager[None]:
        """All or nothing; never `await` inside one. Only a `synced` one is sure to survive a power cut."""

    def now(self) -> float:
        """Seconds since the epoch, by a clock that all replicas share."""

    def discard_damaged_rows(self, table: str, *, effect: str, sound: str = "1") -> str | None:
        """Removes SQLite rows that have a value of the wrong type, or fail the SQL condition `sound`.

        Only for a table that is safe to lose rows from. Logs and returns a warning that ends in `effect`.
        """
