"""Reading the store, whether or not its door is running."""

import base64
import email.message
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

from gateway_client.local_door._schema import STORE_FILE, has_tables, unusable

Record = dict[str, Any]

_MESSAGE_COLUMNS = "id, time, flow, identity, correlation, connector, credential, size, sha256, headers"
_LARGEST_INTEGER = 2**63 - 1


class Listing(NamedTuple):
    records: Iterator[Record]
    """Oldest first, read as they are needed."""
    left_out: int
    """How many older records the limit cut off."""


class Records:
    """One consistent view of a store. A store that no door has made yet is empty."""

    def __init__(self, db: sqlite3.Connection | None) -> None:
        self._db = db

    @classmethod
    @contextmanager
    def open(cls, data_dir: Path) -> Iterator[Self]:
        path = data_dir / STORE_FILE
        try:
            path.stat()
        except FileNotFoundError:
            yield cls(None)
            return
        except OSError as error:
            raise unusable(path, error) from None
        try:
            with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
                db.row_factory = sqlite3.Row
                db.execute("BEGIN")
                yield cls(db if has_tables(db, path) else None)
        except sqlite3.Error as error:
            raise unusable(path, error) from None

    def messages(self, *, flow: str | None = None, limit: int | None = None, bodies: bool = False) -> Listing:
        columns = f"{_MESSAGE_COLUMNS}, body" if bodies else _MESSAGE_COLUMNS
        rows, left_out = self._newest(columns, "messages", "id", limit, flow=flow)
        return Listing(map(_message, rows), left_out)

    def events(
        self, *, flow: str | None = None, correlation: str | None = None, limit: int | None = None
    ) -> Listing:
        rows, left_out = self._newest(
            "json", "events", "time, id", limit, flow=flow, correlation=correlation and correlation.lower()
        )
        return Listing((json.loads(row["json"]) for row in rows), left_out)

    def body(self, message_id: int) -> bytes | None:
        if not self._db or abs(message_id) > _LARGEST_INTEGER:
            return None
        row = self._db.execute("SELECT body FROM messages WHERE id = ?", (message_id,)).fetchone()
        return row["body"] if row else None

    def _newest(
        self, columns: str, table: str, order: str, limit: int | None, **filters: str | None
    ) -> tuple[Iterator[sqlite3.Row], int]:
        wanted = {column: value for column, value in filters.items() if value is not None}
        if not self._db or not all(value.isprintable() for value in wanted.values()):
            return iter(()), 0
        source = f"FROM {table} WHERE {' AND '.join(f'{column} = :{column}' for column in wanted) or 1}"
        left_out = 0
        if limit is not None:
            left_out = max(0, self._db.execute(f"SELECT count(*) {source}", wanted).fetchone()[0] - limit)
        query = f"SELECT {columns} {source} ORDER BY {order} LIMIT -1 OFFSET {left_out}"
        return self._db.execute(query, wanted), left_out


def _message(row: sqlite3.Row) -> Record:
    message = dict(row)
    headers = message["headers"] = json.loads(message["headers"])
    message["content_type"] = headers.get("content-type")
    message["filename"] = _filename(headers.get("content-disposition", ""))
    if "body" in message:
        message["body_base64"] = base64.b64encode(message.pop("body")).decode()
    return message


def _filename(disposition: str) -> str | None:
    header = email.message.Message()
    header["content-disposition"] = disposition
    try:
        parameters = header.get_params([], "content-disposition")
    except (TypeError, ValueError):  # Continuations that contradict each other.
        return None
    # `filename*` comes after its plain fallback, as (charset, language, bytes read as Latin-1).
    name: str | tuple[str, str, str] | None = dict(parameters).get("filename")
    return name[2].encode("latin-1").decode(errors="backslashreplace") if isinstance(name, tuple) else name
