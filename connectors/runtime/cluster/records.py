"""Records and their bodies, in the shared database: the parked list, or one sink's buffer."""

import io
import json
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

from connectors.runtime.cluster.database import Connection, Database, fetch
from connectors.runtime.cluster.membership import Membership
from connectors.runtime.errors import DamagedError, ExitCode, ExitError
from connectors.runtime.store import STORED_FIELDS, Kind, Record, RecordStore, keeps_body

LARGEST_BODY = 256 * 1024 * 1024
_BYTES_IN_A_SECOND = 512 * 1024
"""A statement's deadline grows with the size of its bodies, at this rate."""

_COLUMNS = """
    kind, sink, at_source, is_provisional, fingerprint, identity, correlation, line, counted_deliveries,
    fields
"""
_VALUES = "$5, $6, $7, $8, $9, $10, $11, $12, $13, $14"
_INSERT = f"""
    INSERT INTO records (id, owner, body, buffer, {_COLUMNS})
    VALUES ($1, CASE WHEN $7::boolean AND $4::text = '' THEN $2::text END, $3, $4, {_VALUES})
"""
_UPDATE = f"""
    UPDATE records SET ({_COLUMNS}) = ({_VALUES}), owner = CASE WHEN $7::boolean THEN owner END,
        body = CASE WHEN $15 THEN coalesce($3, body) END
    WHERE id = $1 AND buffer = $4 AND coalesce(owner = $2, true) RETURNING id
"""


class _Change(NamedTuple):
    id: int
    is_new: bool
    fields: dict[str, Any]


class SharedRecords(RecordStore):
    """The replica that has a record's message owns the record, and no other can change it."""

    def __init__(self, db: Database, member: Membership | None, buffer: str = "") -> None:
        self.place = f"the shared schema {db.schema}"
        self.owned: set[int] = set()
        self._db = db
        self._member = member
        self._owner = member.id if member else None
        self._buffer = buffer
        self._reserved: dict[Record, int] = {}
        """The ids of new records whose insert failed. It may have been committed, so retries reuse it."""

    def close(self) -> None:
        """The connection belongs to the caller, and stays open."""

    def verify(self) -> list[str]:
        return []

    def save(self, *records: Record) -> None:
        sizes = [record.unsaved_body.seek(0, os.SEEK_END) for record in records if record.unsaved_body]
        if why := self.lack_of_room(max(sizes, default=0)):
            raise ExitError(ExitCode.TRY_LATER, why)
        self._keep_alive()
        deadline = self._deadline(sum(sizes))
        saved = self._db.run(lambda db: self._write_all(db, records, deadline), deadline, self._keep_alive)
        for record, change in zip(records, saved, strict=True):
            self._reserved.pop(record, None)
            record.id, record.unsaved_body = change.id, None
            record.has_body, record.body_checksum = change.fields["has_body"], change.fields["body_checksum"]
            if not record.at_source:
                self.owned.discard(change.id)
            elif change.is_new and not self._buffer:
                self.owned.add(change.id)

    def delete(self, *records: Record) -> None:
        ids = [record.id for record in records]
        self._db.rows(
            "DELETE FROM records WHERE id = ANY($1) AND coalesce(owner = $2, true)", ids, self._owner
        )
        for record in records:
            self.owned.discard(record.id or 0)
            record.id, record.has_body = None, False

    def get(self, record_id: int) -> Record | None:
        return next(iter(self._where("id = $2", record_id)), None)

    def after(self, record_id: int, most: int) -> list[Record]:
        return self._where("id > $2", record_id, most=most)

    def of_kind(self, *kinds: Kind) -> list[Record]:
        return self._where("kind = ANY($2)", [*map(str, kinds)])

    def still_at_source(self) -> list[Record]:
        return self._where("at_source AND owner IS NULL")

    def count(self, kind: Kind) -> int:
        return sum(count for each, _, count in self._tally() if each == kind)

    def parked_by_sink(self) -> dict[str | None, int]:
        return {sink: count for kind, sink, count in self._tally() if kind == Kind.PARKED}

    def totals(self) -> tuple[int, int]:
        query = "SELECT count(*), coalesce(sum(length(body)), 0) FROM records WHERE buffer = $1"
        count, size = self._db.rows(query, self._buffer)[0]
        return count, size

    @contextmanager
    def body(self, record: Record) -> Iterator[BinaryIO]:
        yield io.BytesIO(self._body(record))

    def read(self, record: Record) -> bytes:
        body = self._body(record)
        if record.body_checksum not in (None, zlib.crc32(body)):
            raise DamagedError(self._changed("body", record.id))
        return body

    def damage_of(self, record: Record) -> str | None:
        try:
            if record.has_body:
                self.read(record)
        except DamagedError as error:
            return str(error)
        return None

    def lack_of_room(self, size: int) -> str | None:
        if size <= LARGEST_BODY:
            return None
        return f"The shared database takes no body over 256 MiB, and this has {size:,} bytes. Remove it."

    def _keep_alive(self) -> bool:
        return not self._member or self._member.keep_alive()

    def _write_all(self, connection: Connection, records: Sequence[Record], deadline: float) -> list[_Change]:
        with connection.transaction():
            if deadline > self._db.deadline + 1:
                # PostgreSQL counts the session as idle while it receives a large body.
                connection.execute(f"SET LOCAL idle_in_transaction_session_timeout = '{deadline:.0f}s'")
            return [self._write(connection, record) for record in records]

    def _write(self, connection: Connection, record: Record) -> _Change:
        body = None
        if record.unsaved_body and keeps_body(record):
            record.unsaved_body.seek(0)
            body = record.unsaved_body.read()
        fields = _fields_of(record, body)
        values = self._owner, body, self._buffer, *_searchable(record), json.dumps(fields)
        if known := record.id or self._reserved.get(record):
            is_there = fetch(connection, _UPDATE, known, *values, fields["has_body"])
            # If another replica has taken the record, leave it, unless we have a body that must be saved.
            if is_there or (record.id and body is None):
                return _Change(known, record.id is None, fields)
        self._reserved[record] = new = _next_id(connection)
        fetch(connection, _INSERT, new, *values)
        return _Change(new, True, fields)

    def _where(self, condition: str, *values: object, most: int | None = None) -> list[Record]:
        query = f"SELECT id, fields FROM records WHERE buffer = $1 AND {condition} ORDER BY id"
        rows = self._db.rows(f"{query} LIMIT {most or 'ALL'}", self._buffer, *values)
        return [record_of(*row) for row in rows]

    def _tally(self) -> list[tuple[str, str | None, int]]:
        """A daemon's status must not wait for the database, so it shows what the last renewal found."""
        if self._member:
            return self._member.view.records
        return self._db.rows("SELECT kind, sink, count(*) FROM records WHERE buffer = '' GROUP BY kind, sink")

    def _body(self, record: Record) -> bytes:
        query, deadline = "SELECT body FROM records WHERE id = $1", self._deadline(record.size)
        rows = self._db.run(lambda db: fetch(db, query, record.id), deadline, self._keep_alive)
        if not rows or rows[0][0] is None:
            raise self._missing_body(record)
        return bytes(rows[0][0])

    def _deadline(self, size: int) -> float:
        return self._db.deadline + size / _BYTES_IN_A_SECOND


