"""The bookkeeping of a pump's jobs, from pickup until they end: records, copies, lanes and memory."""

import time
from dataclasses import replace
from itertools import chain

from connectors.contract import (
    Answer,
    Bulk,
    Failed,
    Item,
    Lease,
    Message,
    Outcome,
    RawItem,
    Sink,
    is_milestone,
)
from connectors.runtime.events import Events
from connectors.runtime.job import Job, Origin, Phase
from connectors.runtime.lanes import Lanes
from connectors.runtime.parking import Parking
from connectors.runtime.records import Records
from connectors.runtime.recovery import Copies, StandIns, returns_for
from connectors.runtime.relayed import Relayed
from connectors.runtime.store import Kind, Record
from gateway_client import new_correlation, printable

BYTES_IN_FLIGHT = 64 * 1024 * 1024
"""No further item is taken once this much is in memory, so the bound is this plus one body."""
_WEIGHT_OF_BULK = BYTES_IN_FLIGHT // 2
"""A `Bulk` takes no memory but may fill the scratch folder, so allow two: one being split, one waiting."""


class Custody:
    def __init__(self, sink: Sink, records: Records, events: Events, lanes: int) -> None:
        self.records = records
        self.jobs: dict[Job, None] = {}
        """Oldest first."""
        self.held: dict[Job, None] = {}
        self.lanes = Lanes(lanes)
        self.taken = 0
        self.settled = 0
        self._parking = Parking(records, events)
        self.copies = Copies(records)
        self.returns = returns_for(records)
        self.stand_ins = StandIns(self.returns, self._parking, in_order=lanes == 1)
        self._sink = sink
        self._events = events
        self._leases = 0
        self._bytes = 0

    def has_room_for(self, leases: int) -> bool:
        """Whether fewer than `leases` items are taken. Jobs for safety copies do not count: every message
        that the source has handed out must get in, to be copied too.
        """
        return self._leases < leases + len(self.lanes.aside) and not self.heavy

    @property
    def heavy(self) -> bool:
        return self._bytes >= BYTES_IN_FLIGHT

    def take_in(self, event: Lease | Failed, earlier: Record | None = None) -> Job:
        """Makes a job of an item. `earlier` is the caller's record of it, used if the store has none."""
        raw = event.raw
        record = self.returns.claim(raw)
        self._enlist(*self.stand_ins.orphans_ahead_of(raw, record))
        record = record or earlier or self._new_record(raw)
        accepted = self.returns.was_accepted(record, raw)
        newly_endangered = raw.endangered and not record.endangered
        job = _job_for(event, record)
        self.address(job)
        job.leased, job.safe = True, accepted or record.kind is Kind.REMOVED
        self.taken += 1
        self._leases += 1
        self._bytes += job.weight
        self._enlist(job)
        why = "accepted already" if accepted else "removed by an operator"
        if not isinstance(raw, Relayed):
            self._events.about(record, "picked_up", detail=f"{why}, so only settled" if job.safe else None)
        self.copies.discard_if_damaged(job)
        if accepted:
            self.records.forget(record)
        elif raw.endangered and not job.safe and (newly_endangered or not record.has_body):
            self.copies.save(job)
        return job

    def address(self, job: Job) -> None:
        """Fills in the job's templates, which decides its destination."""
        record, raw, item = job.record, job.raw, job.item
        if isinstance(item, Bulk):
            item = replace(item.head, picked_at=record.picked_at)
        if raw and raw.has_templates and isinstance(item, Message):
            stamped = replace(item, picked_at=record.picked_at)
            job.objection = raw.on_pickup(stamped, record.correlation, self._events.connector or "")
        if not self._sink.placeholders or job.error or isinstance(job.item, Bulk):
            return
        if isinstance(item, Message):
            item = job.item = replace(item, picked_at=record.picked_at or record.since)
        else:
            item = record.message(b"")
        job.destination = self._sink.destination(item, record.correlation)
        if job.destination.flow:
            record.labels = {**(record.labels or {}), "flow": printable(job.destination.flow)}

    def keep(self, event: Lease | Failed) -> None:
        """Saves a copy of an item that goes straight back to its source. It makes no job and no orphans."""
        raw = event.raw
        record = self.returns.find(raw)
        if not (record and raw.is_same_as_accepted(record.deliveries)):
            record = Record(raw.identity, new_correlation(), raw.size)
            self._events.about(record, "picked_up")
            self._events.about(record, "withdrawn", detail=raw.withdrawn)
        job = _job_for(event, record)
        if record.kind is Kind.REMOVED or self.returns.is_accepted(record):
            self.records.save(record)
        else:
            self.copies.save(job)
            self.returns.expect(record)

    def largest_uncopied(self, line: str | None = None) -> int | None:
        at_risk = (job.record for job in self.jobs if job.perishable and not (job.safe or job.withdrawn))
        records = (record for record in chain(at_risk, self.returns.copies) if line in (None, record.line))
        return max((record.size for record in records if not record.has_body), default=None)

    def source_has_no_more(self, line: str | None) -> None:
        self._enlist(*self.stand_ins.all_orphans(line))

    def sink_is_away(self) -> None:
        """If there is no job to try, enlists a safety copy as a scout, to find out when the outage ends."""
        if not self.jobs:
            self._enlist(*self.stand_ins.scouts())

    def enlist_replay(self, record: Record, corrected: Item | None) -> Job:
        """A replay needs no lane, so a held message does not block it. Its record stays parked meanwhile."""
        job = Job(record, Origin.REPLAY, Phase.SUSPENDED, item=corrected)
        self.jobs[job] = None
        self.address(job)
        return job

    def note(self, job: Job, answer: Answer, *, outage_milestone: bool) -> None:
        """Records an answer and emits its event. A repeated answer is logged less and less often."""
        record, outcome = job.record, answer.outcome
        if outcome is Outcome.ACCEPTED:
            self._events.about(
                record,
                "delivered",
                status=answer.status,
                attempt=record.attempts,
                detail=answer.detail,
                receipt=answer.receipt,
            )
            self.accept(job)
        elif outcome is Outcome.STOP:
            self._report(record, "denied", answer, news=True)
        elif not job.withdrawn:
            news = self._note_failure(job, answer)
            if outcome is Outcome.UNAVAILABLE:
                self._report(record, "unavailable", answer, news or outage_milestone)
            elif outcome is Outcome.TOO_LARGE:
                self._report(record, "too_large", answer, news)
            else:
                event = "failed" if job.error else "refused"
                self._report(record, event, answer, news or is_milestone(record.refusals))

    def accept(self, job: Job) -> None:
        """Marks a job as accepted. Its record is deleted, unless the source may offer the message again."""
        job.safe = True
        self.held.pop(job, None)
        if job.origin is Origin.REPLAY:
            self.returns.remove(job.record)
        elif job.raw and not job.withdrawn:
            self.records.forget(job.record)
        elif not job.raw or self.returns.stop_expecting(job.record):
            self.returns.expect_accepted(job.record)

    def hold(self, job: Job) -> None:
        job.record.since = job.record.since or time.time()
        self.held[job] = None

    def safeguard(self) -> bool:
        return self.copies.save_missing(job for job in self.jobs if not job.withdrawn)

    def park(self, job: Job, reason: str) -> bool:
        if not job.raw:
            return self.stand_ins.park(job.record, reason)
        self.copies.discard_if_damaged(job)
        self.copies.attach_body(job)
        job.stamp_record()
        job.safe = self._parking.park(job.record, reason)
        return job.safe

    def give_back(self, job: Job) -> None:
        """Ends the job's lease. If its record is worth keeping, that waits for the message to return."""
        self._end_lease(job)
        if job.perishable:
            self.copies.save_missing([job])
        if job.record.id is not None or job.record.keeps_body:
            self.returns.expect(job.record)

    def tidy(self) -> None:
        self.records.retry_writes()
        self.returns.expire()

    def end(self, job: Job) -> None:
        del self.jobs[job]
        self.held.pop(job, None)
        self.lanes.remove(job)
        self._bytes -= job.weight
        self.settled += job.safe
        self._end_lease(job)
        self.stand_ins.ended(job)
        self.returns.job_ended(job)

    def _new_record(self, raw: RawItem) -> Record:
        if isinstance(raw, Relayed):
            return Record(raw.identity, raw.correlation, raw.size, picked_at=raw.picked_at)
        return Record(raw.identity, self.stand_ins.correlation_of(raw) or new_correlation(), raw.size)

    def _note_failure(self, job: Job, answer: Answer) -> bool:
        """Saves a failed attempt in the job's record. True if the answer differs from the previous one."""
        record = job.record
        news = not record.reported or (record.outcome, record.status) != (answer.outcome, answer.status)
        record.reported = True
        record.outcome, record.status, record.reply = answer.outcome, answer.status, printable(answer.detail)
        record.refusals += answer.outcome is not Outcome.UNAVAILABLE
        self.copies.save(job)
        return news

    def _report(self, record: Record, event: str, answer: Answer, news: bool) -> None:
        self._events.about(
            record,
            event,
            status=answer.status,
            attempt=record.attempts,
            detail=answer.detail,
            quietly=not news,
        )

    def _end_lease(self, job: Job) -> None:
        if job.raw and job.leased:
            self._leases -= 1
            job.leased, job.raw.on_withdrawal = False, None

    def _enlist(self, *jobs: Job) -> None:
        for job in jobs:
            if not job.raw:
                self.address(job)
            self.jobs[job] = None
            self.lanes.add(job)


def _job_for(event: Lease | Failed, record: Record) -> Job:
    """Makes the job for an item, and updates the record with what the source says of it this time."""
    raw = event.raw
    record.identity, record.key, record.serial = raw.identity, raw.key, raw.serial
    record.deliveries, record.endangered = raw.deliveries, raw.endangered
    record.line, record.labels = raw.line, raw.labels
    record.picked_at = record.picked_at or record.since or time.time()
    if isinstance(event, Lease):
        weight = _WEIGHT_OF_BULK if isinstance(event.item, Bulk) else event.item.size
        return Job(record, raw=raw, key=raw.key, item=event.item, weight=weight)
    return Job(record, raw=raw, key=raw.key, error=event.error)
