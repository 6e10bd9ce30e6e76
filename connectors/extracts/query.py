"""One SELECT over the extracts as they are now."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
from duckdb.sqltypes import DuckDBPyType

from connectors.extracts.catalog import Catalog, Claims, previous_master
from connectors.extracts.faults import ExtractError
from connectors.extracts.folders import MASTER, extracts_at, is_extract
from connectors.extracts.formats import Columns, as_text
from connectors.extracts.names import is_source_name, usable_source_name
from connectors.extracts.reader import Reader, is_utf8, new_reader
from connectors.extracts.remotes import Allowed

BATCH = 2048
_NAMES_SHOWN = 20
_FAILED = "the query failed"
_CORRECT_IT = 'Correct it; "DESCRIBE name" shows the columns of a table.'


@dataclass(frozen=True)
class Result:
    columns: Columns
    rows: Iterator[tuple[Any, ...]]
    """Fetched a batch at a time, so it can raise `ExtractError` halfway."""


@dataclass(frozen=True)
class Tables:
    """A view for each table, under the name that a rebuild would give it."""

    problems: list[str]
    _reader: Reader

    def select(self, sql: str, cast: Callable[[str, DuckDBPyType], str] = as_text) -> Result:
        reader = self._reader
        with reader.step(_FAILED, _CORRECT_IT):
            self._check_is_one_select(sql)
            # query() takes nothing but a SELECT, so whatever passed the check above cannot write either.
            try:
                reader.bind("FROM query(?)", sql)
            except duckdb.CatalogException:
                with reader.step(_FAILED, self._known_tables()):
                    raise
            described = reader.db.execute("FROM query(?) LIMIT 0", [sql]).description
            columns = [(column[0], column[1]) for column in described]
            places = [f"c{place}" for place in range(len(columns))]
            cells = ", ".join(cast(place, kind) for place, (_, kind) in zip(places, columns, strict=True))
            reader.db.execute(f"SELECT {cells} FROM query(?) AS result({', '.join(places)})", [sql])
        return Result(columns, self._fetch())

    def _check_is_one_select(self, sql: str) -> None:
        if not is_utf8(sql):
            raise ExtractError("the query is not UTF-8", "Convert it, or check the locale.")
        kinds = [statement.type.name for statement in self._reader.db.extract_statements(sql)]
        if kinds != ["SELECT"]:
            raise ExtractError(
                f"only one SELECT can be run, and this is {' then '.join(kinds) or 'empty'}",
                "Write a SELECT, DESCRIBE, SUMMARIZE or SHOW; a PIVOT needs its IN list. "
                "For a file, redirect --format csv.",
            )

    def _known_tables(self) -> str:
        names = [name for (name,) in self._reader.rows("SELECT table_name FROM _tables WHERE has_view")]
        shown = ", ".join(sorted(names)[:_NAMES_SHOWN]) or "none"
        return f'Check the name. Tables here: {shown}. "FROM _tables" describes them all.'

    def _fetch(self) -> Iterator[tuple[Any, ...]]:
        while True:
            with self._reader.step(_FAILED, _CORRECT_IT):
                batch = self._reader.db.fetchmany(BATCH)
            if not batch:
                return
            yield from map(self._reader.without_tokens, batch)


@contextmanager
def open_tables(
    folder: Path, allowed: Allowed, timeout: float, master: Path | None = None
) -> Iterator[Tables]:
    """`folder` holds extracts, or is one. A master, if there is one, only says who owns a clashing name."""
    found = extracts_at(folder)
    with new_reader(allowed, timeout) as reader:
        claims, problems = None, []
        if is_extract(folder):
            name = found[0].name
            extracts = {name if is_source_name(name) else usable_source_name(name): found[0]}
        else:
            extracts = {extract.name: extract for extract in found}
            try:
                with previous_master(reader, master or folder / MASTER) as claims:
                    pass
            except (ExtractError, OSError) as error:
                problems.append(f"Ignored the master: {error}")
        catalog = Catalog(reader, claims or Claims(), found)
        with reader.step("the extracts cannot be opened", "Run `doorstep extracts verify` on them."):
            catalog.start_empty()
            catalog.add(extracts)
        yield Tables([*problems, *catalog.problems, *map(str, reader.warnings)], reader)
