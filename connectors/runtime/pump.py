"""The engine: decides when each message is tried, and what follows from the answer."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from connectors.contract import (
    Answer,
    BaseConnector,
    CredentialError,
    ErrorClass,
    Failed,
    Lease,
    Outcome,
    Oversize,
    Sink,
    SinkState,
    TooLargeError,
    described,
    is_milestone,
)
from connectors.runtime.custody import Custody
from connectors.runtime.errors import ExitError
from connectors.runtime.events import Events
from connectors.runtime.job import Job, Origin
from connectors.runtime.outage import Outage
from connectors.runtime.pacer import Pacer
from connectors.runtime.records import Records
from connectors.runtime.settings import DeliverySettings
from connectors.runtime.store import Kind, Record

TOO_LARGE_RETRY = 300.0


class Pump:
    """It never asks which source or sink it has.

    A job is always doing one thing: waiting for a lane, due for an attempt, running a task, or waiting
    on a timer. Whatever changes that ends with `dispatch`.
    """

    connector: BaseConnector[Any, Any]
    """Set once it exists, since it is built with a view of this pump."""

    def __init__(self, sink: Sink, delivery: DeliverySettings, records: Records, events: Events) -> None:
        self.sink = sink
        self.custody = Custody(sink.window, records, events)
        self.outage = Outage(delivery.backoff)
        self.paused = False
        self.caught_up = False
        self.let_go = 0
        """How many items went back to the source undelivered."""
        self.fatal: Exception | None = None
        self.stopping = asyncio.Event()
        self.ticked_at = time.monotonic()
        self.on_attempt: Callable[[Outcome, float], None] | None = None
        """Hears each attempt's outcome, and how many seconds it took."""
        self._room_made = asyncio.Event()
        self._pacer = Pacer()
        self._backoff = delivery.backoff
        self._park_after = delivery.park_after
        self._records = records
        self._events = events
        self._due: deque[Job] = deque()
        self._wake_up: asyncio.TimerHandle | None = None
        self._sending = 0
        self._begun = 0
        self._latest_accepted = 0
        """The place, among attempts begun, of the latest that was accepted."""

    @property
    def ceiling(self) -> int:
        return self.sink.ceiling

    @property
    def window(self) -> int:
        return self.sink.window

    @property
    def state(self) -> SinkState:
        if self.paused or self.waiting_for_sink:
            return SinkState.UNAVAILABLE
        return SinkState.REFUSING if self.custody.held or self.custody.returns.copies else SinkState.FLOWING

    @property
    def waiting_for_sink(self) -> bool:
        """An outage counts only while there is something to send, which can show that it is over."""
        if not self.outage.active:
            return False
        return bool(
            self._due or self._sending or (not self.custody.jobs and self.custody.stand_ins.next_scout())
        )

    @property
    def has_room(self) -> bool:
        return self.custody.has_room_for(self.sink.window + self.connector.lookahead)

    def obstacle(self) -> Record | None:
        """The message that holds the queue: refused, first in line in an outage, or given back just now."""
        waiting = (job for job in self.custody.jobs if self.outage.active and job.origin is not Origin.REPLAY)
        if job := next(chain(self.custody.held, waiting), None):
            return job.record
        return next((record for record in self.custody.returns.copies if record.refusals), None)

    def take(self, event: Lease | Failed) -> None:
        if isinstance(event, Lease) and not isinstance(event.item, self.sink.accepts):
            event = Failed(event.raw, TypeError(f"the sink takes no {type(event.item).__name__}"))
        self.caught_up = False
        job = self.custody.take_in(event)
        event.raw.on_withdrawal = partial(self._withdrawn, job)
        if job.withdrawn:
            self._withdrawn(job)
        self.dispatch()

    def catch_up(self, *, complete: bool) -> None:
        self.caught_up = True
        if complete:
            self.custody.source_has_no_more()
        self.dispatch()
        asyncio.get_running_loop().call_soon(self.sink.flush)

    def dispatch(self) -> None:
        if self.paused or self.stopping.is_set():
            return
        if self.outage.active:
            self.custody.sink_is_away()
        while job := self.custody.lanes.next():
            self._advance(job)
        while self._due and self._sending < self.sink.window and not self.outage.scouting:
            if wait := self.outage.wait or self._pacer.admit():
                if self._wake_up:
                    self._wake_up.cancel()
                self._wake_up = asyncio.get_running_loop().call_later(wait, self.dispatch)
                return
            self._begin_attempt(self._due.popleft())

    def tick(self) -> None:
        """Looks after what no event announces."""
        self.ticked_at = time.monotonic()
        self.custody.tidy()
        for job in list(self.custody.held):
            if job.timer and job.too_large_for not in (None, self.ceiling):
                self._advance(job)
        self.dispatch()

    def retry_now(self) -> None:
        self.outage.end_wait()
        for job in list(self.custody.jobs):
            if job.timer:
                self._advance(job)
        self.dispatch()

    def stop(self, error: Exception | None = None) -> None:
        self.fatal = self.fatal or error
        self.stopping.set()
        self._room_made.set()

    async def drain(self, deadline: float) -> None:
        """Lets requests in flight finish and settles those that were accepted."""
        asyncio.get_running_loop().call_soon(self.sink.flush)
        with suppress(TimeoutError):
            async with asyncio.timeout(deadline):
                while tasks := [job.task for job in self.custody.jobs if job.task]:
                    await asyncio.wait(tasks)
        await asyncio.gather(*map(self.interrupt, list(self.custody.jobs)))
        self.custody.safeguard()

    async def interrupt(self, job: Job) -> None:
        """Leaves a job doing nothing, unless it ends first. `resume`, `park` or `release` must follow."""
        while job.task:
            # A task that is cancelled before its first step never runs its clean-up.
            asyncio.get_running_loop().call_soon(job.task.cancel)
            await asyncio.wait([job.task])
        self._unschedule(job)
        if job.withdrawn and job in self.custody.jobs:
            self._end(job)

    async def until(self, condition: Callable[[], object]) -> None:
        """For a condition that changes when a job or its lease ends, or the pump stops."""
        while not condition():
            self._room_made.clear()
            await self._room_made.wait()

    def resume(self, job: Job) -> None:
        self._later(job, 0)

    def park(self, job: Job, reason: str) -> bool:
        """Sets a message aside and then settles it. False if it could not be made safe."""
        parked = self.custody.park(job, reason)
        if not job.raw:
            self._end(job)
        elif parked:
            self._run(job, self._settle(job))
        return parked

    def release(self, job: Job) -> None:
        """Leaves a message with its source, undelivered."""
        self.let_go += 1
        self.custody.give_back(job)
        self._end(job)

    def _advance(self, job: Job) -> None:
        """Starts whatever the job needs next."""
        self._unschedule(job)
        job.too_large_for = None
        record = job.record
        if job.safe:
            self._run(job, self._settle(job))
        elif job.raw and record.kind is Kind.PARKED and self.park(job, record.reason):
            pass  # It was parked while its source had it, and only needed to come back to be settled.
        elif job.error and job.raw and record.attempts and not isinstance(job.error, TooLargeError):
            self._run(job, self._reload(job))
        elif job.error:
            self._failed(job, job.error)
        elif job.size > self.ceiling:
            self._too_large(job, self._over_ceiling(job))
        else:
            self._due.append(job)

    def _begin_attempt(self, job: Job) -> None:
        self._sending += 1
        self._begun += 1
        scout = self.outage.scouting = self.outage.active
        self._run(job, self._attempt(job, self._begun, scout))
        if self.caught_up or scout or job.record.attempts or not job.raw or self.custody.heavy:
            asyncio.get_running_loop().call_soon(self.sink.flush)

    async def _attempt(self, job: Job, place: int, scout: bool) -> None:
        record, began = job.record, time.monotonic()
        try:
            item = job.item or self._records.message(record)
            answer = await self.sink.deliver(item, record.correlation)
        except ExitError:
            raise  # A copy could not be read, which is no fault of the sink's.
        except Exception as error:
            answer = Answer(Outcome.UNAVAILABLE, detail=described(error))
        finally:
            self._sending -= 1
            self.outage.scouting &= not scout
        record.attempts += 1
        if answer.ambiguous:
            answer = self._disambiguated(job, answer, scout)
        if self.on_attempt:
            self.on_attempt(answer.outcome, time.monotonic() - began)
        was_out = self.outage.active
        self.outage.note(answer, scout=scout)
        self._pacer.note(answer, 0 if was_out else self.outage.wait)
        if answer.outcome is Outcome.ACCEPTED:
            self._latest_accepted = max(self._latest_accepted, place)
            await self._accepted(job, answer)
        elif answer.outcome is Outcome.STOP:
            self.stop(CredentialError(answer.detail))
        elif job.withdrawn:
            self._end(job)
        elif answer.outcome is Outcome.UNAVAILABLE:
            self._unavailable(job, answer, scout)
        elif answer.outcome is Outcome.TOO_LARGE:
            self._too_large(job, answer)
        else:
            self._refused(job, answer, "refused")

    def _disambiguated(self, job: Job, answer: Answer, scout: bool) -> Answer:
        """It is the message's fault if the sink has accepted another that was sent after this one failed."""
        record = job.record
        others_pass = record.doubted_at is not None and self._latest_accepted > record.doubted_at
        known_bad = (record.outcome, record.status) == (Outcome.REFUSED, answer.status)
        record.doubted_at = self._begun
        if others_pass or (known_bad and not scout) or job.origin is Origin.REPLAY:
            return replace(answer, outcome=Outcome.REFUSED)
        return answer

    async def _accepted(self, job: Job, answer: Answer) -> None:
        self._events.about(job.record, "delivered", status=answer.status, attempt=job.record.attempts)
        self.custody.note_acceptance(job)
        if job.raw and not job.withdrawn:
            await self._settle(job)
        else:
            self._end(job)

    async def _settle(self, job: Job) -> None:
        assert job.raw
        self.custody.held.pop(job, None)
        try:
            await job.raw.settle()
        except Exception as error:
            job.settle_failures += 1
            job.settle_error = described(error)
            self.custody.hold(job)
            quietly = not is_milestone(job.settle_failures)
            self._events.about(job.record, "settle_failed", detail=job.settle_error, quietly=quietly)
            self._later(job, self._backoff.delay(job.settle_failures))
            return
        if job.record.kind is Kind.PARKED and not job.withdrawn:
            job.record.at_source = False
            self._records.save(job.record)
        self._end(job)

    def _unavailable(self, job: Job, answer: Answer, scout: bool) -> None:
        news = self.custody.note(job, answer)
        self._report(job, "unavailable", answer, news or (scout and is_milestone(self.outage.failures)))
        if job.origin is Origin.SCOUT and answer.ambiguous:
            self._return_copy(job)
        else:
            self._due.append(job)

    def _refused(self, job: Job, answer: Answer, event: str) -> None:
        record = job.record
        news = self.custody.note(job, answer)
        self._report(job, event, answer, news or is_milestone(record.refusals))
        out_of_chances = self._park_after and record.refusals >= self._park_after and not job.error
        if not job.raw:
            self._return_copy(job)
        elif job.raw.takes_back(answer):
            self.release(job)
        elif not (out_of_chances and self.park(job, f"it was refused {record.refusals} times")):
            self.custody.hold(job)
            self._later(job, max(self._backoff.delay(record.refusals), answer.retry_after or 0))

    def _too_large(self, job: Job, answer: Answer) -> None:
        self._report(job, "too_large", answer, self.custody.note(job, answer))
        if not job.raw:
            return self._return_copy(job)
        policy = job.raw.too_large()
        if policy is Oversize.PASS_OVER:
            return self.release(job)
        may_park = (
            policy is Oversize.HOLD_OR_PARK and self._park_after and self.custody.copies.attach_body(job)
        )
        if not (may_park and self.park(job, "it is too large")):
            job.too_large_for = self.ceiling
            self.custody.hold(job)
            self._later(job, TOO_LARGE_RETRY)
        return None

    def _over_ceiling(self, job: Job) -> Answer:
        detail = f"{job.size} bytes, over the ceiling of {self.ceiling}"
        return Answer(Outcome.TOO_LARGE, detail=detail)

    def _failed(self, job: Job, error: Exception) -> None:
        if isinstance(error, TooLargeError):
            return self._too_large(job, self._over_ceiling(job))
        job.record.attempts += 1
        error_class = self.connector.manifest.error_class(error)
        if error_class is ErrorClass.CREDENTIAL:
            self.stop(CredentialError(str(error)))
        elif not (error_class is ErrorClass.PERMANENT and self.park(job, described(error))):
            self._refused(job, Answer(Outcome.REFUSED, detail=described(error)), "failed")
        return None

    async def _reload(self, job: Job) -> None:
        try:
            item = await self.connector.reload(job.raw)
            if not isinstance(item, self.sink.accepts):
                raise TypeError(f"the sink takes no {type(item).__name__}")
        except Exception as error:
            job.error = error
        else:
            job.item, job.error = item, None
            job.record.identity, job.record.size = item.identity, item.size
        if job.withdrawn:
            self._end(job)
        elif job.error:
            self._failed(job, job.error)
        else:
            self._advance(job)

    def _return_copy(self, job: Job) -> None:
        self._end(job)
        self.custody.stand_ins.put_back(job)

    def _withdrawn(self, job: Job) -> None:
        assert job.raw
        if not job.safe:
            self._events.about(job.record, "withdrawn", detail=job.raw.withdrawn)
        if job.task:
            self.let_go += 1
            self.custody.give_back(job)
            self._room_made.set()
        else:
            self.release(job)
        # Not at once: the source may be about to withdraw the next in line too.
        asyncio.get_running_loop().call_soon(self.dispatch)

    def _report(self, job: Job, event: str, answer: Answer, news: bool) -> None:
        record = job.record
        self._events.about(
            record,
            event,
            status=answer.status,
            attempt=record.attempts,
            detail=answer.detail,
            quietly=not news,
        )

    def _run(self, job: Job, work: Coroutine[None, None, None]) -> None:
        job.task = asyncio.create_task(self._supervised(job, work))

    async def _supervised(self, job: Job, work: Coroutine[None, None, None]) -> None:
        try:
            await work
        except Exception as error:
            self.stop(error)
        finally:
            if job.task is asyncio.current_task():
                job.task = None
        if job.withdrawn and not job.task and job in self.custody.jobs:
            self._end(job)
        self.dispatch()

    def _later(self, job: Job, delay: float) -> None:
        job.timer = asyncio.get_running_loop().call_later(delay, self._on_timer, job)

    def _on_timer(self, job: Job) -> None:
        self._advance(job)
        self.dispatch()

    def _unschedule(self, job: Job) -> None:
        if job.timer:
            job.timer.cancel()
            job.timer = None
        elif job in self._due:
            self._due.remove(job)

    def _end(self, job: Job) -> None:
        self._unschedule(job)
        self.custody.end(job)
        self._room_made.set()
