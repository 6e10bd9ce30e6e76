"""What an operator can ask of a connector. Whoever holds the state directory carries it out."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from connectors.contract import CredentialError, Message, described, printable
from connectors.runtime.assembly import Assembly
from connectors.runtime.database import state_errors
from connectors.runtime.errors import DamagedError, ExitCode, ExitError
from connectors.runtime.job import Job
from connectors.runtime.snapshot import Observer
from connectors.runtime.store import Record

BY_OPERATOR = "an operator set it aside"


class Actions:
    """Each public method takes and returns what JSON can carry, and raises `ExitError` to refuse."""

    def __init__(self, parts: Assembly, reload: Callable[[], None] | None = None) -> None:
        self._reload = reload
        self.observer = Observer(parts)
        self._parts = parts
        self._pump = parts.pump
        self._custody = parts.pump.custody
        self._records = parts.pump.custody.records

    async def status(self) -> dict[str, Any]:
        return self.observer.snapshot().model_dump(mode="json")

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

    async def pause(self) -> str:
        self._set_paused(True)
        return "Paused. Requests in flight finish; nothing more is sent until `doorstep resume`."

    async def resume(self) -> str:
        self._set_paused(False)
        return "Resumed."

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

    async def park(self) -> str:
        record = self._pump.obstacle()
        if not record:
            running = self._parts.events.counts["started"]
            raise _not_done("Nothing is held." if running else "Nothing is held while no daemon runs.")
        job = next((job for job in self._custody.jobs if job.record is record), None)
        try:
            return await self._park_job(job) if job else self._park_given_back(record)
        finally:
            self._pump.retry_now()
            self._parts.context.end_rests()

    async def drop(self, record_id: int) -> str:
        record = self._take(record_id)
        self._custody.returns.remove(record)
        self._parts.events.about(record, "dropped", detail="an operator dropped it from the parked list")
        if not self._records.is_written(record):
            raise ExitError(ExitCode.TRY_LATER, f"{record_id} is still parked. {self._records.trouble}")
        return f"Dropped {record_id} ({printable(record.identity)})."

    async def replay(self, record_id: int, timeout: float, body: bytes | None = None) -> str:
        """The parked message stays as it is until the door has accepted it, or the corrected `body`."""
        if self._pump.paused:
            raise ExitError(ExitCode.TRY_LATER, "The connector is paused. Run `doorstep resume` first.")
        fresh = await self._fetch_again(record_id, timeout) if body is None else None
        stored = self._records.store.get(record_id)
        if stored and body is None and not fresh and (damage := self._records.store.damage_of(stored)):
            raise DamagedError(damage)
        record = self._take(record_id)
        if fresh:
            record.identity, record.size = fresh.identity, len(fresh.body)
            record.attach(fresh)
        message = fresh if body is None else record.message(body)
        job = self._custody.enlist_replay(record, self._with_new_values(record, message))
        try:
            if not (job.item or record.has_body):
                raise _not_done(f"{record_id} has no body. Give one with --body, or drop it.")
            self._parts.events.about(
                record, "replayed", detail=None if body is None else "with a corrected body"
            )
            record.reported = False
            self._pump.outage.end_wait()
            self._pump.resume(job)
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self._pump.until(lambda: job.ended or self._pump.fatal)
        finally:
            await self._pump.interrupt(job)
            if unanswered := not job.ended:
                self._pump.park(job, record.reason)
            self._pump.dispatch()
        if job.safe and not self._records.is_written(record):
            raise ExitError(
                ExitCode.TRY_LATER,
                f"The sink accepted {record_id}, but it is still on the parked list, so do not replay it "
                f"again. {self._records.trouble} Then drop it, if it is still there.",
            )
        if job.safe:
            return f"Delivered {record_id} ({printable(record.identity)})."
        if self._pump.fatal:
            raise self._pump.fatal
        if unanswered:
            why = self._pump.outage.answer or "no answer in time"
            sink = self._parts.settings.sink_name
            raise ExitError(
                ExitCode.TRY_LATER, f"{record_id} is still parked: the {sink} is unavailable ({why})."
            )
        raise _not_done(f"{record_id} is still parked: {record.last_words}")

    def _with_new_values(self, record: Record, message: Message | None) -> Message | None:
        """A corrected config may find values in its name that it lacked. Those that it had stay."""
        stored = record.message(b"")
        name = stored.values.get("path") or stored.filename
        found = self._parts.settings.source.values_in(name) if name else {}
        if found.keys() <= stored.values.keys() or not (message or record.has_body):
            return message
        return replace(message or self._records.message(record), values={**found, **stored.values})

    async def _fetch_again(self, record_id: int, timeout: float) -> Message | None:
        record = self._records.store.get(record_id)
        try:
            async with asyncio.timeout(timeout):
                return await self._parts.connector.fetch_again(record.identity) if record else None
        except (CredentialError, ExitError):
            raise
        except Exception as error:
            raise _not_done(f"{record_id} is still parked: {described(error)}") from None

    async def _park_job(self, job: Job) -> str:
        pump, record = self._pump, job.record
        name = printable(record.identity)
        await pump.interrupt(job)
        if job.ended:
            raise _not_done(f"{name} has just moved on by itself.")
        # One that is safe already, or too large to load, can only be left where it is.
        if job.raw and (job.safe or job.too_large_for is not None) and self._set_aside(job):
            return f"{name} stays at its source and is passed over, so the queue moves."
        if job.safe or not self._custody.copies.attach_body(job):
            pump.resume(job)
            why = job.settle_error or record.last_words
            raise _not_done(f"{name} cannot be set aside ({why}). Deal with it at the source.")
        if not pump.park(job, BY_OPERATOR):
            if job.raw:
                pump.resume(job)
            raise self._unwritable()
        return _parked(record)

    def _set_aside(self, job: Job) -> bool:
        try:
            agreed = job.raw is not None and job.raw.set_aside()
        except Exception:
            return False
        if agreed:
            self._parts.events.about(job.record, "set_aside")
            self._pump.release(job)
        return agreed

    def _park_given_back(self, record: Record) -> str:
        if not self._custody.stand_ins.park(record, BY_OPERATOR):
            raise self._unwritable()
        return _parked(record)

    def _take(self, record_id: int) -> Record:
        if any(job.record.id == record_id for job in self._custody.jobs):
            raise _not_done(f"{record_id} is being delivered or settled just now. See `doorstep status`.")
        if any(copy.id == record_id for copy in self._custody.returns.copies):
            raise _not_done(f"{record_id} is a safety copy, not yet parked. Run `doorstep park` first.")
        if not (record := self._custody.returns.take_parked(record_id)):
            raise _not_done(f"No parked message has the id {record_id}. See `doorstep parked list`.")
        return record

    def _set_paused(self, paused: bool) -> None:
        flag = self._parts.state.paused
        with state_errors(flag):
            flag.touch() if paused else flag.unlink(missing_ok=True)
        self._pump.paused = paused
        self._parts.events.emit("paused" if paused else "resumed", {})
        self._pump.dispatch()

    def _note(self, event: str, count: int) -> None:
        # A source's tables sync lazily, but an operator's decision must survive a power cut.
        with state_errors(self._parts.state.path):
            for db in self._parts.source_databases:
                db.execute("PRAGMA wal_checkpoint(FULL)")
        self._parts.events.emit(event, {"count": count})

    def _unwritable(self) -> ExitError:
        return ExitError(ExitCode.TRY_LATER, f"Nothing was parked. {self._records.trouble}")


def _parked(record: Record) -> str:
    return f"Parked {printable(record.identity)} under the id {record.id}. See `doorstep parked show`."


def _not_done(message: str) -> ExitError:
    return ExitError(ExitCode.NOT_DONE, message)
