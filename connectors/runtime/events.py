"""One named event writes the log line, the history line, the journal entry and the count."""

from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime

from structlog.typing import FilteringBoundLogger

from connectors.runtime.durable_journal import DurableJournal
from connectors.runtime.history import History
from connectors.runtime.history.lines import history_line, journal_line, log_line
from connectors.runtime.store import Record
from gateway_client import wire_identity

_WARNINGS = frozenset(
    {
        "refused",
        "unavailable",
        "too_large",
        "failed",
        "settle_failed",
        "parked",
        "dropped",
        "denied",
        "crashed",
        "malformed",
        "unmatched",
        "empty",
    }
)


class Events:
    def __init__(
        self,
        log: FilteringBoundLogger,
        journal: DurableJournal | None,
        flow: str | None,
        history: History | None = None,
        connector: str | None = None,
        encoded_log: Callable[[str], None] | None = None,
    ) -> None:
        """With `encoded_log`, a routine event is encoded once, for the journal, the history and the log."""
        self.log = log
        self._encoded_log = encoded_log
        self.counts: Counter[str] = Counter()
        self._journal = journal
        self._history = history
        self.connector = connector
        self._labels = {"flow": flow} if flow else {}
        self._tallies = [self.counts]

    def of_sink(self, name: str, flow: str | None) -> "Events":
        """A view for one sink: its events carry the sink's name, and count in both its totals and these."""
        events = Events(self.log, self._journal, flow, self._history, self.connector, self._encoded_log)
        events._labels["sink"] = name
        events._tallies.append(self.counts)
        return events

    def about(
        self,
        record: Record,
        event: str,
        *,
        status: int | None = None,
        attempt: int | None = None,
        detail: str | None = None,
        receipt: str | None = None,
        figures: dict[str, int] | None = None,
        quietly: bool = False,
    ) -> None:
        """Emits an event about a message. With `quietly` the event is only counted."""
        if quietly:
            self._count(event)
            return
        identity = wire_identity(record.identity)
        if event == "picked_up" and identity != record.identity and "%" not in identity:
            detail = record.identity  # The identity travels as a hash, so give a reader the full one.
        fields = {"correlation": record.correlation, "identity": identity, "size": record.size}
        if status:
            fields["status"] = status
        if attempt:
            fields["attempt"] = attempt
        if record.labels:
            fields.update(record.labels)
        if figures:
            fields.update(figures)
        self.emit(event, fields, detail, receipt)

    def emit(
        self, event: str, fields: dict[str, object], detail: str | None = None, receipt: str | None = None
    ) -> None:
        """The detail and the receipt stay out of the journal, since a reply may quote the body."""
        self._count(event)
        fields.update(self._labels)
        warning = event in _WARNINGS or bool(fields.get("exit_code"))
        now = datetime.now(UTC)
        if self._history:
            line = journal_line({"event": event, "time": now, "connector": self.connector, **fields})
            seq = self._journal.add(line) if self._journal else 0
            # `picked_up` events can share a write, which comes before the task that delivers them. Write any
            # other event now, since its consequence, such as settling the message, may follow at once.
            write = self._history.write_soon if event == "picked_up" else self._history.write
            write(history_line(line, seq, "warning" if warning else "info", detail, receipt))
            if self._encoded_log and not (warning or detail or receipt) and (encoded := log_line(line)):
                self._encoded_log(encoded)
                return
        log = self.log.warning if warning else self.log.info
        if receipt:
            fields["receipt"] = receipt
        log(event, **fields, time=now, detail=detail or None)

    def flush(self) -> None:
        """Writes the `picked_up` events of this turn of the event loop to the state now."""
        if self._history:
            self._history.flush()

    def _count(self, event: str) -> None:
        for counts in self._tallies:
            counts[event] += 1
