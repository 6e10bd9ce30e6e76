"""The messages in the pump's care: taking them in, keeping them safe, and letting them go."""

import time

from connectors.contract import Answer, Failed, Item, Lease, Message, Outcome, RawItem
from connectors.runtime.events import Events
from connectors.runtime.job import Job, Origin
from connectors.runtime.lanes import Lanes
from connectors.runtime.records import Records
from connectors.runtime.store import Kind, Record
from gateway_client import new_correlation, printable

BYTES_IN_FLIGHT = 64 * 1024 * 1024
"""No further item is taken once this much is in memory, so the bound is this plus one body."""


class Custody:
    def __init__(self, window: int, records: Records, events: Events) -> None:
        self.records = records
        self.jobs: dict[Job, None] = {}
        """Oldest first."""
        self.held: dict[Job, None] = {}
        self.lanes = Lanes(window)
        self.taken = 0
        self.settled = 0
        self._window = window
        self._events = events
        self._copy_jobs: dict[Job, None] = {}
        self._leases = 0
        self._bytes = 0

    def has_room_for(self, leases: int) -> bool:
        """Copies take no room: whatever the source has handed out must get here, to be copied in turn."""
        return self._leases < leases and not self.heavy

    @property
    def heavy(self) -> bool:
        return self._bytes >= BYTES_IN_FLIGHT

    def take_in(self, event: Lease | Failed) -> Job:
        raw = event.raw
        record = self.records.claim(raw)
        # A source hands out what was returned to it before anything new; in one line, it keeps their order.
        if not (record or raw.returned):
            self.expect_no_returns()
        elif self._window == 1 or raw.key is not None:
            self._adopt_orphans(older_than=record.id if record else None, key=raw.key)
        record = record or Record(raw.identity, self._correlation_for(raw), raw.size)
        record.identity, record.key = raw.identity, raw.key
        job = Job(record, raw=raw, key=raw.key, leased=True, safe=self._was_accepted(record, raw))
        record.deliveries = raw.deliveries
        if isinstance(event, Lease):
            job.item, job.weight = event.item, event.item.size
        else:
            job.error = event.error
        if record.presumed_gone:
            record.presumed_gone = False
            record.kind, record.reason = Kind.COPY if raw.perishable else Kind.NOTE, ""
            self.records.save(record)
        self.taken += 1
        self._leases += 1
        self._bytes += job.weight
        self._enlist(job)
        self._events.about(
            record, "picked_up", detail="accepted already, so only settled" if job.safe else None
        )
        if job.safe:
            self.records.forget(record)
        elif raw.endangered and not record.has_body:
            self.keep(job)
        return job

    def expect_no_returns(self) -> None:
        """The source has offered again all that it will."""
        self.records.accepted.clear()
        if self.records.copies:
            self._adopt_orphans()

    def scout(self) -> Record | None:
        """The copy to try in an outage: the oldest, unless it may itself be what the sink chokes on."""
        oldest_first = sorted(self.records.copies, key=lambda record: record.id or 0)
        # Of those with one key, only the first may go.
        firsts = {record if record.key is None else record.key: record for record in reversed(oldest_first)}
        unrefused = (record for record in firsts.values() if not record.refusals)
        return min(unrefused, key=lambda r: (r.attempts if r.doubted_at else 0, r.id or 0), default=None)

    def enlist_scout(self) -> None:
        if record := self.scout():
            self.records.withdraw(record)
            self._enlist(Job(record, Origin.SCOUT, key=record.key))

    def enlist_replay(self, record: Record, corrected: Item | None) -> Job:
        """It needs no lane, so a held message does not block it. The record stays parked meanwhile."""
        job = Job(record, Origin.REPLAY, item=corrected)
        self.jobs[job] = None
        return job

    def note(self, job: Job, answer: Answer) -> bool:
        """Records a failed attempt. True if the answer differs from the one before."""
        record = job.record
        news = not record.reported or (record.outcome, record.status) != (answer.outcome, answer.status)
        record.reported = True
        record.outcome, record.status, record.reply = answer.outcome, answer.status, printable(answer.detail)
        record.refusals += answer.outcome is not Outcome.UNAVAILABLE
        self.keep(job)
        return news

    def hold(self, job: Job) -> None:
        job.record.since = job.record.since or time.time()
        self.held[job] = None

    def keep(self, *jobs: Job) -> bool:
        """Saves their records, with a safety copy of each that is perishable."""
        for job in jobs:
            if job.raw and job.raw.perishable and job.record.kind is Kind.NOTE and self.attach_body(job):
                job.record.kind = Kind.COPY
            self._stamp(job)
        return self.records.save(*(job.record for job in jobs))

    def safeguard(self) -> bool:
        perishable = (job for job in self.jobs if job.raw and job.raw.perishable)
        return self.keep(
            *(job for job in perishable if not (job.safe or job.withdrawn or job.record.has_body))
        )

    def attach_body(self, job: Job) -> bool:
        """False if there is no body to be had."""
        if job.record.keeps_body:
            return True
        if isinstance(job.item, Message):
            job.record.attach(job.item)
        elif job.raw:
            job.record.unsaved_body = job.raw.salvage()
            # These bytes may be a guess. As a refused message's, they are never sent unasked.
            job.record.refusals = job.record.refusals or 1
            job.record.reply = job.record.reply or printable(str(job.error))
        return job.record.keeps_body

    def park(self, job: Job, reason: str) -> bool:
        self.attach_body(job)
        self._stamp(job)
        return self._park(job.record, reason)

    def park_copy(self, record: Record, reason: str) -> bool:
        """Parks a message that is with its source, and goes on watching for it."""
        parked = self._park(record, reason)
        if record.at_source:
            self.records.release(record)
        return parked

    def park_unreturned(self, record: Record) -> None:
        record.presumed_gone = True
        self.park_copy(
            record,
            "it was refused, and then its source did not return it: it is gone, or with another consumer",
        )

    def give_back(self, job: Job) -> None:
        """The source has the message again. Its record waits for it, if there is anything to remember."""
        assert job.raw
        self._end_lease(job)
        if job.raw.perishable and not (job.safe or job.record.has_body):
            self.keep(job)
        if job.record.id is not None or job.record.keeps_body:
            self.records.release(job.record)

    def end(self, job: Job) -> None:
        del self.jobs[job]
        self.held.pop(job, None)
        self.lanes.remove(job)
        self._bytes -= job.weight
        self.settled += job.safe
        self._end_lease(job)
        self._copy_jobs.pop(job, None)

    def _adopt_orphans(self, older_than: int | None = None, key: str | None = None) -> None:
        copies = (record for record in self.records.copies if key in (None, record.key))
        for record in sorted(copies, key=lambda record: record.id or 0):
            if older_than and (record.id or 0) > older_than:
                break
            self.records.withdraw(record)
            if record.refusals:
                # An operator may have removed this one on purpose.
                self.park_unreturned(record)
            else:
                self._enlist(
                    Job(record, Origin.ORPHAN, key=Origin.ORPHAN if record.key is None else record.key)
                )

    def _was_accepted(self, record: Record, raw: RawItem) -> bool:
        if record not in self.records.accepted:
            return False
        self.records.accepted.remove(record)
        return raw.is_same_as_accepted(record.deliveries)

    def _end_lease(self, job: Job) -> None:
        if job.raw and job.leased:
            self._leases -= 1
            job.leased, job.raw.on_withdrawal = False, None

    def _correlation_for(self, raw: RawItem) -> str:
        """A message may come back while its copy is on its way."""
        for job in self._copy_jobs:
            if raw.returned is not False and job.record.fingerprint == raw.fingerprint:
                return job.record.correlation
        return new_correlation()

    def _enlist(self, job: Job) -> None:
        self.jobs[job] = None
        self.lanes.add(job)
        if not job.raw:
            self._copy_jobs[job] = None

    def _stamp(self, job: Job) -> None:
        record = job.record
        record.since = record.since or time.time()
        if job.raw and not record.fingerprint:
            record.fingerprint = job.raw.fingerprint

    def _park(self, record: Record, reason: str) -> bool:
        if record.kind is Kind.PARKED:
            return True
        if not self.records.park(record, reason):
            return False
        self._events.about(record, "parked", status=record.status, detail=f"{reason}; its id is {record.id}")
        return True
