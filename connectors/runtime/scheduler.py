"""Decides when each job takes its next step, and keeps its phase, task and timer in agreement."""

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress

from connectors.contract import Sink
from connectors.runtime.admission import Admission
from connectors.runtime.custody import Custody
from connectors.runtime.job import Job, Phase
from connectors.runtime.routes import Routes
from connectors.runtime.settings import DeliverySettings


class Scheduler(ABC):
    """The base of `Pump`, which supplies the steps. Call `dispatch` after changing a job's phase."""

    def __init__(self, sink: Sink, delivery: DeliverySettings, custody: Custody) -> None:
        self.sink = sink
        self.custody = custody
        self.admission = Admission(sink, delivery)
        self.outage = self.admission.outage
        self.paused = False
        self.fatal: Exception | None = None
        self.stopping = asyncio.Event()
        self.on_stop: Callable[[Exception | None], None] | None = None
        self.may_send: Callable[[], bool] = lambda: True
        """False while a replica is without its lease."""
        self._loop = asyncio.get_running_loop()  # Looking it up makes a system call.
        self._room_made = asyncio.Event()
        self._routes = Routes(delivery.backoff, self._try_url)
        self._due: deque[Job] = deque()
        self._wake_up: asyncio.TimerHandle | None = None

    @abstractmethod
    def _advance(self, job: Job) -> None:
        """Starts whatever the job needs next."""

    @abstractmethod
    def _begin_attempt(self, job: Job) -> None:
        """Sends a job that is due, now that admission allows an attempt."""

    @abstractmethod
    def _try_url(self, job: Job) -> None:
        """Retries a job whose URL was unavailable, now that its turn has come."""

    def dispatch(self) -> None:
        if self.paused or self.stopping.is_set() or not self.may_send():
            return
        if self.outage.active:
            self.custody.sink_is_away()
        while job := self.custody.lanes.next():
            if job.phase is Phase.IN_LINE:
                self._advance(job)
        while self._due and self.admission.has_room:
            if wait := self.admission.wait():
                if self._wake_up:
                    self._wake_up.cancel()
                self._wake_up = self._loop.call_later(wait, self.dispatch)
                return
            self._begin_attempt(self._due[0])

    def stop(self, error: Exception | None = None) -> None:
        self.fatal = self.fatal or error
        self.stopping.set()
        self._room_made.set()
        if self.on_stop:
            self.on_stop(error)

    async def drain(self, deadline: float) -> None:
        """Lets requests in flight finish and settles those that were accepted."""
        self._loop.call_soon(self.sink.flush)
        with suppress(TimeoutError):
            async with asyncio.timeout(deadline):
                while tasks := [job.task for job in self.custody.jobs if job.task]:
                    await asyncio.wait(tasks)
        await asyncio.gather(*map(self.interrupt, list(self.custody.jobs)))
        self.custody.safeguard()

    async def interrupt(self, job: Job) -> None:
        """Suspends a job, unless it ends first. `resume`, `park` or `release` must follow."""
        while job.task:
            # A task that is cancelled before its first step never runs its clean-up.
            self._loop.call_soon(job.task.cancel)
            await asyncio.wait([job.task])
        self._suspend(job)

    async def until(self, condition: Callable[[], object]) -> None:
        """Waits for a condition, checking it whenever a job or its lease ends, or the pump stops."""
        while not condition():
            self._room_made.clear()
            await self._room_made.wait()

    def resume(self, job: Job) -> None:
        self._later(job, 0)

    def end_job(self, job: Job) -> None:
        """Every job ends here. An extension point, for a subclass that keeps more state about a job."""
        self.enter_phase(job, Phase.ENDED)
        self.custody.end(job)
        self._room_made.set()

    def enter_phase(self, job: Job, phase: Phase) -> None:
        """Every change of phase is made here, and cancels the old phase's wait. An extension point."""
        if job.timer:
            job.timer.cancel()
            job.timer = None
        elif job.phase is Phase.DUE:
            self._due.remove(job)
        elif job.phase is Phase.AWAITING_URL:
            self._routes.leave(job)
        job.phase = phase
        if phase is Phase.DUE:
            self._due.append(job)

    def _run(self, job: Job, phase: Phase, work: Coroutine[None, None, None]) -> None:
        self.enter_phase(job, phase)
        job.task = self._loop.create_task(self._supervised(job, work))

    async def _supervised(self, job: Job, work: Coroutine[None, None, None]) -> None:
        try:
            await work
        except Exception as error:
            self.stop(error)
        finally:
            if job.task is asyncio.current_task(self._loop):
                job.task = None
                if job.working or job.withdrawn:
                    self._suspend(job)
        self.dispatch()

    def _later(self, job: Job, delay: float) -> None:
        self.enter_phase(job, Phase.BACKING_OFF)
        job.timer = self._loop.call_later(delay, self._on_timer, job)

    def _on_timer(self, job: Job) -> None:
        self._advance(job)
        self.dispatch()

    def _suspend(self, job: Job) -> None:
        """Suspends a job. A withdrawn job has nothing left to wait for, and ends instead."""
        if job.ended:
            return
        if job.withdrawn:
            self.end_job(job)
        else:
            self.enter_phase(job, Phase.SUSPENDED)
