"""One named event writes the log line, the journal entry and the count."""

from collections import Counter

from structlog.typing import FilteringBoundLogger

from connectors.runtime.store import Record
from gateway_client import Journal, wire_identity

_WARNINGS = frozenset(
    {"denied", "refused", "unavailable", "too_large", "failed", "settle_failed", "parked", "dropped"}
)


class Events:
    def __init__(self, log: FilteringBoundLogger, journal: Journal | None, flow: str | None) -> None:
        self.log = log
        self.counts: Counter[str] = Counter()
        self._journal = journal
        self._flow = {"flow": flow} if flow else {}

    def about(
        self,
        record: Record,
        event: str,
        *,
        status: int | None = None,
        attempt: int | None = None,
        detail: str | None = None,
        quietly: bool = False,
    ) -> None:
        """Something happened to a message. With `quietly` it is only counted."""
        if quietly:
            self.counts[event] += 1
            return
        identity = wire_identity(record.identity)
        if event == "picked_up" and identity != record.identity and "%" not in identity:
            detail = record.identity  # It was hashed, which says nothing to a reader.
        fields = {"correlation": record.correlation, "identity": identity, "size": record.size}
        if status:
            fields["status"] = status
        if attempt:
            fields["attempt"] = attempt
        self.emit(event, fields, detail)

    def emit(self, event: str, fields: dict[str, object], detail: str | None = None) -> None:
        """The detail stays out of the journal, since a reply may quote the body."""
        self.counts[event] += 1
        fields.update(self._flow)
        if self._journal:
            self._journal.record(event, **fields)
        write = self.log.warning if event in _WARNINGS else self.log.info
        write(event, **fields, detail=detail or None)
