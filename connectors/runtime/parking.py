"""Puts a message on the parked list."""

from connectors.runtime.events import Events
from connectors.runtime.records import Records
from connectors.runtime.store import Kind, Record


class Parking:
    def __init__(self, records: Records, events: Events) -> None:
        self._records = records
        self._events = events

    def park(self, record: Record, reason: str) -> bool:
        """Saves the record as parked. If the disk refuses, returns False and leaves the record unchanged."""
        if record.kind is Kind.PARKED:
            return not record.unsaved_body or self._records.save(record)
        before = record.kind, record.reason
        record.kind, record.reason = Kind.PARKED, reason
        if not self._records.save(record):
            record.kind, record.reason = before
            return False
        self._events.about(record, "parked", status=record.status, detail=f"{reason}; its id is {record.id}")
        return True
