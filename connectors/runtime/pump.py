"""The steps of a message: taking it in, trying it, acting on the answer, and settling it."""

import time
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any

from connectors.contract import (
    Answer,
    BaseConnector,
    Bulk,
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
from connectors.runtime.admission import Attempt
from connectors.runtime.custody import Custody
from connectors.runtime.errors import DamagedError, ExitError
from connectors.runtime.events import Events
from connectors.runtime.job import Job, Origin, Phase
from connectors.runtime.policy import Action, action_for
from connectors.runtime.records import Records
from connectors.runtime.relayed import Relayed
from connectors.runtime.scheduler import Scheduler
from connectors.runtime.settings import DeliverySettings
from connectors.runtime.store import Kind, Record
from gateway_client import MEMORY_GUARD

TOO_LARGE_RETRY = 300.0


class Pump(Scheduler):
    """Carries messages from any source to any sink, without knowing the type of either.

    `fanout.Router` changes what it does with a job by overriding `send`, `ceiling_for` and `park_by_policy`,
    and the scheduler's `enter_phase` and `end_job`.
    """

    connector: BaseConnector[Any, Any]
    """Set after construction, because the source is built with a view of this pump."""
    runs_ahead = False

    def __init__(
        self,
        sink: Sink,
        delivery: DeliverySettings,
        records: Records,
        events: Events,
        lanes: int | None = None,
    ) -> None:
        super().__init__(sink, delivery, Custody(sink, records, events, lanes or sink.window))
        self.caught_up = False
        self.returned_to_source = 0
        """How many items went back to the source undelivered."""
        self.ticked_at = time.monotonic()
        self.on_attempt: Callable[[Outcome, float], None] | None = None
        """Called with each attempt's outcome, and how many seconds it took."""
        self.on_delivered: Callable[[Job], None] | None = None
        """Called for each of the source's messages that has been delivered."""
        self.before_settling: Callable[[], None] = lambda: None
        """Raises while a replica is without its lease. Settling is then retried."""
        self._backoff = delivery.backoff
        self._park_after = delivery.park_after
        self._records = records
        self._events = events

    @property
    def ceiling(self) -> int:
        return self.sink.ceiling

    @property
    def window(self) -> int:
        return self.sink.window

    @property
    def url_varies(self) -> bool:
        return self.sink.url_varies

    @property
    def placeholders(self) -> frozenset[str]:
        return self.sink.placeholders

    def takes_apart(self, name: str | None, content_type: str | None) -> bool:
        return False

    @property
    def state(self) -> SinkState:
        return self.state_of(None)

    def state_of(self, line: str | None) -> SinkState:
        if self.paused or self.waiting_for_sink:
            return SinkState.UNAVAILABLE
        stuck = chain((job.record for job in self.custody.held), self.custody.returns.copies)
        return SinkState.REFUSING if any(line in (None, r.line) for r in stuck) else SinkState.FLOWING

    @property
    def waiting_for_sink(self) -> bool:
        """True in an outage, but only while there is something to send that could show when it ends."""
        if not self.outage.active:
            return False
        return bool(
            self._due
            or self.admission.sending
            or (not self.custody.jobs and self.custody.stand_ins.next_scout())
        )

    @property
    def has_room(self) -> bool:
        return self.custody.has_room_for(self.sink.window + self.connector.lookahead)

    @property
    def steps(self) -> int:
        """A count that rises whenever work gets done, by which `--once` tells progress from a stall."""
        return self.custody.settled + self.connector.context.status.progress

    @property
    def is_drained(self) -> bool:
        """Everything that was taken from the source has reached its sink, or is parked."""
        return not self.custody.jobs

    def obstacle(self) -> Record | None:
        """The message that holds the queue: refused, first in an outage, or withdrawn after failing."""
        waiting = (job for job in self.custody.jobs if self.outage.active and job.origin is not Origin.REPLAY)
        if job := next(chain(self.custody.held, waiting), None):
            return job.record
        return next(
            (record for record in self.custody.returns.copies if record.refusals or record.outcome), None
        )

    def take(self, event: Lease | Failed, earlier: Record | None = None) -> None:
        if isinstance(event, Lease) and not isinstance(event.item, self.sink.accepts):
            event = Failed(event.raw, TypeError(f"the sink takes no {type(event.item).__name__}"))
        self.caught_up = False
        job = self.custody.take_in(event, earlier)
        event.raw.on_withdrawal = partial(self._withdrawn, job)
        if job.withdrawn:
            self._withdrawn(job)
        self.dispatch()

    def catch_up(self, *, complete: bool, line: str | None = None) -> None:
        self.caught_up = True
        if complete:
            self.custody.source_has_no_more(line)
        self.dispatch()
        self._loop.call_soon(self.sink.flush)

    def tick(self) -> None:
        """Periodic upkeep: retries failed writes, and wakes too-large jobs whose ceiling has changed."""
        self.ticked_at = time.monotonic()
        self.custody.tidy()
        for job in list(self.custody.held):
            if job.phase is Phase.BACKING_OFF and job.too_large_for not in (None, self.ceiling_for(job)):
                self._advance(job)
        self.dispatch()

    def retry_now(self) -> None:
        self.outage.end_wait()
        self._routes.retry_now()
        for job in list(self.custody.jobs):
            if job.phase is Phase.BACKING_OFF:
                self._advance(job)
        self.dispatch()

    def park(self, job: Job, reason: str) -> bool:
        """Parks a message and then settles it. False if it could not be saved."""
        parked = self.custody.park(job, reason)
        if not job.raw:
            self.end_job(job)
        elif parked:
            self._run(job, Phase.SETTLING, self._settle(job))
        return parked

    def release(self, job: Job) -> None:
        """Leaves a message with its source, undelivered."""
        self.returned_to_source += 1
        self.custody.give_back(job)
        self.end_job(job)

    # Extension points.

    def send(self, job: Job) -> None:
        """Starts delivering a job that has passed every check. Here it waits for its attempt."""
        self.enter_phase(job, Phase.DUE)

    def ceiling_for(self, job: Job) -> int:
        """The size in bytes above which the job is too large to be given to `send`."""
        own = job.destination and job.destination.ceiling
        return own.bytes if own else self.sink.ceiling

    def park_by_policy(self, job: Job, too_large: bool) -> bool:
        """Parks a job that has used up `park_after`. False if that failed, so that the job is held."""
        if too_large:
            return self.custody.copies.attach_body(job) and self.park(job, "it is too large")
        return self.park(job, f"it was refused {job.record.refusals} times")

    # A job's steps.

    def _advance(self, job: Job) -> None:
        job.too_large_for = None
        record = job.record
        if job.safe:
            self._run(job, Phase.SETTLING, self._settle(job))
        elif job.raw and record.kind is Kind.PARKED and self.park(job, record.reason):
            pass  # It was parked while its source had it, so it only needs settling now.
        elif job.error and job.raw and record.attempts and not isinstance(job.error, TooLargeError):
            self._run(job, Phase.RELOADING, self._reload(job))
        elif job.error:
            self._failed(job, job.error)
        elif job.objection:
            record.attempts += 1
            self._follow(job, Answer(Outcome.REFUSED, detail=job.objection))
        elif job.size > self.ceiling_for(job):
            self._follow(job, self._over_ceiling(job))
        elif job.destination and job.origin is not Origin.REPLAY and self._routes.is_down(job):
            self._await_url(job)
            self._put_off(job)
        else:
            self.send(job)

    def _await_url(self, job: Job, answer: Answer | None = None) -> None:
        self.enter_phase(job, Phase.AWAITING_URL)
        self._routes.wait(job, answer)
        self.custody.lanes.step_aside(job)
        self._room_made.set()

    def _try_url(self, job: Job) -> None:
        if not (self._routes.is_down(job) and self._put_off(job)):
            self.enter_phase(job, Phase.DUE)
        self._loop.call_soon(self.dispatch)

    def _put_off(self, job: Job) -> bool:
        """Asks the source to keep a job that would block a lane while its URL is down. True if it agreed."""
        reason = "its URL is unavailable, and too many wait for one"
        if job.raw and self.custody.lanes.blocks_needlessly(job) and (recall := job.raw.put_off(reason)):
            self._routes.recalls.add(recall)
            self._events.about(job.record, "set_aside", detail=reason)
            self.release(job)
        return job.ended

    def _begin_attempt(self, job: Job) -> None:
        attempt = self.admission.begin()
        self._run(job, Phase.SENDING, self._attempt(job, attempt))
        if self.caught_up or attempt.is_scout or job.record.attempts or not job.raw or self.custody.heavy:
            self._loop.call_soon(self.sink.flush)

    async def _attempt(self, job: Job, attempt: Attempt) -> None:
        record = job.record
        try:
            item = job.item or self._records.message(record)
            assert not isinstance(item, Bulk)
            answer = await self.sink.deliver(item, record.correlation)
        except DamagedError as error:
            self.end_job(job)
            self.custody.stand_ins.park_damaged(record, error)
            return
        except ExitError:
            raise  # A stored body could not be read, which is not the sink's fault.
        except Exception as error:
            answer = Answer(Outcome.UNAVAILABLE, detail=described(error))
        finally:
            self.admission.end(attempt)
        record.attempts += 1
        if answer.ambiguous:
            answer = self.admission.disambiguated(job, answer, attempt)
        if self.on_attempt:
            self.on_attempt(answer.outcome, time.monotonic() - attempt.began)
        if (delay := self.admission.note(job, answer, attempt)) is not None:
            self._later(job, delay)
            return
        self._routes.note(job, answer)
        self._follow(job, answer, scout=attempt.is_scout)
        if answer.outcome is Outcome.ACCEPTED and not job.ended:
            await self._settle(job)

    def _follow(self, job: Job, answer: Answer, *, scout: bool = False) -> None:
        """Records an answer, and carries out the action that the policy chooses for it."""
        record, too_large = job.record, answer.outcome is Outcome.TOO_LARGE
        self.custody.note(job, answer, outage_milestone=scout and is_milestone(self.outage.failures))
        park_after = self._park_after
        if isinstance(job.raw, Relayed):
            job.raw.on_answer(answer, record)
            park_after = 1 if job.raw.parks_at_once else park_after
        elif self.on_delivered and answer.outcome is Outcome.ACCEPTED:
            self.on_delivered(job)
        match action_for(
            answer,
            job.origin,
            withdrawn=job.withdrawn,
            source_wants=_ask_source(job, answer),
            refusals=record.refusals,
            park_after=park_after,
        ):
            case Action.FINISH if job.raw and not job.withdrawn:
                self.enter_phase(job, Phase.SETTLING)  # `_attempt` goes on to settle it.
            case Action.FINISH | Action.ABANDON:
                self.end_job(job)
            case Action.STOP:
                self.stop(CredentialError(answer.detail))
            case Action.AWAIT_SINK:
                self.enter_phase(job, Phase.DUE)
            case Action.AWAIT_URL:
                self.custody.hold(job)
                self._await_url(job, answer)
            case Action.PUT_BACK:
                self.end_job(job)
                self.custody.stand_ins.put_back(job)
            case Action.GIVE_BACK:
                self.release(job)
            case Action.PARK if self.park_by_policy(job, too_large):
                pass
            case Action.PARK | Action.HOLD:
                self.custody.hold(job)
                job.too_large_for = self.ceiling_for(job) if too_large else None
                backoff = max(self._backoff.delay(record.refusals), answer.retry_after or 0)
                self._later(job, TOO_LARGE_RETRY if too_large else backoff)

    async def _settle(self, job: Job) -> None:
        assert job.raw
        self.custody.held.pop(job, None)
        try:
            self.before_settling()
            await job.raw.settle()
        except Exception as error:
            job.settle_failures += 1
            job.settle_error = described(error)
            self.custody.hold(job)
            quietly = not is_milestone(job.settle_failures)
            self._events.about(job.record, "settle_failed", detail=job.settle_error, quietly=quietly)
            self._later(job, self._backoff.delay(job.settle_failures))
            return
        if job.record.only_needs_settling and not job.withdrawn:
            self.custody.returns.await_confirmation(job.record, job.raw)
        self.end_job(job)

    def _over_ceiling(self, job: Job) -> Answer:
        ceiling = self.ceiling_for(job)
        limit = "the fixed limit of 128 MiB" if ceiling == MEMORY_GUARD else f"the ceiling of {ceiling}"
        return Answer(Outcome.TOO_LARGE, detail=f"{job.size} bytes, over {limit}")

    def _failed(self, job: Job, error: Exception) -> None:
        if isinstance(error, TooLargeError):
            return self._follow(job, self._over_ceiling(job))
        job.record.attempts += 1
        error_class = self.connector.manifest.error_class(error)
        if error_class is ErrorClass.CREDENTIAL:
            self.enter_phase(job, Phase.SUSPENDED)
            self.stop(CredentialError(str(error)))
        elif not (error_class is ErrorClass.PERMANENT and self.park(job, described(error))):
            self._follow(job, Answer(Outcome.REFUSED, detail=described(error)))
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
            self.custody.address(job)
        if job.withdrawn:
            self.end_job(job)
        elif job.error:
            self._failed(job, job.error)
        else:
            self._advance(job)

    def _withdrawn(self, job: Job) -> None:
        assert job.raw
        if not (job.safe or isinstance(job.raw, Relayed)):
            self._events.about(job.record, "withdrawn", detail=job.raw.withdrawn)
        if job.working:
            self.returned_to_source += 1
            self.custody.give_back(job)
            self._room_made.set()
        else:
            self.release(job)
        # Dispatch only later: the source may be about to withdraw the next job in line too.
        self._loop.call_soon(self.dispatch)


def _ask_source(job: Job, answer: Answer) -> Oversize:
    """Tells the source that the sink has refused its item, and returns the source's rule for that case."""
    if not job.raw or job.withdrawn or answer.outcome not in (Outcome.REFUSED, Outcome.TOO_LARGE):
        return Oversize.HOLD
    if answer.outcome is Outcome.TOO_LARGE:
        return job.raw.too_large()
    if job.raw.takes_back(answer):
        return Oversize.PASS_OVER
    return Oversize.HOLD if job.error else Oversize.HOLD_OR_PARK
