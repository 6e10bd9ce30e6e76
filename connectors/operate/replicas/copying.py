"""Copies each kind of state between a state directory and the shared database, in one transaction."""

import io
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from typing import TypeVar

import orjson
from psycopg import sql

from connectors.contract import connector_class, transaction
from connectors.runtime import small_files
from connectors.runtime.cluster.counts import TOTALS, counts_in, totals_of
from connectors.runtime.cluster.database import Connection, fetch
from connectors.runtime.cluster.outbox import Batch
from connectors.runtime.cluster.progress import progress_of, write_progress
from connectors.runtime.cluster.records import insert, record_of
from connectors.runtime.database import open_database
from connectors.runtime.errors import DamagedError
from connectors.runtime.fanout.progress_file import ProgressFile
from connectors.runtime.history import History
from connectors.runtime.history.archive import Archive
from connectors.runtime.history.lines import parse
from connectors.runtime.logs import make_log
from connectors.runtime.settings import Settings
from connectors.runtime.state import StateDirectory
from connectors.runtime.storage import LocalStorage
from connectors.runtime.store import Kind, RecordStore

T = TypeVar("T")

_PAGE = 500
_SERIAL_COLUMNS = """
    SELECT column_name::text FROM information_schema.columns
    WHERE table_schema = current_schema() AND table_name = $1 AND column_default LIKE 'nextval%'
"""


def upload(connection: Connection, settings: Settings) -> str:
    """Returns a description of what was copied."""
    state, source, counts = StateDirectory(settings.state_path), settings.source.type, Counter[str]()
    with LocalStorage(state, read_only=True) as local:
        for buffer in ("", *local.buffered()):
            _upload_records(connection, local.buffer(buffer) if buffer else local.store, buffer, counts)
        write_progress(connection, local.saved_progress(), ())
        if tables := connector_class(source).schema:
            counts["rows of the source's ledger"] = _upload_tables(
                connection, local.source_database(source, tables.sqlite)
            )
        for file in (*state.path.glob("paused*"), state.sole_sink, state.arrivals, state.notices):
            if file.exists():
                statement = "INSERT INTO documents VALUES ($1, $2) ON CONFLICT DO NOTHING"
                fetch(connection, statement, file.name, file.read_bytes())
        totals = local.totals()
        Batch([], counts_in(totals), Counter()).store(connection)
        for name, moment in (("since", totals.since), ("delivered", totals.last_delivery)):
            statement = "UPDATE totals SET at = least(at, to_timestamp($2)) WHERE name = $1"
            fetch(connection, statement, name, moment)
        of_messages = (entry for entry in local.history().entries() if "correlation" in entry)
        for page in _pages(orjson.dumps(entry) + b"\n" for entry in of_messages):
            Batch(page, Counter(), Counter()).store(connection)
            counts["events"] += len(page)
    return _summary(counts)


def download(connection: Connection, settings: Settings) -> str:
    """The directory must hold no state. Returns a description of what was copied."""
    state, source, counts = StateDirectory(settings.state_path), settings.source.type, Counter[str]()
    with LocalStorage(state) as local:
        stores = {"": local.store}
        for record_id, buffer in fetch(connection, "SELECT id, buffer FROM records ORDER BY id"):
            fields, body = fetch(connection, "SELECT fields, body FROM records WHERE id = $1", record_id)[0]
            record = record_of(record_id, fields)
            record.has_body, record.unsaved_body = False, None if body is None else io.BytesIO(body)
            stores[buffer] = stores.get(buffer) or local.buffer(buffer)
            stores[buffer].save(record)
            counts[_label(record.kind, buffer)] += 1
    if progress := [progress_of(text) for (text,) in fetch(connection, "SELECT fields FROM progress")]:
        file = ProgressFile(state.progress, make_log(settings.name))
        file.open()
        file.write(progress, (), synced=True)
        file.close(is_complete=True)
    if tables := connector_class(source).schema:
        path = state.source_database(source)
        with closing(open_database(path, tables.sqlite, survives_power_cut=True)) as db:
            counts["rows of the source's ledger"] = _download_tables(connection, db)
    wanted = state.sole_sink.name, state.arrivals.name, state.notices.name
    for name, content in fetch(connection, "SELECT name, content FROM documents"):
        if name in wanted or (name.startswith("paused") and "/" not in name):
            (state.path / name).write_bytes(content)
    small_files.rewrite(state.totals, totals_of(fetch(connection, TOTALS)).model_dump())
    counts["events"] = _download_history(connection, settings)
    return _summary(counts)


