"""Safety copies that are sent in place of their messages.

A scout is sent during an outage, while the source is left alone, to learn when the sink is back. An orphan is
sent because its source did not return the message. Both are sent only if the source may have dropped the
message by itself. Otherwise somebody removed the missing message, so its copy is parked and not sent.
"""

from connectors.contract import RawItem
from connectors.runtime.errors import DamagedError
from connectors.runtime.job import Job, Origin
from connectors.runtime.parking import Parking
from connectors.runtime.recovery.returns import Returns
from connectors.runtime.store import Record

_REFUSED_AND_GONE = (
    "it was refused, and then its source did not return it: it is gone, or with another consumer"
)
_TAKEN = (
    "its source did not return it, and was not seen to count its deliveries: "
    "it was removed, has expired, or went to another consumer"
)


class StandIns:
    def __init__(self, returns: Returns, parking: Parking, *, in_order: bool) -> None:
        self._returns = returns
        self._parking = parking
        self._in_order = in_order
        self._under_way: dict[Job, None] = {}

    def next_scout(self) -> Record | None:
        """The copy to try in an outage: the oldest, unless it may itself be what the sink chokes on."""
        oldest_first = self._oldest_copies()
        # Of the copies that share an ordering key, only the oldest may go.
        firsts = {record if record.key is None else record.key: record for record in reversed(oldest_first)}
        # An unsaved copy qualifies too: the source stays unsubscribed, so only that copy can end the outage.
        sendable = (r for r in firsts.values() if (r.endangered or r.unsaved_body) and not r.refusals)
        return min(sendable, key=lambda r: (r.attempts if r.doubted_at else 0, r.id or 0), default=None)

    def scouts(self) -> list[Job]:
        record = self.next_scout()
        return [self._send(record, Origin.SCOUT, record.key)] if record and self._returns.take(record) else []

    def all_orphans(self, line: str | None) -> list[Job]:
        """Jobs for the copies left once the source has redelivered all it will from `line` (None: all)."""
        orphans = []
        if self._returns.copies:
            orphans = self._orphans([copy for copy in self._oldest_copies() if line in (None, copy.line)])
        self._returns.source_moved_on(line)
        return orphans

    def orphans_ahead_of(self, raw: RawItem, record: Record | None) -> list[Job]:
        """Jobs for the copies that this item's arrival shows will not return.

        A source redelivers before it hands out anything new, and keeps the order within a key.
        """
        if not (record or raw.returned):
            return self.all_orphans(raw.line)
        if not self._in_order and raw.key is None:
            return []
        last_id = record.id if record else None
        same_key = (copy for copy in self._oldest_copies() if raw.key in (None, copy.key))
        return self._orphans([copy for copy in same_key if not last_id or (copy.id or 0) <= last_id])

    def correlation_of(self, raw: RawItem) -> str | None:
        """The correlation of a copy that is being sent for this item, which may return in the meantime."""
        for job in self._under_way:
            is_alike = (job.record.line, job.record.fingerprint) == (raw.line, raw.fingerprint)
            if raw.returned is not False and is_alike:
                return job.record.correlation
        return None

    def ended(self, job: Job) -> None:
        self._under_way.pop(job, None)

    def put_back(self, job: Job) -> None:
        """Stores a copy that the sink did not accept. Holding it would block the queue for good."""
        if job.origin is Origin.ORPHAN:
            self._park_unreturned(job.record)
        elif job.record.at_source:
            self._returns.expect(job.record)

    def park(self, record: Record, reason: str) -> bool:
        """Parks a message that is not leased. If its source still has it, its return is still expected."""
        self._returns.stop_expecting(record)
        parked = self._parking.park(record, reason)
        if record.at_source:
            self._returns.expect(record)
        return parked

    def park_damaged(self, record: Record, error: DamagedError) -> None:
        """Parks a damaged copy. If the source returns the message after all, it is delivered as usual."""
        record.presumed_gone = True
        self.park(record, str(error))

    def _oldest_copies(self) -> list[Record]:
        return sorted(self._returns.copies, key=lambda record: record.id or 0)

    def _orphans(self, copies: list[Record]) -> list[Job]:
        jobs = []
        for record in copies:
            if not self._returns.take(record, as_orphan=True):
                continue
            if record.refusals or not record.endangered:
                self._park_unreturned(record)
            else:
                key = Origin.ORPHAN if record.key is None else record.key
                jobs.append(self._send(record, Origin.ORPHAN, key))
        return jobs

    def _send(self, record: Record, origin: Origin, key: object) -> Job:
        self._returns.stop_expecting(record)
        job = Job(record, origin, key=key)
        self._under_way[job] = None
        return job

    def _park_unreturned(self, record: Record) -> None:
        record.presumed_gone = True
        self.park(record, _REFUSED_AND_GONE if record.refusals else _TAKEN)
