"""`extract.duckdb`: `_meta`, a view for each table, and our own record of the files behind them."""

import shutil
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import duckdb
from pydantic import TypeAdapter

from connectors.contract import (
    LONGEST_NAME,
    Attach,
    Column,
    QueryMode,
    RemoteCall,
    RemoteTable,
    SettingError,
    sql_identifier,
    sql_text,
)
from connectors.extracts.writing import new_database
from connectors.sinks.extract._engine import parquet

_FORMAT = 1
_TABLES = """
    CREATE TABLE _meta (
        table_name VARCHAR NOT NULL, description VARCHAR, rows BIGINT, size_bytes BIGINT,
        extracted_at TIMESTAMP, query_mode VARCHAR
    );
    CREATE TABLE _doorstep (format INTEGER, entries VARCHAR)
"""
_REMOTE_ATTACH = """
    CREATE TABLE _remote_attach (alias VARCHAR, extension VARCHAR, url VARCHAR, token_env VARCHAR)
"""


class Part(NamedTuple):
    """One parquet file."""

    version: int
    rows: int
    size: int


@dataclass(frozen=True, kw_only=True)
class Entry:
    name: str
    columns: tuple[Column, ...]
    description: str = ""
    query_mode: QueryMode = "local"
    extracted_at: float = 0
    parts: dict[str, Part] = field(default_factory=dict)
    """The table's files, by path below `data/`."""
    remote: RemoteTable | RemoteCall | None = None
    exported: bool = False
    """True if the source can export the whole table again."""

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts.values())

    @property
    def is_partitioned(self) -> bool:
        return f"{self.name}.parquet" not in self.parts


_ENTRIES = TypeAdapter(list[Entry])


def read_catalog(path: Path, scratch: Path) -> list[Entry]:
    """Reads a copy of the file, so that neither a reader's lock nor a stray WAL file can interfere."""
    copy = shutil.copyfile(path, scratch / "catalog")
    with closing(duckdb.connect(copy, read_only=True)) as db:
        if ("_doorstep",) not in db.execute("SHOW TABLES").fetchall():
            remedy = "Give this connector another name, or move that folder away."
            raise SettingError(f"{path} was written by another program", remedy, key="extract.dir")
        [(format, entries)] = db.execute("SELECT format, entries FROM _doorstep").fetchall()
    if format > _FORMAT:
        remedy = "Install that version again."
        raise SettingError(f"{path} was written by a newer Doorstep", remedy, key="extract.dir")
    return _ENTRIES.validate_json(entries)


def write_catalog(path: Path, entries: list[Entry], files_of: Callable[[Entry], Iterable[Path]]) -> None:
    """A view stores only the names that it reads, so stubs can replace the real files and services here."""
    attaches = dict.fromkeys(entry.remote.attach for entry in entries if entry.remote)
    aliases = {attach: _alias(path.parent.name, attach, number) for number, attach in enumerate(attaches)}
    with new_database(path) as db:
        db.execute(_TABLES)
        db.execute(
            f"INSERT INTO _doorstep VALUES ({_FORMAT}, {sql_text(_ENTRIES.dump_json(entries).decode())})"
        )
        _insert(db, "_meta", map(_meta_row, entries))
        if aliases:
            db.execute(_REMOTE_ATTACH)
            _insert(
                db, "_remote_attach", ((name, a.extension, a.url, a.token_env) for a, name in aliases.items())
            )
        for entry in entries:
            shape = (
                ", ".join(f"NULL::{type} AS {sql_identifier(name)}" for name, type in entry.columns) or "1"
            )
            if isinstance(entry.remote, RemoteTable):
                source = _stand_in_table(db, aliases[entry.remote.attach], entry.remote, shape)
            elif entry.remote:
                function, arguments = sql_identifier(entry.remote.function), entry.remote.arguments
                _stand_in_function(db, function, ", ".join(f"a{n}" for n in range(len(arguments))), shape)
                source = f"{function}({', '.join(map(sql_text, arguments))})"
            else:
                _stand_in_function(db, "read_parquet", "a, hive_partitioning := 0, union_by_name := 0", shape)
                source = parquet(files_of(entry))
            db.execute(f"CREATE VIEW {sql_identifier(entry.name)} AS SELECT * FROM {source}")


def _alias(source: str, attach: Attach, number: int) -> str:
    """Includes the source's name, since the reader has one namespace of aliases for all sources."""
    ending = f"_{attach.extension}{number or ''}"
    return source[: LONGEST_NAME - len(ending)] + ending


def _meta_row(entry: Entry) -> tuple[object, ...]:
    size = sum(part.size for part in entry.parts.values())
    extracted_at = datetime.fromtimestamp(entry.extracted_at, UTC).replace(tzinfo=None)
    return entry.name, entry.description.replace("\0", ""), entry.rows, size, extracted_at, entry.query_mode


def _insert(db: duckdb.DuckDBPyConnection, table: str, rows: Iterable[Iterable[object]]) -> None:
    if values := ", ".join(f"({', '.join(map(sql_text, row))})" for row in rows):
        db.execute(f"INSERT INTO {table} VALUES {values}")


def _stand_in_table(db: duckdb.DuckDBPyConnection, alias: str, remote: RemoteTable, shape: str) -> str:
    database, schema, name = map(sql_identifier, (alias, remote.schema, remote.name))
    db.execute(f"ATTACH IF NOT EXISTS ':memory:' AS {database}")
    db.execute(f"CREATE SCHEMA IF NOT EXISTS {database}.{schema}")
    db.execute(f"CREATE OR REPLACE TABLE {database}.{schema}.{name} AS SELECT {shape}")
    return f"{database}.{schema}.{name}"


def _stand_in_function(db: duckdb.DuckDBPyConnection, name: str, parameters: str, shape: str) -> None:
    db.execute(f"CREATE OR REPLACE TEMP MACRO {name}({parameters}) AS TABLE SELECT {shape}")
