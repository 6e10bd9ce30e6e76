"""A DuckDB of the source's own, in which a query is made ready before the sink runs it."""

import asyncio
import glob
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import TypeVar

import duckdb

from connectors.contract import CatalogEntry, Column, Query, Table
from connectors.pull import in_own_thread
from connectors.sources.sql._copies import Copies
from connectors.sources.sql._database import ALIAS, Database
from connectors.sources.sql._errors import QueryError, brief
from connectors.sources.sql._files import with_files_resolved
from connectors.sources.sql._references import reader_for
from connectors.sources.sql._settings import SqlSettings

T = TypeVar("T")

_CONFIG = {
    "autoinstall_known_extensions": "false",
    "memory_limit": "512MiB",
    "threads": "4",
    "temp_directory": "",
}
_LONGEST_CATALOG = 10_000
_INTERRUPTS = 10
_BETWEEN_INTERRUPTS = 0.1


class Session:
    def __init__(self, settings: SqlSettings, folder: Path) -> None:
        """`folder` takes the copies of files, and must last until the query has been run."""
        self.settings = settings
        self._abandoned = threading.Event()
        self._copies = Copies(folder, self._abandoned)
        self._database = Database(settings.database) if settings.database else None
        self._secrets = self._database.secrets if self._database else []
        self._db = duckdb.connect(config={**_CONFIG})
        self._db.execute("SET TimeZone = 'UTC'")  # As in the sink.

    async def run(self, work: Callable[["Session"], T]) -> T:
        """Can be called only once, since it closes the database."""

        def work_and_close() -> T:
            with closing(self._db):
                return work(self)

        result = in_own_thread(work_and_close, self.explained)
        try:
            return await asyncio.wrap_future(result)
        finally:
            self._abandoned.set()
            for _ in range(_INTERRUPTS):  # Repeat: an interrupt between two statements is lost.
                if result.done():
                    break
                with suppress(duckdb.Error):
                    self._db.interrupt()
                await asyncio.sleep(_BETWEEN_INTERRUPTS)

    def explained(self, error: Exception) -> Exception:
        if isinstance(error, duckdb.Error):
            return QueryError(self._copies.with_originals(brief(error, self._secrets)))
        return error

    def attach(self) -> "Session":
        if self._database:
            self._database.attach(self._db)
        return self

    def load_extension(self) -> None:
        if self._database:
            self._database.load_extension(self._db)

    def table(self, name: str) -> Table:
        wanted = self.settings.tables[name]
        sql = with_files_resolved(self._db, wanted.sql, self.settings.dir, self._copies)
        return Table(
            name,
            Query(sql, self._database.attach) if self._database else Query(sql),
            columns=[Column(*column) for column in wanted.columns.items()],
            query_mode=wanted.query_mode,
            description=wanted.description,
            secrets=self._secrets,
        )

    def columns(self, sql: str) -> list[Column]:
        """Binds the query, and does not run it."""
        bound = self._db.sql(sql)
        return [Column(name, str(kind)) for name, kind in zip(bound.columns, bound.types, strict=True)]

    def rounded_columns(self) -> list[tuple[str, str, str]]:
        """Schema, table and name of each PostgreSQL number that its extension reads as a DOUBLE."""
        query = """
            SELECT table_schema::text, table_name::text, column_name::text FROM information_schema.columns
            WHERE data_type = 'numeric' AND coalesce(numeric_precision, 39) > 38 ORDER BY 1, 2, 3"""
        return self._db.execute("FROM postgres_query(?, ?)", [ALIAS, query]).fetchmany(_LONGEST_CATALOG)

    def catalog(self) -> list[CatalogEntry]:
        return list(islice(self._tables() if self._database else self._files(), _LONGEST_CATALOG))

    def _tables(self) -> Iterator[CatalogEntry]:
        query = """
            SELECT table_schema, table_name FROM system.information_schema.tables
            WHERE table_catalog = ? AND table_schema NOT IN ('information_schema', 'pg_catalog')
            ORDER BY ALL"""
        for schema, name in self._db.execute(query, [ALIAS]).fetchmany(_LONGEST_CATALOG):
            yield CatalogEntry("table", f"{schema}.{name}", id=name)

    def _files(self) -> Iterator[CatalogEntry]:
        for depth in ("*", "*/*", "*/*/*"):
            for name in sorted(filter(reader_for, glob.iglob(depth, root_dir=self.settings.dir))):
                yield CatalogEntry("file", name)
