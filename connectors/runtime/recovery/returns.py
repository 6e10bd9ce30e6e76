"""Records whose messages are back with their source, and how each is recognised when it returns."""

import time

from connectors.contract import RawItem
from connectors.runtime.records import Records
from connectors.runtime.store import Kind, Record

RETURN_DEADLINE = 3600.0
"""After this long, a matching fingerprint is treated as a new message. Safety copies wait without end."""


class Returns:
    def __init__(self, records: Records) -> None:
        self.copies: dict[Record, None] = {}
        """The safety copies among them, in the order in which their messages went back."""
        self._records = records
        self._by_fingerprint: dict[str, list[Record]] = {}
        self._waiting_since: dict[Record, float] = {}
        self._accepted: set[Record] = set()
        """The sink has these, and their source should be about to offer them again."""
        for record in records.store.still_at_source():
            self.expect(record)

    def expect(self, record: Record) -> None:
        self._by_fingerprint.setdefault(record.fingerprint, []).append(record)
        if record.kind is Kind.COPY:
            self.copies[record] = None
        else:
            self._waiting_since[record] = time.monotonic()

    def expect_accepted(self, record: Record) -> None:
        """The sink accepted it after its lease had ended: drop the copy, and keep a note for its return."""
        record.kind, record.unsaved_body, record.refusals = Kind.NOTE, None, 0
        record.outcome, record.status, record.reply = None, None, ""
        self._records.save(record)
        self.expect(record)
        self._accepted.add(record)

    def stop_expecting(self, record: Record) -> bool:
        """False if it was not expected."""
        alike = self._by_fingerprint.get(record.fingerprint, [])
        if record not in alike:
            return False
        alike.remove(record)
        if not alike:
            del self._by_fingerprint[record.fingerprint]
        self.copies.pop(record, None)
        self._waiting_since.pop(record, None)
        return True

    def claim(self, raw: RawItem) -> Record | None:
        """The record of an item that was here before. Of two identical messages, each claims its own."""
        if not self._by_fingerprint or raw.returned is False:
            return None
        if not (alike := self._by_fingerprint.get(raw.fingerprint)):
            return None
        record = min(alike, key=lambda record: record.kind is Kind.PARKED)
        self.stop_expecting(record)
        if record.presumed_gone:
            record.presumed_gone = False
            record.kind, record.reason = Kind.COPY if raw.perishable else Kind.NOTE, ""
            self._records.save(record)
        return record

    def was_accepted(self, record: Record, raw: RawItem) -> bool:
        """Whether the sink surely has the item that has claimed this record."""
        if record not in self._accepted:
            return False
        self._accepted.remove(record)
        return raw.is_same_as_accepted(record.deliveries)

    def source_moved_on(self) -> None:
        """The source has offered again all that it will, so a later match may be another message."""
        self._accepted.clear()

    def take_parked(self, record_id: int) -> Record | None:
        """A parked record, which no returning message can claim from now on."""
        record = self._records.store.get(record_id)
        if not record or record.kind is not Kind.PARKED:
            return None
        for twin in list(self._by_fingerprint.get(record.fingerprint, [])):
            if twin.id == record_id:
                self.stop_expecting(twin)
                self._records.abandon_write(twin)
        return record

    def expire(self) -> None:
        deadline = time.monotonic() - RETURN_DEADLINE
        if self._waiting_since and next(iter(self._waiting_since.values())) < deadline:
            expired = [record for record, since in self._waiting_since.items() if since < deadline]
            for record in expired:
                self.stop_expecting(record)
                self._accepted.discard(record)
                record.at_source = False
            self._records.forget(*(record for record in expired if record.kind is Kind.NOTE))
            self._records.save(*(record for record in expired if record.kind is Kind.PARKED))
