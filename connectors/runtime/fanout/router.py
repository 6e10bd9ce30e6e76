"""The pump that faces the source when there are several sinks or parts. It divides jobs, and sends none."""

import asyncio
import sys
import zlib
from collections.abc import Sequence
from dataclasses import replace

from connectors.contract import Answer, Bulk, Failed, Lease, Message, Outcome, SinkState
from connectors.runtime.errors import DamagedError, ExitError
from connectors.runtime.events import Events
from connectors.runtime.fanout.branch import Branch
from connectors.runtime.fanout.division import Division, Shared
from connectors.runtime.fanout.fan import Fan
from connectors.runtime.fanout.ledger import Ledger
from connectors.runtime.fanout.matching import UNMATCHED
from connectors.runtime.fanout.progress import Progress
from connectors.runtime.fanout.splitter import as_only_part, is_part
from connectors.runtime.job import Job, Origin, Phase
from connectors.runtime.pump import Pump
from connectors.runtime.records import Records
from connectors.runtime.settings import PART_PLACEHOLDERS, Settings
from connectors.runtime.store import Kind, Record

_EMPTY = "no record was found in it"


class Router(Pump):
    runs_ahead = True

    def __init__(
        self, settings: Settings, branches: Sequence[Branch], ledger: Ledger, records: Records, events: Events
    ) -> None:
        fan = Fan([branch.pump.sink for branch in branches], [branch.configured for branch in branches])
        super().__init__(fan, settings.delivery, records, events, lanes=1 if fan.in_order else None)
        self.ledger = ledger
        self.divisions: dict[Job, Division] = {}
        self._branches = branches
        self._buffers = [branch.buffer for branch in branches if branch.buffer]
        self._in_order = fan.in_order
        self._parts = settings.parts
        drops = settings.delivery.unmatched == "drop"
        self._shared = Shared(
            self, branches, ledger, events, settings.parts, fan.window, drops, asyncio.Lock()
        )
        for branch in branches:
            branch.pump.on_stop = self._stop_with
        for buffer in self._buffers:
            buffer.on_empty = self._room_made.set

    # The pump's interface, extended to cover every sink.

    def takes_apart(self, name: str | None, content_type: str | None) -> bool:
        return bool(self._parts and self._parts.applies_to(name, content_type))

    def state_of(self, line: str | None) -> SinkState:
        awaits_returns = bool(self.custody.returns.copies)
        states = {branch.state_for_source(line, awaits_returns=awaits_returns) for branch in self._branches}
        states.add(super().state_of(line))
        return next(s for s in (SinkState.UNAVAILABLE, SinkState.REFUSING, SinkState.FLOWING) if s in states)

    @property
    def waiting_for_sink(self) -> bool:
        """True if a sink is unavailable and only a safety copy, sent as a scout, can show that it is back."""
        return (
            self._is_any_sink_unavailable
            and not self.custody.jobs
            and bool(self.custody.stand_ins.next_scout())
        )

    @property
    def steps(self) -> int:
        splitters = (division.splitter for division in self.divisions.values())
        read = sum(splitter.bytes_read for splitter in splitters if splitter)
        return super().steps + read + sum(branch.pump.custody.settled for branch in self._branches)

    @property
    def is_drained(self) -> bool:
        return super().is_drained and not any(buffer.count for buffer in self._buffers)

    def take(self, event: Lease | Failed, earlier: Record | None = None) -> None:
        raw = event.raw
        if raw.is_key_nominal and self._in_order:
            raw.key = f"{raw.line}\0"
        if progress := self.ledger.find(raw):
            earlier = Record(raw.identity, progress.correlation, raw.size, picked_at=progress.picked_at)
            self.ledger.reserve(progress)
        for buffer in self._buffers:
            buffer.is_source_caught_up = False
        super().take(event, earlier)

    def catch_up(self, *, complete: bool, line: str | None = None) -> None:
        super().catch_up(complete=complete, line=line)
        if complete and not self.custody.jobs:
            stored = self._records.store.of_kind
            self.ledger.source_moved_on(line, lambda: {r.correlation for r in stored(Kind.PARKED, Kind.COPY)})
        for branch in self._branches:
            branch.catch_up(complete=complete and line is None)

    def dispatch(self) -> None:
        if (
            not self.custody.jobs
            and self._is_any_sink_unavailable
            and not (self.paused or self.stopping.is_set())
        ):
            self.custody.sink_is_away()
        super().dispatch()

    def tick(self) -> None:
        super().tick()
        for branch in self._branches:
            branch.pump.tick()
        for buffer in self._buffers:
            buffer.turn()
        self.ledger.write()

    def retry_now(self) -> None:
        super().retry_now()
        for branch in self._branches:
            branch.pump.retry_now()

    def stop(self, error: Exception | None = None) -> None:
        super().stop(error)
        for branch in self._branches:
            branch.pump.stop(error)

    async def drain(self, deadline: float) -> None:
        """Drains the sinks' pumps first, so that what they still accept is settled at the source."""
        ends_at = self._loop.time() + deadline
        for division in self.divisions.values():
            division.stop_splitting()
        await asyncio.gather(*(branch.pump.drain(deadline) for branch in self._branches))
        await super().drain(max(ends_at - self._loop.time(), min(deadline, 1)))
        for division in self.divisions.values():
            self.ledger.await_return(division.progress)
        self.ledger.write()

    def park(self, job: Job, reason: str) -> bool:
        """A parent that is too large to store cannot be parked: settling it would lose it."""
        return (not isinstance(job.item, Bulk) or self.custody.copies.attach_body(job)) and super().park(
            job, reason
        )

    # Callbacks from a `Division`.

    def on_handed_out(self, job: Job) -> None:
        """Frees the job's lane: all its deliveries are with the sinks, whose own lanes keep the order."""
        self.custody.lanes.remove(job)
        if self.divisions[job].splitter:
            if self.caught_up:
                for branch in self._branches:
                    branch.catch_up(complete=False)
            self.dispatch()

    def on_divided(self, division: Division) -> None:
        job = division.job
        if division.failure:
            job.objection = division.failure if division.is_malformed else None
            job.record.attempts += 1
            self._follow(job, Answer(Outcome.REFUSED, detail=division.failure))
        elif division.splitter and not division.splitter.parts:
            assert self._parts
            remedy = 'correct it, or set parts.empty = "drop"'
            self._dispose_unsent(job, "empty", _EMPTY, remedy, drops=self._parts.empty == "drop")
        elif division.is_too_large:
            assert job.raw
            job.raw.too_large()
            self.release(job)
        else:
            self.ledger.finishing(division.progress, perishable=not job.raw or job.raw.perishable)
            if self.on_delivered and not division.has_parked:
                self.on_delivered(job)
            self._finish(job)
        if job.ended or not job.safe:
            self._loop.call_soon(self.dispatch)

    def put_back(self, job: Job) -> None:
        """Ends a scout that a sink did not accept, so that another safety copy is tried."""
        if job.phase is Phase.DIVIDED:
            self.end_job(job)
            self.custody.stand_ins.put_back(job)
            self.dispatch()

    # The pump's extension points, and their helpers.

    def send(self, job: Job) -> None:
        """Makes a `Division` of the job, which hands it or its parts to each matching sink."""
        try:
            item = self._item_of(job)
        except DamagedError as error:
            self.end_job(job)
            self.custody.stand_ins.park_damaged(job.record, error)
            return
        except ExitError as error:
            self.enter_phase(job, Phase.SUSPENDED)
            self.stop(error)
            return
        head = item.head if isinstance(item, Bulk) else item
        splits = self._splits(head)
        if self._parts and not (splits or is_part(head)):
            head = as_only_part(head)
        unknown = PART_PLACEHOLDERS if splits else ()
        if not (branches := self._shared.matching(head, job.record.correlation, unknown)):
            remedy = "correct that, or remove the file"
            self._dispose_unsent(job, "unmatched", UNMATCHED, remedy, drops=self._shared.drops_unmatched)
            return
        self.enter_phase(job, Phase.DIVIDED)
        if earlier := self.divisions.get(job):
            self.ledger.await_return(earlier.progress)
        division = Division(job, item, self._shared, splits=splits, is_retry=bool(earlier))
        self.divisions[job] = division
        if splits:
            division.send_in_parts().add_done_callback(self._stop_if_failed)
        else:
            division.send_whole(head, branches)

    def _item_of(self, job: Job) -> Message | Bulk:
        record, item = job.record, job.item or self._records.message(job.record)
        if isinstance(item, Bulk):
            return replace(item, head=replace(item.head, picked_at=record.picked_at))
        assert isinstance(item, Message)
        is_split_anew = job.origin is Origin.REPLAY and self._splits(item)
        if is_split_anew and (checksum := zlib.crc32(item.body)) != record.body_checksum:
            # A corrected body needs a new identity, or its parts would be dropped as repeats of the old ones.
            item = replace(item, identity=f"{item.identity}~{checksum:08x}")
        is_dated = item.picked_at or not (self._parts or self.sink.placeholders)
        return item if is_dated else replace(item, picked_at=record.picked_at)

    def _splits(self, message: Message) -> bool:
        return self.takes_apart(message.filename, message.content_type) and not is_part(message)

    def ceiling_for(self, job: Job) -> int:
        """No limit for a loaded item: each sink's pump applies its own ceiling."""
        return self.sink.ceiling if job.error else sys.maxsize

    def _dispose_unsent(self, job: Job, event: str, why: str, remedy: str, *, drops: bool) -> None:
        """Drops, passes over or parks a message that is empty or matches no sink, always with an event."""
        if job.origin is Origin.REPLAY:
            self._follow(job, Answer(Outcome.REFUSED, detail=why))
        elif drops:
            self._events.about(job.record, event, detail=f"{why}, so it is dropped")
            self._finish(job)
        elif self._pass_over(job, f"{why}; {remedy}"):
            self._events.about(job.record, event, detail=f"{why}, so it stays where it is")
        elif not self.park(job, why) and not job.ended:
            self._follow(job, Answer(Outcome.REFUSED, detail=why))

    def park_by_policy(self, job: Job, too_large: bool) -> bool:
        """A parent that is too large to store is passed over instead, if its source agrees."""
        reason = f"{job.record.reply} It is too large to park"
        return (isinstance(job.item, Bulk) and self._pass_over(job, reason)) or super().park_by_policy(
            job, too_large
        )

    def _pass_over(self, job: Job, reason: str) -> bool:
        if agreed := job.raw is not None and job.raw.leave(reason):
            self.release(job)
        return agreed

    def _finish(self, job: Job) -> None:
        self.custody.accept(job)
        if job.raw:
            self._run(job, Phase.SETTLING, self._settle(job))
        else:
            self.end_job(job)

    def enter_phase(self, job: Job, phase: Phase) -> None:
        """A job that leaves `DIVIDED` withdraws its unfinished deliveries."""
        was_divided = job.phase is Phase.DIVIDED
        super().enter_phase(job, phase)
        if was_divided:
            self.divisions[job].abandon()

    def end_job(self, job: Job) -> None:
        """Also discards the job's progress, or keeps it if the message may come back."""
        super().end_job(job)
        may_return = job.withdrawn or job.origin is Origin.SCOUT or job.record.kind is Kind.PARKED
        is_settled = job.safe and not may_return
        if not (division := self.divisions.pop(job, None)):
            self.ledger.unreserve(job.record.correlation, is_settled=is_settled)
        elif is_settled:
            self._discard(job, division.progress)
        else:
            self.ledger.await_return(division.progress)
        if job.record.kind is Kind.PARKED and not job.record.presumed_gone:
            self.ledger.keep_for_replay(job.record.correlation)

    def _discard(self, job: Job, progress: Progress) -> None:
        self.ledger.discard(progress)
        if job.raw and job.perishable and progress.saved_at:
            job.raw.confirm_settling(lambda confirmed: None if confirmed else self.ledger.restore(progress))

    @property
    def _is_any_sink_unavailable(self) -> bool:
        return any(branch.pump.outage.active and not branch.buffer for branch in self._branches)

    def _stop_with(self, error: Exception | None) -> None:
        if not self.stopping.is_set() or (error and not self.fatal):
            self.stop(error)

    def _stop_if_failed(self, task: asyncio.Task[None]) -> None:
        if isinstance(error := None if task.cancelled() else task.exception(), Exception):
            self.stop(error)
