"""Reads and writes records and their bodies."""

import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from connectors.contract import transaction
from connectors.runtime.database import open_database, open_to_read, state_errors, verify
from connectors.runtime.errors import DamagedError
from connectors.runtime.store._record import Kind, Record
from connectors.runtime.store._rows import COLUMNS, MIGRATIONS, RAW_TEXT, SAVE, from_row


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
            return [from_row(row) for row in rows]

    def _write(self, record: Record) -> tuple[int, bool]:
        row = {column: getattr(record, column) for column in COLUMNS}
        row |= {c: row[c].encode("utf-8", "surrogateescape") for c in RAW_TEXT if row[c] is not None}
        has_body = row["has_body"] = record.kind.holds_message and record.keeps_body
        inserted = self._db.execute(SAVE, [*row.values()]).lastrowid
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