def insert(connection: Connection, record: Record, body: bytes | None, buffer: str) -> None:
    """Inserts the record under a new id, and with no owner."""
    fields = json.dumps(_fields_of(record, body))
    fetch(connection, _INSERT, _next_id(connection), None, body, buffer, *_searchable(record), fields)


def record_of(record_id: int, fields: str) -> Record:
    """A later release may have written fields that this one lacks."""
    record = Record(**{name: value for name, value in json.loads(fields).items() if name in STORED_FIELDS})
    record.id, record.kind = record_id, Kind(record.kind)
    return record


def as_bytes(text: str | None) -> bytes:
    """A name need not be UTF-8, and PostgreSQL's text must."""
    return (text or "").encode("utf-8", "surrogateescape")


def _next_id(connection: Connection) -> int:
    return int(fetch(connection, "SELECT nextval('records_id_seq')")[0][0])


def _fields_of(record: Record, new_body: bytes | None) -> dict[str, Any]:
    fields = {name: getattr(record, name) for name in STORED_FIELDS if name != "id"}
    fields["has_body"] = keeps_body(record)
    return fields if new_body is None else fields | {"body_checksum": zlib.crc32(new_body)}


def _searchable(record: Record) -> tuple[object, ...]:
    is_provisional = record.kind in (Kind.NOTE, Kind.COPY) or record.presumed_gone
    return (
        str(record.kind),
        record.sink,
        record.at_source,
        is_provisional,
        as_bytes(record.fingerprint),
        as_bytes(record.identity),
        record.correlation,
        as_bytes(record.line),
        record.deliveries if record.endangered else None,
    )
