"""Records and their bodies, in a SQLite file."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeVar, cast

from connectors.contract import transaction
from connectors.runtime.database import open_database, open_to_read, state_errors, verify
from connectors.runtime.errors import DamagedError, DiskFullError
from connectors.runtime.store._interface import RecordStore, checksum_of, keeps_body
from connectors.runtime.store._record import Kind, Record
from connectors.runtime.store._room import Room, lack_of_room
from connectors.runtime.store._rows import MIGRATIONS, SAVE, from_row, stand_in, to_row

T = TypeVar("T")

_VACUUM_AT_EACH_COMMIT = 1


class Store(RecordStore):
    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.path, self.place = path, str(path)
        if read_only:
            self._db = open_to_read(path, MIGRATIONS)
        else:
            with state_errors(path):
                self._room = Room(path)
            self._db = self._room.using_reserve(partial(_open_to_write, path))
        self._db.row_factory = sqlite3.Row
        self._db.text_factory = partial(bytes.decode, errors="replace")

    def close(self) -> None:
        self._db.close()

    def verify(self) -> list[str]:
        verify(self._db, self.path)
        damaged = [record for record in self._all() if record.damage]
        with suppress(DiskFullError):  # The next start tries again.
            self._change(partial(self._complete_rows, damaged))
        return [record.damage for record in damaged if record.damage]

    def using_reserve(self, write: Callable[[], T]) -> T:
        """Runs a small write to another file, which must work even if messages have filled the disk."""
        try:
            return self._room.using_reserve(write)
        finally:
            self._room.tidy(self._db)

    def save(self, *records: Record) -> None:
        bodies = [record.unsaved_body for record in records if record.unsaved_body]
        if bodies:
            with state_errors(self.path):
                self._room.require(sum(body.seek(0, os.SEEK_END) for body in bodies))
        adds = bool(bodies) or any(record.id is None for record in records)
        saved = self._change(lambda: [self._write(record) for record in records], adds=adds)
        for record, written in zip(records, saved, strict=True):
            record.id, record.body_checksum = written
            record.has_body, record.unsaved_body = keeps_body(record), None

    def delete(self, *records: Record) -> None:
        ids = [(record.id,) for record in records]
        self._change(lambda: self._db.executemany("DELETE FROM records WHERE id = ?", ids))
        for record in records:
            record.id, record.has_body = None, False

    def delete_unsynced(self, record: Record) -> None:
        with state_errors(self.path):
            self._db.execute("PRAGMA synchronous = NORMAL")
            try:
                self.delete(record)
            finally:
                self._db.execute("PRAGMA synchronous = FULL")

    def after(self, record_id: int, most: int) -> list[Record]:
        query = "SELECT * FROM records WHERE id > ? ORDER BY id LIMIT ?"
        with state_errors(self.path):
            return [*map(self._record, self._db.execute(query, [record_id, most]).fetchall())]

    def totals(self) -> tuple[int, int]:
        query = "SELECT (SELECT count(*) FROM records), (SELECT total(length(body)) FROM bodies)"
        with state_errors(self.path):
            count, size = self._db.execute(query).fetchone()
        return count, int(size)

    def parked_by_sink(self) -> dict[str | None, int]:
        with state_errors(self.path):
            return dict(
                self._db.execute("SELECT sink, count(*) FROM records WHERE kind = 'parked' GROUP BY 1")
            )

    def get(self, record_id: int) -> Record | None:
        with state_errors(self.path):
            row = self._db.execute("SELECT * FROM records WHERE id = ?", [record_id]).fetchone()
            return self._record(row) if row else None

    def of_kind(self, *kinds: Kind) -> list[Record]:
        return [record for record in self._all() if record.kind in kinds]

    def still_at_source(self) -> list[Record]:
        return [record for record in self._all() if record.at_source]

    def count(self, kind: Kind) -> int:
        with state_errors(self.path):
            return int(self._db.execute("SELECT count(*) FROM records WHERE kind = ?", [kind]).fetchone()[0])

    def damage_of(self, record: Record) -> str | None:
        if record.damage or not record.has_body:
            return record.damage
        try:
            if record.body_checksum in (self._checksum_of_body(record), None):
                return None
        except DamagedError as error:
            return str(error)
        return self._changed("body", record.id)

    @contextmanager
    def body(self, record: Record) -> Iterator[BinaryIO]:
        with state_errors(self.path):
            if self._body_size(record.id) is None:
                raise self._missing_body(record)
            blob = self._db.blobopen("bodies", "body", record.id or 0, readonly=True)
        with blob:
            yield cast(BinaryIO, blob)

    def read(self, record: Record) -> bytes:
        if damage := self.damage_of(record):
            raise DamagedError(damage)
        with self.body(record) as body, state_errors(self.path):
            return body.read()

    def lack_of_room(self, size: int) -> str | None:
        return lack_of_room(self.path, size)

    def _all(self) -> Iterator[Record]:
        """Every record. Filtering in SQL would hide a row whose `kind` or `at_source` is damaged."""
        with state_errors(self.path):
            yield from map(self._record, self._db.execute("SELECT * FROM records ORDER BY id"))

    def _record(self, row: sqlite3.Row) -> Record:
        if record := from_row(row):
            return record
        return stand_in(row, self._changed("record", row["id"]), self._body_size(row["id"]))

    def _body_size(self, record_id: int | None) -> int | None:
        query = "SELECT length(body) FROM bodies WHERE id = ? AND typeof(body) IN ('blob', 'text')"
        row = self._db.execute(query, [record_id]).fetchone()
        return int(row[0]) if row else None

    def _checksum_of_body(self, record: Record) -> int:
        with self.body(record) as body, state_errors(self.path):
            return checksum_of(body)

    def _change(self, statements: Callable[[], T], *, adds: bool = False) -> T:
        """One transaction. Unless it `adds` a message, it may use the disk's reserve."""

        def commit() -> T:
            with state_errors(self.path), transaction(self._db):
                return statements()

        try:
            return commit() if adds else self._room.using_reserve(commit)
        finally:
            self._room.tidy(self._db)

    def _complete_rows(self, damaged: Sequence[Record]) -> None:
        """Puts damaged rows on the parked list, and gives migrated rows their checksums."""
        self._db.executemany(
            "UPDATE records SET kind = 'parked', checksum = coalesce(checksum, -1) WHERE id = ?",
            [(record.id,) for record in damaged],
        )
        for row in self._db.execute("SELECT * FROM records WHERE checksum IS NULL").fetchall():
            record = self._record(row)
            with suppress(DamagedError):
                record.body_checksum = self._checksum_of_body(record) if record.has_body else None
            self._write(record)

    def _write(self, record: Record) -> tuple[int, int | None]:
        """Returns the record's id, and its body's checksum."""
        if record.damage:
            return cast(int, record.id), None  # A new checksum would make the placeholders look genuine.
        body = record.unsaved_body if keeps_body(record) else None
        checksum = checksum_of(body) if body else record.body_checksum
        row = to_row(record, has_body=keeps_body(record), body_checksum=checksum)
        inserted = self._db.execute(SAVE, row).lastrowid
        record_id = record.id or cast(int, inserted)
        if not keeps_body(record):
            self._db.execute("DELETE FROM bodies WHERE id = ?", [record_id])
        elif body:
            self._db.execute(
                "REPLACE INTO bodies VALUES (?, zeroblob(?))", [record_id, body.seek(0, os.SEEK_END)]
            )
            body.seek(0)
            with self._db.blobopen("bodies", "body", record_id) as blob:
                shutil.copyfileobj(body, cast(BinaryIO, blob))
        return record_id, checksum


def _open_to_write(path: Path) -> sqlite3.Connection:
    db = open_database(path, MIGRATIONS, survives_power_cut=True)
    with state_errors(path), ExitStack() as on_failure:
        on_failure.callback(db.close)
        # With either of these at its default, deleting a body takes as much free space as the body.
        db.execute("PRAGMA secure_delete = FAST")
        if db.execute("PRAGMA auto_vacuum").fetchone()[0] == _VACUUM_AT_EACH_COMMIT:
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        on_failure.pop_all()
    return db
