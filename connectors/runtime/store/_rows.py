"""A record as a row of `parked.db`."""

import sqlite3
import zlib
from dataclasses import fields

from connectors.contract import printable
from connectors.runtime.store._record import Kind, Record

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
    ALTER TABLE records ADD COLUMN line TEXT;
    ALTER TABLE records ADD COLUMN picked_at REAL;
    ALTER TABLE records ADD COLUMN body_checksum INTEGER;
    ALTER TABLE records ADD COLUMN checksum INTEGER;
    UPDATE records SET endangered = 1 WHERE kind = 'copy';
    DROP INDEX IF EXISTS records_by_kind
    """,
    "ALTER TABLE records ADD COLUMN sink TEXT",
)
"""Format 1 did not record which queues count deliveries, so all its copies are marked `endangered`.

A migrated row has no checksums until the store is first opened for writing.
"""

_NOT_STORED = ("unsaved_body", "labels", "reported", "doubted_at", "damage")
STORED_FIELDS = [field.name for field in fields(Record) if field.name not in _NOT_STORED]
_CHECKED = [name for name in STORED_FIELDS if name not in ("id", "sink")]
_RAW_TEXT = ("identity", "fingerprint", "key", "serial")
_FLAGS = ("has_body", "at_source", "presumed_gone", "endangered")
_COLUMNS = [*STORED_FIELDS, "checksum"]
SAVE = f"""
    INSERT INTO records ({", ".join(_COLUMNS)}) VALUES ({", ".join(f":{column}" for column in _COLUMNS)})
    ON CONFLICT (id) DO UPDATE SET {", ".join(f"{column} = excluded.{column}" for column in _COLUMNS)}
"""


def to_row(record: Record, *, has_body: bool, body_checksum: int | None) -> dict[str, object]:
    row = {name: getattr(record, name) for name in STORED_FIELDS}
    row |= {"has_body": has_body, "body_checksum": body_checksum, "reason": printable(record.reason)}
    row |= {name: row[name].encode("utf-8", "surrogateescape") for name in _RAW_TEXT if row[name] is not None}
    # The checksum must be of the values as SQLite gives them back.
    row |= {name: int(row[name]) for name in _FLAGS}
    row |= {name: str(row[name]) for name in ("kind", "outcome") if row[name] is not None}
    row |= {name: float(row[name]) for name in ("since", "picked_at") if row[name] is not None}
    return row | {"checksum": _checksum(row)}


def from_row(row: sqlite3.Row) -> Record | None:
    """The record in a row, or None if the row is damaged."""
    if row["checksum"] not in (None, _checksum(row)):
        return None
    values = {name: row[name] for name in STORED_FIELDS}
    try:
        values |= {
            n: values[n].decode("utf-8", "surrogateescape") for n in _RAW_TEXT if values[n] is not None
        }
        values |= {name: bool(values[name]) for name in _FLAGS}
        values["kind"] = Kind(values["kind"])
        record = Record(**values)
        if row["checksum"] is None:
            _check_shape(record)
    except (AttributeError, TypeError, ValueError):
        return None
    return record


def stand_in(row: sqlite3.Row, damage: str, body_size: int | None) -> Record:
    """A placeholder for a damaged row. It counts as parked, so that an operator can export or drop it."""
    identity = row["identity"]
    return Record(
        identity.decode("utf-8", "surrogateescape") if isinstance(identity, bytes) else "",
        printable(str(row["correlation"])),
        body_size or 0,
        row["id"],
        Kind.PARKED,
        has_body=body_size is not None,
        at_source=False,
        reason="its record is damaged",
        damage=damage,
    )


def _checksum(row: sqlite3.Row | dict[str, object]) -> int:
    """A row without a sink keeps the checksum that it had before that column was added."""
    values = [row[name] for name in _CHECKED]
    return zlib.crc32(ascii(values if row["sink"] is None else [*values, row["sink"]]).encode())


def _check_shape(record: Record) -> None:
    """Raises `TypeError` if a field has the wrong type, the only check possible without a checksum."""
    message = record.message(b"")
    texts = [record.correlation, record.reason, record.reply, *message.headers, *message.headers.values()]
    optional_texts = [record.outcome, message.content_type, message.filename]
    numbers = [record.size, record.attempts, record.refusals, record.status or 0, record.since or 0]
    if not (
        all(isinstance(text, str) for text in texts)
        and all(isinstance(text, str | None) for text in optional_texts)
        and all(isinstance(number, int | float) for number in numbers)
    ):
        raise TypeError
