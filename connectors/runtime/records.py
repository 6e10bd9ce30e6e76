"""Writes records to the store, and keeps in memory what the disk refuses."""

from collections.abc import Callable

from connectors.contract import Log, Message, is_milestone
from connectors.runtime.errors import ExitError
from connectors.runtime.store import Kind, Record, Store


class Records:
    """A failed write loses nothing: the record stays in memory, body and all, and is tried again."""

    def __init__(self, store: Store, log: Log) -> None:
        self.store = store
        self.trouble: str | None = None
        """Why the last write failed, with the remedy."""
        self._log = log
        self._failures = 0
        self._unsaved: dict[Record, None] = {}

    def save(self, *records: Record) -> bool:
        """Writes these, and whatever could not be written before. True once all is on disk."""
        self._unsaved.update(dict.fromkeys(records))
        if self._unsaved and self._write(lambda: self.store.save(*self._unsaved)):
            self._unsaved.clear()
        return not self._unsaved

    def retry_writes(self) -> None:
        if self.save():
            self.trouble = None

    def abandon_write(self, record: Record) -> None:
        self._unsaved.pop(record, None)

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
