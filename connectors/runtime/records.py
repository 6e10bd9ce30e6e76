"""What the pump remembers of messages that are not in its care, and how it knows them when they return."""

import time
from collections.abc import Callable

from connectors.contract import Log, Message, RawItem, is_milestone
from connectors.runtime.errors import ExitError
from connectors.runtime.store import Kind, Record, Store

PATIENCE = 3600.0
"""How long a note or a parked record waits for its message. Later, a look-alike is the likelier caller."""


class Records:
    """A failed write loses nothing: the record stays in memory, body and all, and is tried again."""

    def __init__(self, store: Store, log: Log) -> None:
        self.store = store
        self.trouble: str | None = None
        """Why the last write failed, with the remedy."""
        self.copies: dict[Record, None] = {}
        """Safety copies whose messages are with their source, in the order they went."""
        self.accepted: set[Record] = set()
        """Notes on messages that the sink has, and that their source should be about to offer again."""
        self._log = log
        self._failures = 0
        self._away: dict[str, list[Record]] = {}
        self._waiting_since: dict[Record, float] = {}
        self._unsaved: dict[Record, None] = {}
        for record in store.still_at_source():
            self.release(record)

    def release(self, record: Record) -> None:
        """The message is back with its source, and may be offered again."""
        self._away.setdefault(record.fingerprint, []).append(record)
        if record.kind is Kind.COPY:
            self.copies[record] = None
        else:
            self._waiting_since[record] = time.monotonic()

    def claim(self, raw: RawItem) -> Record | None:
        """The record of an item that was here before. Of two identical messages, each claims its own."""
        if not self._away or raw.returned is False or not (alike := self._away.get(raw.fingerprint)):
            return None
        record = min(alike, key=lambda record: record.kind is Kind.PARKED)
        self.withdraw(record)
        return record

    def withdraw(self, record: Record) -> bool:
        """Stops waiting for its message. False if nobody was."""
        alike = self._away.get(record.fingerprint, [])
        if record not in alike:
            return False
        alike.remove(record)
        if not alike:
            del self._away[record.fingerprint]
        self.copies.pop(record, None)
        self._waiting_since.pop(record, None)
        return True

    def take(self, record_id: int) -> Record | None:
        """A parked record, which no returning message can claim from now on."""
        record = self.store.get(record_id)
        if not record or record.kind is not Kind.PARKED:
            return None
        for twin in list(self._away.get(record.fingerprint, [])):
            if twin.id == record_id:
                self.withdraw(twin)
                self._unsaved.pop(twin, None)
        return record

    def save(self, *records: Record) -> bool:
        """Writes these, and whatever could not be written before. True once all is on disk."""
        self._unsaved.update(dict.fromkeys(records))
        if self._unsaved and self._write(lambda: self.store.save(*self._unsaved)):
            self._unsaved.clear()
        return not self._unsaved

    def park(self, record: Record, reason: str) -> bool:
        before = record.kind, record.reason
        record.kind, record.reason = Kind.PARKED, reason
        if self.save(record):
            return True
        record.kind, record.reason = before
        return False

    def await_repeat(self, record: Record) -> None:
        """The message was accepted, but its source may offer it again: keep the note and drop the copy."""
        record.kind, record.unsaved_body, record.refusals = Kind.NOTE, None, 0
        record.outcome, record.status, record.reply = None, None, ""
        self.save(record)
        self.release(record)
        self.accepted.add(record)

    def message(self, record: Record) -> Message:
        """The message in a copy, also while the disk refuses to take it."""
        if body := record.unsaved_body:
            body.seek(0)
            return record.message(body.read())
        return record.message(self.store.read(record))

    def forget(self, *records: Record) -> None:
        """If the disk refuses, a copy stays behind, which costs at most a repeat."""
        for record in records:
            self._unsaved.pop(record, None)
            record.kind, record.unsaved_body = Kind.NOTE, None
        if stored := [record for record in records if record.id is not None]:
            self._write(lambda: self.store.delete(*stored))

    def tidy(self) -> None:
        if self.save():
            self.trouble = None
        deadline = time.monotonic() - PATIENCE
        if self._waiting_since and next(iter(self._waiting_since.values())) < deadline:
            expired = [record for record, released in self._waiting_since.items() if released < deadline]
            for record in expired:
                self.withdraw(record)
                self.accepted.discard(record)
                record.at_source = False
            self.forget(*(record for record in expired if record.kind is Kind.NOTE))
            self.save(*(record for record in expired if record.kind is Kind.PARKED))

    def _write(self, write: Callable[[], None]) -> bool:
        try:
            write()
        except ExitError as error:
            self.trouble = str(error)
            self._failures += 1
            if is_milestone(self._failures):
                self._log.warning("state_unwritable", detail=self.trouble)
            return False
        self.trouble, self._failures = None, 0
        return True
