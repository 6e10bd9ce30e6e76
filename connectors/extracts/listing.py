"""The tables that an attached extract lists. As lax as Agnes's reader; `verify` is strict."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from connectors.contract import SQL_NAME, sql_identifier, usable_name
from connectors.extracts.faults import ExtractError
from connectors.extracts.reader import Reader, relation
from connectors.extracts.remotes import Remote

META = {
    "table_name": "VARCHAR",
    "description": "VARCHAR",
    "rows": "BIGINT",
    "size_bytes": "BIGINT",
    "extracted_at": "TIMESTAMP",
    "query_mode": "VARCHAR",
}
REMOTE_ATTACH = dict.fromkeys(Remote._fields, "VARCHAR")
MOST_ROWS = 10_000
_UNREAD_BY_AGNES = ("description", "extracted_at")


class Entry(NamedTuple):
    """A row of `_meta`."""

    name: str | None
    description: str | None
    rows: int | None
    size_bytes: int | None
    extracted_at: datetime | None
    query_mode: str | None


@dataclass(frozen=True)
class Listing:
    entries: list[Entry]
    remotes: list[Remote]
    relations: dict[str, str | None]
    """Each view of the default schema with its SQL, and each table with None."""

    def usable_name(self, entry: Entry) -> str:
        name = entry.name or ""
        if not SQL_NAME.fullmatch(name):
            raise ExtractError(
                f"{entry.name!r} cannot name a table",
                f"Call it {usable_name(name)}: up to 64 letters, digits and underscores.",
            )
        if name not in self.relations:
            raise ExtractError(
                "_meta lists it, but no view or table is spelt that way",
                "Create one in the schema main, or remove the row.",
            )
        return name


def declaration(columns: dict[str, str]) -> str:
    return ", ".join(f"{name} {kind}" for name, kind in columns.items())


def relations_of(reader: Reader, source: str) -> dict[str, str | None]:
    here = "WHERE database_name = $1 AND schema_name = 'main'"
    views = f"SELECT view_name, sql FROM duckdb_views() {here}"
    return dict(reader.rows(f"{views} UNION ALL SELECT table_name, NULL FROM duckdb_tables() {here}", source))


def columns_of(reader: Reader, rows: str, *parameters: object) -> dict[str, str]:
    return {row[0]: row[1] for row in reader.rows(f"DESCRIBE SELECT * FROM {rows}", *parameters)}


def read_listing(reader: Reader, source: str) -> Listing:
    with reader.step("its catalog cannot be read", "Publish it again."):
        relations = relations_of(reader, source)
    entries = [Entry(*row) for row in _read(reader, source, relations, "_meta", META)]
    rows = _read(reader, source, relations, "_remote_attach", REMOTE_ATTACH)
    remotes = dict.fromkeys(Remote(*(cell or "" for cell in row)) for row in rows)
    return Listing(entries, list(remotes), relations)


def _read(
    reader: Reader, source: str, relations: dict[str, str | None], table: str, wanted: dict[str, str]
) -> list[tuple[Any, ...]]:
    remedy = f"Publish it with the table {table} ({declaration(wanted)})."
    if table not in relations:
        if table == "_meta":
            raise ExtractError("it has no _meta", remedy)
        return []
    if relations[table] is not None:  # A view would run before the reader is confined.
        raise ExtractError(f"{table} is a view", remedy)
    with reader.step(f"{table} is malformed", remedy):
        present = {name.lower() for name in columns_of(reader, relation(source, table))}
        if missing := [name for name in wanted if name not in present and name not in _UNREAD_BY_AGNES]:
            raise ExtractError(f"{table} lacks {', '.join(missing)}", remedy)
        cells = ", ".join(
            f"{'TRY_CAST' if name in _UNREAD_BY_AGNES else 'CAST'}"
            f"({sql_identifier(name) if name in present else 'NULL'} AS {kind})"
            for name, kind in wanted.items()
        )
        rows = reader.rows(f"SELECT {cells} FROM {relation(source, table)} LIMIT {MOST_ROWS + 1}")
    if len(rows) > MOST_ROWS:
        raise ExtractError(f"{table} has over {MOST_ROWS:,} rows", "Split it into several extracts.")
    return rows
