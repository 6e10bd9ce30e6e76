"""What the door writes. Each function runs inside one of the writer's transactions."""

import hashlib
import sqlite3
import time
from datetime import UTC, datetime
from typing import NamedTuple

import orjson

from gateway_client.local_door._events import Event, timestamp

_EXPIRY_STEP = 5000


class Envelope(NamedTuple):
    """What a request says about its message."""

    flow: str
    identity: str | None
    correlation: str
    connector: str | None
    credential: str
    size: int | None


class Receipt(NamedTuple):
    """Which record holds a message."""

    id: int
    correlation: str
    time: str


def find_duplicate(db: sqlite3.Connection, flow: str, dedup_key: bytes) -> Receipt | None:
    row = db.execute(
        "SELECT id, correlation, time FROM messages WHERE flow = ? AND dedup_key = ?", (flow, dedup_key)
    ).fetchone()
    return Receipt(*row) if row else None


def add_message(
    db: sqlite3.Connection,
    envelope: Envelope,
    headers: dict[str, str],
    dedup_key: bytes | None,
    body: bytearray,
) -> Receipt:
    now = timestamp(datetime.now(UTC))
    cursor = db.execute(
        "INSERT INTO messages (flow, identity, correlation, connector, credential, size,"
        " time, headers, dedup_key, sha256, body) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (*envelope, now, orjson.dumps(headers).decode(), dedup_key, hashlib.sha256(body).hexdigest(), body),
    )
    assert cursor.lastrowid is not None
    return Receipt(cursor.lastrowid, envelope.correlation, now)


def add_events(db: sqlite3.Connection, events: list[Event]) -> None:
    now = time.time()
    db.executemany(
        "INSERT INTO events (received, time, correlation, flow, json) VALUES (?, ?, ?, ?, ?)",
        ((now, *event) for event in events),
    )


def expire_events(db: sqlite3.Connection, retention: float) -> bool:
    """Delete a few of the events that are too old, so that no message waits long. True if more may remain."""
    cursor = db.execute(
        "DELETE FROM events WHERE id IN (SELECT id FROM events ORDER BY id LIMIT ?) AND received < ?",
        (_EXPIRY_STEP, time.time() - retention),
    )
    return cursor.rowcount == _EXPIRY_STEP
