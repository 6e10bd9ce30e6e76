"""The store of parked messages, safety copies, and notes on messages in trouble. Every write is synced."""

import io
import json
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from enum import StrEnum
from pathlib import Path
from typing import BinaryIO, cast

from connectors.contract import Message, transaction
from connectors.runtime.database import open_database, open_to_read, state_errors, verify
from connectors.runtime.errors import DamagedError

__all__ = ["MIGRATIONS", "DamagedError", "Kind", "Record", "Store"]

MIGRATIONS = (
    """
    CREATE TABLE records (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        kind TEXT NOT NULL,
        identity BLOB NOT NULL,
        correlation TEXT NOT NULL,
        size INTEGER NOT NULL,
        fingerprint BLOB NOT NULL,
        key BLOB,
        envelope TEXT NOT NULL,
        has_body INTEGER NOT NULL,
        at_source INTEGER NOT NULL,
        presumed_gone INTEGER NOT NULL,
        reason TEXT NOT NULL,
        since REAL,
        attempts INTEGER NOT NULL,
        refusals INTEGER NOT NULL,
        outcome TEXT,
        status INTEGER,
        reply TEXT NOT NULL
    );
    CREATE INDEX records_by_kind ON records (kind);
    CREATE TABLE bodies (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
    CREATE TRIGGER drop_body AFTER DELETE ON records BEGIN DELETE FROM bodies WHERE id = old.id; END
    """,
    """
    ALTER TABLE records ADD COLUMN deliveries INTEGER;
    ALTER TABLE records ADD COLUMN endangered INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE records ADD COLUMN serial BLOB;
    UPDATE records SET endangered = 1 WHERE kind = 'copy'
    """,
)


class Kind(StrEnum):
    NOTE = "note"
    """No body: only what must outlast a restart, such as the correlation."""
    COPY = "copy"
    """A safety copy of a message that its source should still have."""
    PARKED = "parked"
    REMOVED = "removed"
    """No body: an operator dropped or replayed it while its source still had it. It is settled unsent."""

    @property
    def holds_message(self) -> bool:
        return self in (Kind.COPY, Kind.PARKED)


@dataclass(slots=True, eq=False)
class Record:
    """What is known of one message. It reaches the store only when the message meets trouble."""

    identity: str
    correlation: str
    size: int
    id: int | None = None
    kind: Kind = Kind.NOTE
    fingerprint: str = ""
    key: str | None = None
    """Its ordering key."""
    envelope: str = "{}"
    """The content type, file name and headers, as JSON."""
    has_body: bool = False
    at_source: bool = True
    """Not settled, so the source may offer it again."""
    presumed_gone: bool = False
    """Parked only because its source did not return it. If it does after all, it is tried again."""
    reason: str = ""
    """Why it is parked."""
    since: float | None = None
    """When its trouble began."""
    attempts: int = 0
    refusals: int = 0
    outcome: str | None = None
    status: int | None = None
    reply: str = ""
    deliveries: int | None = None
    """Its source's count when it was last taken."""
    endangered: bool = False
    """Its source counted its deliveries, and so may have dropped it by itself."""
    serial: str | None = None
    """The source's own lasting name for this very message, where it has one."""
    damage: str | None = None
    """Set when the stored fields are damaged: the cause and the remedy. Those fields hold stand-ins."""
    unsaved_body: BinaryIO | None = field(default=None, repr=False)
    reported: bool = field(default=False, repr=False)
    """Whether this process has logged its trouble."""
    doubted_at: int | None = field(default=None, repr=False)
    """How many attempts the pump had begun when this message last got an ambiguous answer."""

    @property
    def keeps_body(self) -> bool:
        return self.has_body or self.unsaved_body is not None

    @property
    def last_words(self) -> str:
        return f"{self.status or ''} {self.reply}".strip()

    def attach(self, message: Message) -> None:
        """Have the next save keep this message."""
        envelope = {"content_type": message.content_type, "filename": message.filename}
        # Unlike orjson, json can carry a name that was not UTF-8.
        self.envelope = json.dumps({**envelope, "headers": dict(message.headers)})
        self.unsaved_body = io.BytesIO(message.body)

    def message(self, body: bytes) -> Message:
        return Message(self.identity, body, **json.loads(self.envelope))