def _upload_records(connection: Connection, store: RecordStore, buffer: str, counts: Counter[str]) -> None:
    last = 0
    while page := store.after(last, _PAGE):
        last = page[-1].id or 0
        for record in page:
            if damage := store.damage_of(record):
                raise DamagedError(f"{damage} Nothing was moved.")
            # A parked message keeps its id, unless the database has given that out.
            fetch(
                connection,
                "SELECT setval('records_id_seq', greatest($1, nextval('records_id_seq')), false)",
                record.id,
            )
            insert(connection, record, store.read(record) if record.has_body else None, buffer)
            counts[_label(record.kind, buffer)] += 1


def _upload_tables(connection: Connection, db: sqlite3.Connection) -> int:
    count = 0
    for table, columns in _tables_in(db):
        serials = [name for (name,) in fetch(connection, _SERIAL_COLUMNS, table)]
        columns = [
            name for name in columns if name not in serials
        ]  # Another machine may have used its numbers.
        values = ", ".join(f"${number + 1}" for number in range(len(columns)))
        statement = (
            f"INSERT INTO {_names([table])} ({_names(columns)}) VALUES ({values}) ON CONFLICT DO NOTHING"
        )
        order = f"ORDER BY {_names(serials)}" if serials else ""
        for page in _pages(db.execute(f"SELECT {_names(columns)} FROM {_names([table])} {order}")):
            connection.cursor().executemany(statement, page)
            count += len(page)
    return count


def _download_tables(connection: Connection, db: sqlite3.Connection) -> int:
    count = 0
    with transaction(db):
        for table, columns in _tables_in(db):
            rows = connection.cursor().stream(f"SELECT {_names(columns)} FROM {_names([table])}")
            statement = (
                f"REPLACE INTO {_names([table])} ({_names(columns)}) VALUES ({', '.join('?' * len(columns))})"
            )
            count += db.executemany(statement, rows).rowcount
    return count


def _download_history(connection: Connection, settings: Settings) -> int:
    """Replaces the local history, all of which is in the shared one."""
    folder, limits, count = settings.state_path, settings.history, 0
    for file in folder.glob("history*.jsonl"):
        file.unlink()
    with closing(History(folder, Archive(folder, limits.keep_for, limits.max_size))) as history:
        for (lines,) in connection.cursor().stream("SELECT lines FROM history ORDER BY id"):
            # Each replica has numbered its events for the journal by itself, and has sent them.
            entries = [entry | {"seq": 0} for entry in map(parse, lines.splitlines()) if entry]
            history.write(b"".join(orjson.dumps(entry) + b"\n" for entry in entries))
            count += len(entries)
    return count


def _tables_in(db: sqlite3.Connection) -> Iterator[tuple[str, list[str]]]:
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    for (table,) in db.execute(query).fetchall():
        yield table, [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", [table])]


def _names(names: Iterable[str]) -> str:
    return sql.SQL(", ").join(map(sql.Identifier, names)).as_string()


def _pages(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while page := [*islice(remaining, _PAGE)]:
        yield page


def _label(kind: Kind, buffer: str) -> str:
    return "buffered" if buffer else {Kind.PARKED: "parked", Kind.COPY: "safety copies"}.get(kind, "notes")


def _summary(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count) or "it was empty"
