"""A record as a row of `parked.db`."""

import sqlite3
from dataclasses import fields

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
    UPDATE records SET endangered = 1 WHERE kind = 'copy'
    """,
)


_NOT_STORED = ("unsaved_body", "reported", "doubted_at", "damage")
COLUMNS = [column.name for column in fields(Record) if column.name not in _NOT_STORED]
RAW_TEXT = ("identity", "fingerprint", "key", "serial")
SAVE = f"""
    INSERT INTO records ({", ".join(COLUMNS)}) VALUES ({", ".join("?" * len(COLUMNS))})
    ON CONFLICT (id) DO UPDATE SET {", ".join(f"{column} = excluded.{column}" for column in COLUMNS)}
"""


def from_row(row: sqlite3.Row) -> Record:
    values = dict(row)
    values |= {c: values[c].decode("utf-8", "surrogateescape") for c in RAW_TEXT if values[c] is not None}
    values |= {
        column: bool(values[column]) for column in ("has_body", "at_source", "presumed_gone", "endangered")
    }
    values["kind"] = Kind(values["kind"])
    return Record(**values)