_NOT_STORED = ("unsaved_body", "reported", "doubted_at", "damage")
_COLUMNS = [column.name for column in fields(Record) if column.name not in _NOT_STORED]
_RAW_TEXT = ("identity", "fingerprint", "key", "serial")
_SAVE = f"""
    INSERT INTO records ({", ".join(_COLUMNS)}) VALUES ({", ".join("?" * len(_COLUMNS))})
    ON CONFLICT (id) DO UPDATE SET {", ".join(f"{column} = excluded.{column}" for column in _COLUMNS)}
"""


class Store:
    """Its methods raise `ExitError`, with the cause and the remedy, when the disk fails them."""

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self._path = path
        self._db = (
            open_to_read(path, MIGRATIONS)
            if read_only
            else open_database(path, MIGRATIONS, survives_power_cut=True)
        )
        self._db.row_factory = sqlite3.Row

    def close(self) -> None:
        self._db.close()

    def verify(self) -> None:
        verify(self._db, self._path)

    def save(self, *records: Record) -> None:
        with state_errors(self._path), transaction(self._db):
            saved = [self._write(record) for record in records]
        for record, (record_id, has_body) in zip(records, saved, strict=True):
            record.id, record.has_body, record.unsaved_body = record_id, has_body, None

    def delete(self, *records: Record) -> None:
        with state_errors(self._path), transaction(self._db):
            self._db.executemany("DELETE FROM records WHERE id = ?", [(record.id,) for record in records])
        for record in records:
            record.id, record.has_body = None, False

    def get(self, record_id: int) -> Record | None:
        return next(iter(self._select("id = ?", [record_id])), None)

    def of_kind(self, *kinds: Kind) -> list[Record]:
        return self._select(f"kind IN ({', '.join('?' * len(kinds))})", kinds)

    def still_at_source(self) -> list[Record]:
        return self._select("at_source", [])

    def count(self, kind: Kind) -> int:
        with state_errors(self._path):
            return int(self._db.execute("SELECT count(*) FROM records WHERE kind = ?", [kind]).fetchone()[0])

    @contextmanager
    def body(self, record: Record) -> Iterator[BinaryIO]:
        if record.damage:
            raise DamagedError(record.damage)
        with state_errors(self._path):
            if not self._db.execute("SELECT 1 FROM bodies WHERE id = ?", [record.id]).fetchone():
                raise DamagedError(
                    f"{self._path} is damaged: the body of message {record.id} is missing. "
                    "Replay it with --body, or drop it."
                )
            blob = self._db.blobopen("bodies", "body", record.id or 0, readonly=True)
        with blob:
            yield cast(BinaryIO, blob)

    def read(self, record: Record) -> bytes:
        with self.body(record) as body, state_errors(self._path):
            return body.read()

    def _select(self, where: str, values: Iterable[object]) -> list[Record]:
        with state_errors(self._path):
            rows = self._db.execute(f"SELECT * FROM records WHERE {where} ORDER BY id", [*values])
            return [_record(row) for row in rows]

    def _write(self, record: Record) -> tuple[int, bool]:
        row = {column: getattr(record, column) for column in _COLUMNS}
        row |= {c: row[c].encode("utf-8", "surrogateescape") for c in _RAW_TEXT if row[c] is not None}
        has_body = row["has_body"] = record.kind.holds_message and record.keeps_body
        inserted = self._db.execute(_SAVE, [*row.values()]).lastrowid
        record_id = record.id or cast(int, inserted)
        if not has_body:
            self._db.execute("DELETE FROM bodies WHERE id = ?", [record_id])
        elif body := record.unsaved_body:
            self._db.execute(
                "REPLACE INTO bodies VALUES (?, zeroblob(?))", [record_id, body.seek(0, os.SEEK_END)]
            )
            body.seek(0)
            with self._db.blobopen("bodies", "body", record_id) as blob:
                shutil.copyfileobj(body, cast(BinaryIO, blob))
        return record_id, has_body


def _record(row: sqlite3.Row) -> Record:
    values = dict(row)
    values |= {c: values[c].decode("utf-8", "surrogateescape") for c in _RAW_TEXT if values[c] is not None}
    values |= {
        column: bool(values[column]) for column in ("has_body", "at_source", "presumed_gone", "endangered")
    }
    values["kind"] = Kind(values["kind"])
    return Record(**values)
