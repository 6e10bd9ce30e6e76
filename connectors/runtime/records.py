"""Writes records to the store, and keeps in memory what the disk refuses."""

from collections.abc import Callable, Collection

from connectors.contract import Log, Message, is_milestone
from connectors.runtime.errors import ExitError
from connectors.runtime.store import ALL_SINKS, Kind, Record, RecordStore


class Records:
    """A failed write loses nothing: the record stays in memory, body and all, and is tried again."""

    def __init__(
        self, store: RecordStore, log: Log, sink: str | None = None, others: Collection[str] = ()
    ) -> None:
        """Pumps can share a store. `sink` marks this pump's records, and `others` the other pumps'."""
        self.store = store
        self._sink = sink
        self._others = others
        self.trouble: str | None = None
        """Why the last write failed, with the remedy."""
        self._log = log
        self._failures = 0
        self._unsaved: dict[Record, None] = {}
        self._undeleted: dict[Record, None] = {}

    def save(self, *records: Record) -> bool:
        """True once these records are on disk. Also retries every earlier write that failed."""
        for record in records:
            record.sink = record.sink or self._sink
            self._unsaved[record] = None
            self._undeleted.pop(record, None)
        self._write_pending()
        return not any(record in self._unsaved for record in records)

    def owns(self, record: Record) -> bool:
        """Whether the record is this pump's. One that names no known sink belongs to the source's pump."""
        if self._sink in (None, ALL_SINKS):
            return record.sink not in self._others
        return record.sink == self._sink

    def still_at_source(self) -> list[Record]:
        return [*filter(self.owns, self.store.still_at_source())]

    def retry_writes(self) -> None:
        self._write_pending()

    @property
    def all_saved(self) -> bool:
        return not self._unsaved

    def is_written(self, record: Record) -> bool:
        """Whether the record's latest change, or its deletion, has reached the disk."""
        return not (record in self._unsaved or record in self._undeleted)

    def is_deleting(self, record_id: int) -> bool:
        return any(record.id == record_id for record in self._undeleted)

    def abandon_write(self, record: Record) -> None:
        self._unsaved.pop(record, None)

    def message(self, record: Record) -> Message:
        """The message in a record, from the store, or from memory if it could not be written yet."""
        if body := record.unsaved_body:
            body.seek(0)
            return record.message(body.read())
        return record.message(self.store.read(record))

    def forget(self, *records: Record) -> None:
        """Deletes records. If that never reaches the disk, a copy stays behind and costs at most a repeat."""
        for record in records:
            self._unsaved.pop(record, None)
            record.kind, record.unsaved_body = Kind.NOTE, None
            if record.id is not None:
                self._undeleted[record] = None
        if self._undeleted:
            self._write_pending()

    def _write_pending(self) -> None:
        self.trouble = None
        self._write(self.store.delete, self._undeleted)
        if not self._write(self.store.save, self._unsaved) and len(self._unsaved) > 1:
            # A body that does not fit must not keep smaller ones off the disk.
            for record in sorted(self._unsaved, key=lambda record: bool(record.unsaved_body) * record.size):
                if not self._write(self.store.save, {record: None}):
                    break
                del self._unsaved[record]
        if not (self._unsaved or self._undeleted):
            self.trouble, self._failures = None, 0
            return
        self._failures += 1
        if is_milestone(self._failures):
            self._log.warning("state_unwritable", detail=self.trouble)

    def _write(self, write: Callable[..., None], pending: dict[Record, None]) -> bool:
        try:
            if pending:
                write(*pending)
        except ExitError as error:
            self.trouble = str(error)
            return False
        pending.clear()
        return True
