"""`doorstep parked replay` and `drop`."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from connectors.contract import CredentialError, Message, described, printable
from connectors.runtime.assembly import Assembly
from connectors.runtime.errors import DamagedError, ExitCode, ExitError, not_done
from connectors.runtime.events import Events
from connectors.runtime.pump import Pump
from connectors.runtime.store import ALL_SINKS, Kind, Record


class ParkedList:
    def __init__(self, parts: Assembly) -> None:
        self._parts = parts
        self._pump = parts.pump
        self._store = parts.pump.custody.records.store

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
        """Sends a parked message, or a corrected `body`. The message stays parked until its sink accepts it.

        `sink` redirects a message whose own sink is no longer in the config.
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
                raise not_done(f"{record_id} has no body. Give one with --body, or drop it.")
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
        raise not_done(f"{record_id} is still parked: {record.last_words}")

    def _no_answer(self, pump: Pump) -> str:
        branches = [own] if (own := self._parts.branch_of(pump)) else self._parts.branches
        branch = next((branch for branch in branches if branch.pump.outage.answer), own)
        if not branch:
            return "it was not done in time. Replay it again to go on from there, with a longer --timeout"
        sink = f"sink {branch.name}" if branch.configured.setup.key != branch.name else branch.name
        return f"the {sink} is unavailable ({branch.pump.outage.answer or 'no answer in time'})"

    def _owner(self, record_id: int) -> Pump:
        record = self._store.get(record_id)
        owners = (pump for pump in self._parts.pumps if record and pump.custody.records.owns(record))
        return next(owners, self._pump)

    def _events_of(self, pump: Pump) -> Events:
        return branch.events if (branch := self._parts.branch_of(pump)) else self._parts.events

    def _require_sink(self, record_id: int, wanted: str | None) -> None:
        """Checks that the message's sink still exists. If not, only an operator's `wanted` redirects it."""
        if wanted:
            self._parts.branch_named(wanted)
        stored = self._store.get(record_id)
        if not stored or stored.kind is not Kind.PARKED or stored.damage:
            return
        if stored.sink in (None, ALL_SINKS, *(branch.name for branch in self._parts.branches)):
            if wanted and wanted != (stored.sink or self._parts.settings.sink_name):
                whose = "every sink that it matches" if stored.sink == ALL_SINKS else stored.sink
                raise not_done(f"{record_id} is parked for {whose}. Replay it without --to-sink.")
        elif not wanted:
            raise not_done(
                f"{record_id} is parked for {stored.sink}, which the config no longer has. Put that sink "
                f"back, or send it to another with --to-sink: {self._parts.sink_names}."
            )
        else:
            record = _take(self._pump, record_id)
            record.sink, record.at_source = wanted, False
            self._store.save(record)

    def _with_new_values(self, pump: Pump, record: Record, message: Message | None) -> Message | None:
        """Adds the values that a corrected `source.match` now finds in the name. Stored values are kept."""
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
            raise not_done(f"{record_id} is still parked: {described(error)}") from None


def _take(pump: Pump, record_id: int) -> Record:
    custody = pump.custody
    if any(job.record.id == record_id for job in custody.jobs):
        raise not_done(f"{record_id} is being delivered or settled just now. See `doorstep status`.")
    if any(copy.id == record_id for copy in custody.returns.copies):
        raise not_done(f"{record_id} is a safety copy, not yet parked. Run `doorstep park` first.")
    if not (record := custody.returns.take_parked(record_id)):
        raise not_done(f"No parked message has the id {record_id}. See `doorstep parked list`.")
    return record


def _delivered(pump: Pump, record_id: int, record: Record, parked_meanwhile: int) -> str:
    records = pump.custody.records
    if not records.is_written(record):
        raise ExitError(
            ExitCode.TRY_LATER,
            f"The sink accepted {record_id}, but it is still on the parked list, so do not replay it "
            f"again. {records.trouble} Then drop it, if it is still there.",
        )
    if parked_meanwhile:
        raise not_done(
            f"Passed {record_id} on, but {parked_meanwhile} of its deliveries or parts were not taken, and "
            "are parked by themselves. See `doorstep parked list`."
        )
    return f"Delivered {record_id} ({printable(record.identity)})."
