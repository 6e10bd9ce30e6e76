"""What an operator can ask of a connector. Whoever holds the state directory carries it out."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from connectors.contract import Bulk, CredentialError, Message, described, printable
from connectors.runtime.assembly import Assembly
from connectors.runtime.database import state_errors
from connectors.runtime.errors import DamagedError, ExitCode, ExitError
from connectors.runtime.events import Events
from connectors.runtime.fanout import Branch
from connectors.runtime.job import Job
from connectors.runtime.pump import Pump
from connectors.runtime.snapshot import Observer
from connectors.runtime.store import ALL_SINKS, Kind, Record

BY_OPERATOR = "an operator set it aside"


class Actions:
    """Each public method takes and returns what JSON can carry, and raises `ExitError` to refuse."""

    def __init__(self, parts: Assembly, reload: Callable[[], None] | None = None) -> None:
        self.read_metrics: Callable[[], str] = str
        self._reload = reload
        self.observer = Observer(parts)
        self._parts = parts
        self._pump = parts.pump
        self._store = parts.pump.custody.records.store

    async def status(self) -> dict[str, Any]:
        return self.observer.snapshot().model_dump(mode="json")

    async def metrics(self) -> str:
        """For the listener of `doorstep run FOLDER`."""
        return self.read_metrics()

    async def whereabouts(self, name: str) -> str | None:
        self._parts.history.flush()
        return self._parts.connector.whereabouts(name)

    async def retry(self) -> str:
        self._pump.retry_now()
        self._parts.context.end_rests()
        self._parts.connector.retry()
        return "It is paused, so it will try when resumed." if self._pump.paused else "Trying again now."

    async def reload(self) -> str:
        assert self._reload
        self._reload()
        return "The config is valid. It applies once the requests in flight have finished."

    async def pause(self, sink: str | None = None) -> str:
        self._set_paused(True, sink)
        if sink:
            return f"Paused {sink}. It gets nothing more until `doorstep resume`, with or without --sink."
        return "Paused. Requests in flight finish; nothing more is sent until `doorstep resume`."

    async def resume(self, sink: str | None = None) -> str:
        self._set_paused(False, sink)
        if sink and self._parts.state.paused.exists():
            return f"Resumed {sink}, but the whole connector is paused too: run `doorstep resume`."
        return f"Resumed {sink}." if sink else "Resumed."

    async def resend(self, pattern: str) -> str:
        with state_errors(self._parts.state.path):
            count = await self._parts.connector.resend(pattern)
        if not count:
            raise _not_done(
                f"Nothing that was kept, skipped or archived matches {pattern!r}. Quote the glob of a name."
            )
        self._note("resend", count)
        return f"Forgot {count}. Those still there will be sent again, under the same identity."

    async def skip(self, before: str) -> str:
        with state_errors(self._parts.state.path):
            count = await self._parts.connector.skip(datetime.fromisoformat(before))
        self._note("skip", count)
        return f"Skipped {count}. They will not be sent, moved or deleted; `doorstep resend` undoes that."

    async def park(self, sink: str | None = None) -> str:
        pump, record = self._obstacle(sink)
        job = next((job for job in pump.custody.jobs if job.record is record), None)
        try:
            return await self._park_job(pump, job) if job else _park_given_back(pump, record)
        finally:
            self._pump.retry_now()
            self._parts.context.end_rests()

    async def drop(self, record_id: int) -> str:
        pump = self._owner(record_id)
        record, records = _take(pump, record_id), pump.custody.records
        pump.custody.returns.remove(record)
        self._events_of(pump).about(record, "dropped", detail="an operator dropped it from the parked list")
        if not records.is_written(record):
            raise ExitError(ExitCode.TRY_LATER, f"{record_id} is still parked. {records.trouble}")
        return f"Dropped {record_id} ({printable(record.identity)})."

    async def replay(
        self, record_id: int, timeout: float, body: bytes | None = None, sink: str | None = None
    ) -> str:
        """The parked message stays as it is until its sink has accepted it, or the corrected `body`.

        `sink` is for a message whose own sink is no longer in the config.
        """
        if self._pump.paused:
            raise ExitError(ExitCode.TRY_LATER, "The connector is paused. Run `doorstep resume` first.")
        self._require_sink(record_id, sink)
        pump = self._owner(record_id)
        if pump.paused:
            raise ExitError(
                ExitCode.TRY_LATER, f"The sink of {record_id} is paused. Run `doorstep resume` first."
            )
        fresh = await self._fetch_again(record_id, timeout) if body is None else None
        stored = self._store.get(record_id)
        if stored and body is None and not fresh and (damage := self._store.damage_of(stored)):
            raise DamagedError(damage)
        record = _take(pump, record_id)
        if fresh:
            record.identity, record.size = fresh.identity, len(fresh.body)
            record.attach(fresh)
        message = fresh if body is None else record.message(body)
        job = pump.custody.enlist_replay(record, self._with_new_values(pump, record, message))
        parked_before = self._parts.events.counts["parked"]
        try:
            if not (job.item or record.has_body):
                raise _not_done(f"{record_id} has no body. Give one with --body, or drop it.")
            detail = None if body is None else "with a corrected body"
            self._events_of(pump).about(record, "replayed", detail=detail)
            record.reported = False
            for each in self._parts.pumps:
                each.outage.end_wait()
            pump.resume(job)
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await pump.until(lambda: job.ended or pump.fatal)
        finally:
            await pump.interrupt(job)
            if unanswered := not job.ended:
                pump.park(job, record.reason)
            pump.dispatch()
        if job.safe:
            if pump is not self._parts.router:
                return _delivered(pump, record_id, record, 0)
            report = _delivered(pump, record_id, record, self._parts.events.counts["parked"] - parked_before)
            is_buffered = any(branch.buffer and branch.buffer.count for branch in self._parts.branches)
            return f"{report} A sink with a buffer may have yet to get it." if is_buffered else report
        if pump.fatal:
            raise pump.fatal
        if unanswered:
            raise ExitError(ExitCode.TRY_LATER, f"{record_id} is still parked: {self._no_answer(pump)}.")
        raise _not_done(f"{record_id} is still parked: {record.last_words}")

    def _no_answer(self, pump: Pump) -> str:
        branches = [own] if (own := self._parts.branch_of(pump)) else self._parts.branches
        branch = next((branch for branch in branches if branch.pump.outage.answer), own)
        if not branch:
            return "it was not done in time. Replay it again to go on from there, with a longer --timeout"
        sink = f"sink {branch.name}" if branch.configured.setup.key != branch.name else branch.name
        return f"the {sink} is unavailable ({branch.pump.outage.answer or 'no answer in time'})"

    def _obstacle(self, sink: str | None) -> tuple[Pump, Record]:
        parts = self._parts
        only = self._branch(sink).pump if sink else None
        found = [(pump, record) for pump, record in parts.obstacles() if only in (None, pump)]
        if not found:
            running = parts.events.counts["started"]
            what = f"Nothing is held for {sink}" if sink else "Nothing is held"
            raise _not_done(f"{what}." if running else "Nothing is held while no daemon runs.")
        holders = [branch.name for pump, _ in found if (branch := parts.branch_of(pump))]
        if len(holders) > 1:
            raise _not_done(f"{' and '.join(holders)} each hold a message. Say which with --sink.")
        return found[0]

    def _branch(self, sink: str) -> Branch:
        for branch in self._parts.branches:
            if branch.name == sink:
                return branch
        raise _not_done(f"No sink is named {printable(sink)!r}. There are: {self._sink_names}.")

    @property
    def _sink_names(self) -> str:
        return ", ".join(branch.name for branch in self._parts.branches)

    def _owner(self, record_id: int) -> Pump:
        record = self._store.get(record_id)
        owners = (pump for pump in self._parts.pumps if record and pump.custody.records.owns(record))
        return next(owners, self._pump)

    def _events_of(self, pump: Pump) -> Events:
        return branch.events if (branch := self._parts.branch_of(pump)) else self._parts.events

    def _require_sink(self, record_id: int, wanted: str | None) -> None:
        """A message never goes to a sink that it was not meant for, unless an operator says so."""
        if wanted:
            self._branch(wanted)
        stored = self._store.get(record_id)
        if not stored or stored.kind is not Kind.PARKED or stored.damage:
            return
        if stored.sink in (None, ALL_SINKS, *(branch.name for branch in self._parts.branches)):
            if wanted and wanted != (stored.sink or self._parts.settings.sink_name):
                whose = "every sink that it matches" if stored.sink == ALL_SINKS else stored.sink
                raise _not_done(f"{record_id} is parked for {whose}. Replay it without --to-sink.")
        elif not wanted:
            raise _not_done(
                f"{record_id} is parked for {stored.sink}, which the config no longer has. Put that sink "
                f"back, or send it to another with --to-sink: {self._sink_names}."
            )
        else:
            record = _take(self._pump, record_id)
            record.sink, record.at_source = wanted, False
            self._store.save(record)

    def _with_new_values(self, pump: Pump, record: Record, message: Message | None) -> Message | None:
        """A corrected config may find values in its name that it lacked. Those that it had stay."""
        stored = record.message(b"")
        name = stored.values.get("path") or stored.filename
        found = self._parts.settings.source.values_in(name) if name else {}
        if found.keys() <= stored.values.keys() or not (message or record.has_body):
            return message
        return replace(message or pump.custody.records.message(record), values={**found, **stored.values})

    async def _fetch_again(self, record_id: int, timeout: float) -> Message | None:
        record = self._store.get(record_id)
        try:
            async with asyncio.timeout(timeout):
                return await self._parts.connector.fetch_again(record.identity) if record else None
        except (CredentialError, ExitError):
            raise
        except Exception as error:
            raise _not_done(f"{record_id} is still parked: {described(error)}") from None

    async def _park_job(self, pump: Pump, job: Job) -> str:
        record = job.record
        name = printable(record.identity)
        await pump.interrupt(job)
        if job.ended:
            raise _not_done(f"{name} has just moved on by itself.")
        # One that is safe already, or too large to load, can only be left where it is.
        is_unloaded = job.too_large_for is not None or isinstance(job.item, Bulk)
        if job.raw and (job.safe or is_unloaded) and self._set_aside(pump, job):
            return f"{name} stays at its source and is passed over, so the queue moves."
        if job.safe or not pump.custody.copies.attach_body(job):
            pump.resume(job)
            why = job.settle_error or record.last_words
            raise _not_done(f"{name} cannot be set aside ({why}). Deal with it at the source.")
        if not pump.park(job, BY_OPERATOR):
            if job.raw:
                pump.resume(job)
            raise _unwritable(pump)
        return _parked(record)

    def _set_aside(self, pump: Pump, job: Job) -> bool:
        try:
            agreed = job.raw is not None and job.raw.set_aside()
        except Exception:
            return False
        if agreed:
            self._parts.events.about(job.record, "set_aside")
            pump.release(job)
        return agreed

    def _set_paused(self, paused: bool, sink: str | None) -> None:
        """Resuming the connector resumes each of its sinks too."""
        parts, state = self._parts, self._parts.state
        flags = [state.sink_paused(self._branch(sink).name) if sink else state.paused]
        if not (paused or sink):
            flags += [state.sink_paused(branch.name) for branch in parts.branches]
        with state_errors(state.path):
            for flag in flags:
                flag.touch() if paused else flag.unlink(missing_ok=True)
            self._pump.paused = state.paused.exists()
            for branch in parts.branches:
                branch.pump.paused = state.is_paused(branch.name)
        parts.events.emit("paused" if paused else "resumed", {"sink": sink} if sink else {})
        for pump in parts.pumps:
            pump.dispatch()

    def _note(self, event: str, count: int) -> None:
        # A source's tables sync lazily, but an operator's decision must survive a power cut.
        with state_errors(self._parts.state.path):
            for db in self._parts.source_databases:
                db.execute("PRAGMA wal_checkpoint(FULL)")
        self._parts.events.emit(event, {"count": count})


def _take(pump: Pump, record_id: int) -> Record:
    custody = pump.custody
    if any(job.record.id == record_id for job in custody.jobs):
        raise _not_done(f"{record_id} is being delivered or settled just now. See `doorstep status`.")
    if any(copy.id == record_id for copy in custody.returns.copies):
        raise _not_done(f"{record_id} is a safety copy, not yet parked. Run `doorstep park` first.")
    if not (record := custody.returns.take_parked(record_id)):
        raise _not_done(f"No parked message has the id {record_id}. See `doorstep parked list`.")
    return record


def _park_given_back(pump: Pump, record: Record) -> str:
    if not pump.custody.stand_ins.park(record, BY_OPERATOR):
        raise _unwritable(pump)
    return _parked(record)


def _delivered(pump: Pump, record_id: int, record: Record, parked_meanwhile: int) -> str:
    records = pump.custody.records
    if not records.is_written(record):
        raise ExitError(
            ExitCode.TRY_LATER,
            f"The sink accepted {record_id}, but it is still on the parked list, so do not replay it "
            f"again. {records.trouble} Then drop it, if it is still there.",
        )
    if parked_meanwhile:
        raise _not_done(
            f"Passed {record_id} on, but {parked_meanwhile} of its deliveries or parts were not taken, and "
            "are parked by themselves. See `doorstep parked list`."
        )
    return f"Delivered {record_id} ({printable(record.identity)})."


def _unwritable(pump: Pump) -> ExitError:
    return ExitError(ExitCode.TRY_LATER, f"Nothing was parked. {pump.custody.records.trouble}")


def _parked(record: Record) -> str:
    whose = "" if record.sink in (None, ALL_SINKS) else f" for {record.sink},"
    return f"Parked {printable(record.identity)}{whose} under the id {record.id}. See `doorstep parked show`."


def _not_done(message: str) -> ExitError:
    return ExitError(ExitCode.NOT_DONE, message)
