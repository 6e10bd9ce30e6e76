"""Records that wait for their messages, where a message may return to any replica.

A waiting record has no owner, and every replica keeps a copy of it in memory. Whoever gets the message, or
sends the safety copy in its place, first takes the record in the database.
"""

import time
from collections.abc import Collection
from contextlib import suppress

from connectors.contract import Log, RawItem, Sharing
from connectors.runtime.cluster.membership import Membership
from connectors.runtime.cluster.records import SharedRecords, as_bytes, record_of
from connectors.runtime.errors import ExitError, not_done
from connectors.runtime.job import Job
from connectors.runtime.records import Records
from connectors.runtime.recovery import Returns, returns_for
from connectors.runtime.store import STORED_FIELDS, Kind, Record

_LOOK_EVERY = 1.0
_ACCEPTED = "the sink has accepted it"

# A broker may pass a message on before the replica that lost it has written its copy. The redelivery is then
# the only sign that the copy is not needed. Without an id, a redelivery accounts for just one look-alike.
_REDELIVERY = """
    FROM redeliveries d WHERE r.is_provisional AND d.fingerprint = r.fingerprint AND d.line = r.line
    AND d.at > r.created_at - make_interval(secs => $1)
    AND (d.identity = r.identity OR NOT d.had_record AND d.deliveries > coalesce(r.counted_deliveries, -1))
"""
_WAITING = f"""
    SELECT id, fields, EXISTS (SELECT {_REDELIVERY}) FROM records r
    WHERE at_source AND buffer = '' AND owner IS NULL AND ($2::bytea IS NULL OR fingerprint = $2) ORDER BY id
"""
_DISCARD = f"""
    WITH proof AS MATERIALIZED (
        SELECT found.id, found.identity = r.identity AS is_exact
        FROM records r, LATERAL (SELECT d.id, d.identity {_REDELIVERY} LIMIT 1 FOR UPDATE SKIP LOCKED) found
        WHERE r.id = $2 AND r.owner IS NULL
    ), used AS (DELETE FROM redeliveries WHERE id IN (SELECT id FROM proof WHERE NOT is_exact))
    DELETE FROM records WHERE id = $2 AND owner IS NULL AND EXISTS (SELECT FROM proof) RETURNING id
"""
_NOTE_REDELIVERY = """
    INSERT INTO redeliveries (fingerprint, identity, line, deliveries, had_record) VALUES ($1, $2, $3, $4, $5)
"""
_TAKE = "UPDATE records SET owner = $1 WHERE id = $2 AND coalesce(owner = $1, true) RETURNING id, fields"
_RELEASE = "UPDATE records SET owner = NULL WHERE id = ANY($2) AND owner = $1"


class RecordsOfReplica(Records):
    store: SharedRecords

    def __init__(
        self, store: SharedRecords, member: Membership, log: Log, sink: str | None, others: Collection[str]
    ) -> None:
        super().__init__(store, log, sink, others)
        self.member, self.log = member, log


