"""`doorstep park`: parks the held message, or has its source pass it over, so that the queue moves."""

import asyncio

from connectors.contract import Bulk, printable
from connectors.runtime.assembly import Assembly
from connectors.runtime.errors import ExitCode, ExitError, not_done
from connectors.runtime.job import Job
from connectors.runtime.pump import Pump
from connectors.runtime.store import ALL_SINKS, Record

BY_OPERATOR = "an operator parked it"


class Unblocking:
    def __init__(self, parts: Assembly) -> None:
        self._parts = parts

    async def park(self, sink: str | None = None) -> str:
        if not self._parts.events.counts["started"]:
            self._load_buffers()
        pump, record = self._obstacle(sink)
        job = next((job for job in pump.custody.jobs if job.record is record), None)
        try:
            return await self._park_job(pump, job) if job else _park_given_back(pump, record)
        finally:
            self._parts.pump.retry_now()
            self._parts.context.end_rests()

    def _load_buffers(self) -> None:
        """With no daemon running, loads the buffers to find which message is held. Nothing is sent."""
        for branch in self._parts.branches:
            if branch.buffer:
                branch.pump.paused = True
                branch.buffer.open()
                branch.buffer.turn()
                for job in branch.pump.custody.jobs:
                    if job.record.outcome:
                        branch.pump.custody.hold(job)

    def _obstacle(self, sink: str | None) -> tuple[Pump, Record]:
        parts = self._parts
        only = self._parts.branch_named(sink).pump if sink else None
        found = [(pump, record) for pump, record in parts.obstacles() if only in (None, pump)]
        if not found:
            running = parts.events.counts["started"]
            what = f"Nothing is held for {sink}" if sink else "Nothing is held"
            raise not_done(f"{what}." if running else "Nothing is held while no daemon runs.")
        holders = [branch.name for pump, _ in found if (branch := parts.branch_of(pump))]
        if len(holders) > 1:
            raise not_done(f"{' and '.join(holders)} each hold a message. Say which with --sink.")
        return found[0]

    async def _park_job(self, pump: Pump, job: Job) -> str:
        record = job.record
        name = printable(record.identity)
        await pump.interrupt(job)
        if job.ended:
            raise not_done(f"{name} has just moved on by itself.")
        # A message that only needs settling, or is too large to load, can only be passed over.
        is_unloaded = job.too_large_for is not None or isinstance(job.item, Bulk)
        if job.raw and (job.safe or is_unloaded) and self._pass_over(pump, job):
            return f"{name} stays at its source and is passed over, so the queue moves."
        if job.safe or not pump.custody.copies.attach_body(job):
            pump.resume(job)
            why = job.settle_error or record.last_words
            raise not_done(f"{name} cannot be parked or passed over ({why}). Deal with it at the source.")
        if not pump.park(job, BY_OPERATOR):
            if job.raw:
                pump.resume(job)
            raise _unwritable(pump)
        if (branch := self._parts.branch_of(pump)) and branch.buffer and job.task:
            await asyncio.wait([job.task])  # Wait for settling, which takes it out of the buffer.
        return _parked(record)

    def _pass_over(self, pump: Pump, job: Job) -> bool:
        try:
            agreed = job.raw is not None and job.raw.set_aside()
        except Exception:
            return False
        if agreed:
            self._parts.events.about(job.record, "set_aside")
            pump.release(job)
        return agreed


def _park_given_back(pump: Pump, record: Record) -> str:
    if not pump.custody.returns.take(record):
        raise not_done(f"{printable(record.identity)} has just gone to another replica.")
    if not pump.custody.stand_ins.park(record, BY_OPERATOR):
        raise _unwritable(pump)
    return _parked(record)


def _unwritable(pump: Pump) -> ExitError:
    return ExitError(ExitCode.TRY_LATER, f"Nothing was parked. {pump.custody.records.trouble}")


def _parked(record: Record) -> str:
    whose = {None: "", ALL_SINKS: " whole, for each sink that lacks any of it,"}.get(
        record.sink, f" for {record.sink},"
    )
    return f"Parked {printable(record.identity)}{whose} under the id {record.id}. See `doorstep parked show`."
