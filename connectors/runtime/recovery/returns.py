"""Records whose messages are back with their source, and how each is recognised when it returns."""

import time
from functools import singledispatch

from connectors.contract import RawItem
from connectors.runtime.job import Job
from connectors.runtime.records import Records
from connectors.runtime.store import Kind, Record

RETURN_DEADLINE = 3600.0
"""Seconds after the source has moved on, from which a match is a new message. Safety copies never expire."""

_CLAIM_ORDER = {Kind.COPY: 0, Kind.NOTE: 0, Kind.PARKED: 1, Kind.REMOVED: 2}
"""Among records with the same fingerprint, a returning message claims an undelivered one first."""


class Returns:
    def __init__(self, records: Records) -> None:
        self.copies: dict[Record, None] = {}
        """The expected records that are safety copies, in the order in which their messages went back."""
        self._records = records
        self._by_fingerprint: dict[str, list[Record]] = {}
        self._due_back: dict[Record, None] = {}
        """The other expected records, until their source moves on. Only then does `RETURN_DEADLINE` start to
        run.
        """
        self._overdue_since: dict[Record, float] = {}
        self._accepted: set[Record] = set()
        """Accepted by the sink after their lease had ended, so the source should soon offer them again."""
        self._removed: set[Record] = set()
        self._settling: dict[int | None, Record] = {}
        """Parked or removed records whose acknowledgement the source has yet to confirm, by id."""
        for record in records.still_at_source():
            self.expect(record)

    def expect(self, record: Record) -> None:
        self.stop_expecting(record)
        self._by_fingerprint.setdefault(record.fingerprint, []).append(record)
        if record.kind is Kind.REMOVED:
            self._removed.add(record)
        if record.kind is Kind.COPY:
            self.copies[record] = None
        else:
            self._due_back[record] = None

    def expect_accepted(self, record: Record) -> None:
        """For a message accepted after its lease ended: drops the copy, and keeps a note for its return."""
        record.kind, record.unsaved_body, record.refusals = Kind.NOTE, None, 0
        record.outcome, record.status, record.reply = None, None, ""
        self._records.save(record)
        self.expect(record)
        self._accepted.add(record)

    def remove(self, record: Record) -> None:
        """Removes a parked message. If its source still has it, a record stays to settle it unsent."""
        if not record.at_source:
            self._records.forget(record)
            return
        record.kind, record.unsaved_body, record.since = Kind.REMOVED, None, None
        self._records.save(record)
        if record.id not in self._settling:
            self.expect(record)

    def await_confirmation(self, record: Record, raw: RawItem) -> None:
        """Keeps the record until settling is confirmed, so a lost ack cannot undo a park or a drop."""

        def on_answer(confirmed: bool) -> None:
            del self._settling[record_id]
            self._conclude([record]) if confirmed else self.expect(record)

        self._settling[record_id := record.id] = record
        raw.confirm_settling(on_answer)

    def stop_expecting(self, record: Record) -> bool:
        """Stops waiting for the record's message. False if it was not expected."""
        alike = self._by_fingerprint.get(record.fingerprint, [])
        if record not in alike:
            return False
        alike.remove(record)
        if not alike:
            del self._by_fingerprint[record.fingerprint]
        self.copies.pop(record, None)
        self._removed.discard(record)
        self._due_back.pop(record, None)
        self._overdue_since.pop(record, None)
        return True

    def find(self, raw: RawItem) -> Record | None:
        """The record of an item that was picked up before, if there is one."""
        if not self._by_fingerprint or raw.returned is False:
            return None
        fingerprints = filter(None, (raw.fingerprint, raw.former_fingerprint))
        alike = (record for known in fingerprints for record in self._by_fingerprint.get(known, []))
        possible = (record for record in alike if _may_be(record, raw))
        return min(
            possible, key=lambda record: (_CLAIM_ORDER[record.kind], record.deliveries or 0), default=None
        )

    def claim(self, raw: RawItem) -> Record | None:
        """Finds an item's record and stops expecting it, so two identical messages each get their own."""
        if not (record := self.find(raw)):
            self._revoke_removals_like(raw)
            return None
        self.stop_expecting(record)
        if record.presumed_gone and record.kind is not Kind.REMOVED:
            record.presumed_gone = False
            record.kind, record.reason = Kind.COPY if raw.perishable else Kind.NOTE, ""
            self._records.save(record)
        return record

    def take(self, record: Record, *, as_orphan: bool = False) -> bool:
        """Call before sending or parking a waiting copy. False if another replica now has its message."""
        return True

    def job_ended(self, job: Job) -> None:
        """A hook for replicas, which must tell each other when a job ends."""

    def is_accepted(self, record: Record) -> bool:
        return record in self._accepted

    def was_accepted(self, record: Record, raw: RawItem) -> bool:
        """Whether the sink has certainly accepted this item, which has just claimed `record`."""
        if record not in self._accepted:
            return False
        self._accepted.remove(record)
        return raw.is_same_as_accepted(record.deliveries)

    def source_moved_on(self, line: str | None) -> None:
        """The source has redelivered all that it will from `line` (None: all), so start the deadlines."""
        if not (self._accepted or self._due_back):
            return
        self._accepted = {record for record in self._accepted if line not in (None, record.line)}
        for record in [record for record in self._due_back if line in (None, record.line)]:
            del self._due_back[record]
            waited = 0.0
            if record.kind is Kind.REMOVED:
                # Save the start of the wait, or restarts would keep resetting the deadline.
                record.since = record.since or time.time()
                waited = time.time() - record.since
                self._records.save(record)
            self._overdue_since[record] = time.monotonic() - waited

    def take_parked(self, record_id: int) -> Record | None:
        """Fetches a parked record, and keeps any returning message from claiming it from now on."""
        record = self._settling.get(record_id) or self._records.store.get(record_id)
        if not record or record.kind is not Kind.PARKED:
            return None
        for twin in list(self._by_fingerprint.get(record.fingerprint, [])):
            if twin.id == record_id:
                self.stop_expecting(twin)
                self._records.abandon_write(twin)
        return record

    def expire(self) -> None:
        deadline = time.monotonic() - RETURN_DEADLINE
        if expired := [record for record, since in self._overdue_since.items() if since < deadline]:
            self._conclude(expired)

    def _revoke_removals_like(self, raw: RawItem) -> None:
        """Forgets removals that match a new message, or its redelivery could be settled unsent in their
        place.
        """
        alike = [record for record in self._removed if record.fingerprint == raw.fingerprint]
        if doubtful := [record for record in alike if not (record.serial and raw.serial)]:
            self._conclude(doubtful)

    def _conclude(self, records: list[Record]) -> None:
        """Ends the wait for messages that their source no longer has. Only parked records are kept."""
        for record in records:
            self.stop_expecting(record)
            self._accepted.discard(record)
            record.at_source = False
        self._records.forget(*(record for record in records if record.kind is not Kind.PARKED))
        self._records.save(*(record for record in records if record.kind is Kind.PARKED))


@singledispatch
def returns_for(records: Records) -> Returns:
    """Picks the `Returns` for this type of records. The cluster registers its own for shared records."""
    return Returns(records)


def _may_be(record: Record, raw: RawItem) -> bool:
    """Whether `raw` may be the record's message. Stricter where a wrong match would settle it unsent."""
    if record.line and raw.line and record.line != raw.line:
        return False
    if record.only_needs_settling and record.serial and raw.serial and record.serial != raw.serial:
        return False
    if record.kind is not Kind.REMOVED:
        return True
    if record.presumed_gone and not raw.returned:
        return False  # Not a redelivery: somebody has moved it back from another queue, say.
    if record.since is not None and not (record.serial and raw.serial):
        return False  # Its source has moved on, so this may be the same content published anew.
    return raw.is_same_as_removed(record.deliveries)