class SharedReturns(Returns):
    """During a database outage no record can be claimed. That can cause a repeat, but no loss."""

    def __init__(self, records: RecordsOfReplica) -> None:
        self._store = records.store
        self._member = records.member
        self._db = records.member.db
        self._log = records.log
        self._waiting_since: dict[Record, float] = {}
        self._to_release: set[int] = set()
        self._with_records: set[RawItem] = set()
        self._looked_at = time.monotonic()
        super().__init__(records)

    @property
    def has_overdue_copies(self) -> bool:
        return any(map(self._is_overdue, self.copies))

    def expect(self, record: Record) -> None:
        super().expect(record)
        self._waiting_since[record] = time.monotonic()
        self._release(record)

    def stop_expecting(self, record: Record) -> bool:
        self._waiting_since.pop(record, None)
        return super().stop_expecting(record)

    def expect_accepted(self, record: Record) -> None:
        record.reason = _ACCEPTED
        super().expect_accepted(record)

    def was_accepted(self, record: Record, raw: RawItem) -> bool:
        """Another replica's acceptance counts only for a message with an id, which has no look-alikes."""
        is_noted = record.kind is Kind.NOTE and record.reason == _ACCEPTED
        if is_noted:
            record.reason = ""
        is_same = raw.perishable and record.identity == raw.identity
        return super().was_accepted(record, raw) or (is_noted and is_same)

    def find(self, raw: RawItem) -> Record | None:
        with suppress(ExitError):
            if raw.returned:
                self._look(raw.fingerprint)
            while record := super().find(raw):
                kind = record.kind
                if self._take(record) and record.kind is kind:
                    return record
        return None

    def claim(self, raw: RawItem) -> Record | None:
        if (record := super().claim(raw)) and raw.returned:
            self._with_records.add(raw)
        return record

    def take(self, record: Record, *, as_orphan: bool = False) -> bool:
        if as_orphan and not self._is_overdue(record):
            return False
        with suppress(ExitError):
            self._look(record.fingerprint)
            return record in self.copies and self._take(record) and record.kind is Kind.COPY
        return False

    def take_parked(self, record_id: int) -> Record | None:
        if (record := super().take_parked(record_id)) and not self._take(record):
            raise not_done(f"Another replica is delivering or settling {record_id} just now. Try again.")
        return record if record and record.kind is Kind.PARKED else None

    def job_ended(self, job: Job) -> None:
        if not job.record.at_source:
            self._release(job.record)
        if (raw := job.raw) and raw.returned:
            had_record = raw in self._with_records
            self._with_records.discard(raw)
            if job.safe and self._member.sharing is Sharing.BY_SOURCE:
                names = map(as_bytes, (raw.fingerprint, raw.identity, raw.line))
                with suppress(ExitError):
                    self._db.rows(_NOTE_REDELIVERY, *names, raw.deliveries or 0, had_record)

    def source_moved_on(self, line: str | None) -> None:
        """A message that has not returned to this replica may have gone to another, so wait a lease."""
        recent = {record: None for record in self._due_back if not self._is_overdue(record)}
        for record in recent:
            del self._due_back[record]
        super().source_moved_on(line)
        self._due_back |= recent

    def expire(self) -> None:
        is_worth_a_look = self._member.view.has_awaited or self._waiting_since or self._to_release
        if is_worth_a_look and time.monotonic() - self._looked_at >= _LOOK_EVERY:
            self._looked_at = time.monotonic()
            self._release(*self._waiting_since)
            with suppress(ExitError):
                self._look()
        super().expire()

    def _conclude(self, records: list[Record]) -> None:
        with suppress(ExitError):
            super()._conclude([record for record in records if self._take(record)])

    def _is_overdue(self, record: Record) -> bool:
        member = self._member
        may_go_elsewhere = member.has_company and member.sharing is not Sharing.ONE_AT_A_TIME
        return not may_go_elsewhere or time.monotonic() - self._waiting_since.get(record, 0) > member.lease

    def _look(self, fingerprint: str | None = None) -> None:
        """Brings the records in memory, or those with this fingerprint, into line with the database."""
        lease, wanted = self._member.lease, None if fingerprint is None else as_bytes(fingerprint)
        here = self._waiting_since if fingerprint is None else self._by_fingerprint.get(fingerprint, [])
        known = {record.id: record for record in here}
        for record_id, fields, is_redelivered in self._db.rows(_WAITING, lease, wanted):
            stored = record_of(record_id, fields)
            if not self._records.owns(stored):
                continue
            if is_redelivered and self._db.rows(_DISCARD, lease, record_id):
                self._log.info("settled_elsewhere", correlation=stored.correlation)
            elif record := known.pop(record_id, None):
                if record.kind is not stored.kind:
                    self._refresh(record, stored)
            elif record_id not in self._store.owned and not self._records.is_deleting(record_id):
                self.expect(stored)
        for record in known.values():
            if record.id not in self._store.owned and self._records.is_written(record):
                self.stop_expecting(record)

    def _take(self, record: Record) -> bool:
        """False, and the record is forgotten, if another replica has it or has ended it."""
        if record.id is None or record.id in self._store.owned:
            self._to_release.discard(record.id or 0)
            return True
        self._to_release.add(record.id)  # If the reply is lost, the update may have been committed.
        rows = self._db.rows(_TAKE, self._member.id, record.id)
        self._to_release.discard(record.id)
        if not rows:
            self.stop_expecting(record)
            return False
        self._refresh(record, record_of(*rows[0]))
        self._store.owned.add(record.id)
        return True

    def _refresh(self, record: Record, stored: Record) -> None:
        """Another replica may have had the record meanwhile. A change that is yet to be written is newer."""
        if self._records.is_written(record):
            is_misfiled = record.kind is not stored.kind and self.stop_expecting(record)
            for name in STORED_FIELDS:
                setattr(record, name, getattr(stored, name))
            if is_misfiled:
                self.expect(record)

    def _release(self, *records: Record) -> None:
        owned = self._store.owned
        ids = {record.id for record in records if record.id in owned and self._records.is_written(record)}
        self._to_release |= {id for id in ids if id}
        owned -= self._to_release
        if self._to_release:
            with suppress(ExitError):
                self._db.rows(_RELEASE, self._member.id, [*self._to_release])
                self._to_release.clear()


returns_for.register(RecordsOfReplica, SharedReturns)
