"""The `messages` table: bytes as they came. It only grows, so a batch rewrites at most its last part."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

import orjson

from connectors.contract import Column, Message
from connectors.sinks.extract._catalog import Entry
from connectors.sinks.extract._engine import Engine
from connectors.sinks.extract._folder import Change, Folder
from connectors.sinks.extract._text_columns import as_text, retyped

_COLUMNS = (
    Column("identity"),
    Column("received_at", "TIMESTAMP"),
    Column("correlation"),
    Column("content_type"),
    Column("filename"),
    Column("headers", "MAP(VARCHAR, VARCHAR)"),
    Column("size", "BIGINT"),
    Column("sha256"),
    Column("body", "BLOB"),
)
_FULL_AT_BYTES = 4 * 1024 * 1024
_FULL_AT_ROWS = 20_000
_PARTS_SEARCHED_FOR_REPEATS = 32


class Messages:
    window = 500
    """The file source keeps each waiting file open, and a process may be allowed only 1,024."""

    def __init__(self, prefix: str, *, complex_as_text: bool) -> None:
        self._columns = as_text(_COLUMNS) if complex_as_text else _COLUMNS
        self._as_loaded = (*self._columns[:-1], Column("body"))
        self._decoded = (
            f"SELECT * REPLACE (CAST(from_base64(body) AS {self._columns[-1].type}) AS body) FROM batch"
        )
        self._name = f"{prefix}messages"
        self.tables = [self._name]

    def row(self, message: Message, correlation: str) -> bytes:
        values = {
            "identity": _utf8(message.identity),
            "received_at": datetime.now(UTC).replace(tzinfo=None),
            "correlation": correlation,
            "content_type": message.content_type and _utf8(message.content_type),
            "filename": message.filename and _utf8(message.values.get("path", message.filename)),
            "headers": {_utf8(name): _utf8(value) for name, value in message.headers.items()},
            "size": message.size,
            "sha256": hashlib.sha256(message.body).hexdigest(),
            "body": base64.b64encode(message.body).decode(),
        }
        return orjson.dumps(values, option=orjson.OPT_APPEND_NEWLINE)

    def retype(self, folder: Folder, engine: Engine) -> list[Change]:
        return retyped(self._name, self._columns, folder, engine) if self._name in folder.entries else []

    def prepare(self, folder: Folder, engine: Engine) -> list[Change]:
        if self._name in folder.entries:
            return []
        engine.load("batch", self._as_loaded, [])
        entry = self._entry(Entry(name=self._name, columns=self._columns))
        return [Change(entry, {self._key(1): engine.write(self._decoded)})]

    def stage(self, rows: Sequence[bytes], folder: Folder, engine: Engine) -> list[Change]:
        """Drops duplicates. Publishers do reuse ids, so a duplicate must also have the same bytes."""
        entry = self._entry(folder.entries[self._name])
        keys = list(entry.parts)
        engine.load("batch", self._as_loaded, rows)
        engine.run(
            "DELETE FROM batch WHERE rowid NOT IN (SELECT min(rowid) FROM batch GROUP BY identity, sha256) "
            "OR rowid IN (SELECT batch.rowid FROM batch JOIN "
            f"{folder.rows(self._name, keys[-_PARTS_SEARCHED_FOR_REPEATS:])} USING (identity, sha256))"
        )
        key, last, query = keys[-1], entry.parts[keys[-1]], self._decoded
        if not engine.run("SELECT 1 FROM batch LIMIT 1"):
            return []
        if last.size < _FULL_AT_BYTES and last.rows < _FULL_AT_ROWS:
            query = f"SELECT * FROM {folder.rows(self._name, [key])} UNION ALL BY NAME {query}"
        else:
            key = self._key(int(key.removesuffix(".parquet").rpartition("-")[2]) + 1)
        return [Change(entry, {key: engine.write(query)})]

    def _entry(self, entry: Entry) -> Entry:
        return replace(entry, description="Each message, with its bytes as they came.")

    def _key(self, number: int) -> str:
        return f"{self._name}/part-{number:08}.parquet"


def _utf8(text: str) -> str:
    """Writes any bytes that are not UTF-8 as `\\xNN`."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
