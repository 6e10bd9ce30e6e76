"""Threads for blocking calls. They take work in batches, and a hung one does not keep the process alive."""

import asyncio
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

_SLOW_CALL = 0.0004
_QUICK_CALL = 0.0001
_FEW_CALLS = 16
_LONGEST_WAIT = 0.005
"""Python's own switch interval: any thread may already stall the event loop for this long."""
_SUPERVISE_EVERY = 0.02


class _Job(NamedTuple):
    future: asyncio.Future[Any]
    work: Callable[[], Any]
    calls: int


class Workers:
    """A thread pool that grows as calls slow down. Quick calls get one thread: more would fight for the GIL.

    Waking a thread, or the event loop, costs more than a quick call does. So all the work from one iteration
    of the loop is handed over as a batch, and its results come back together.

    While calls are quick, the loop blocks briefly for the batch, or the two threads would swap the GIL at
    each call. It never blocks for a thread that is already busy, so a hung call stalls it only once.
    """

    def __init__(self, most: int, timeout: float = math.inf) -> None:
        self._most = most
        self._timeout = timeout
        self._width = 1
        self._threads = self._awake = 0
        self._wakeups: SimpleQueue[bool] = SimpleQueue()
        self._asleep: SimpleQueue[SimpleQueue[bool]] = SimpleQueue()
        """A thread that runs out of work posts its wake-up queue here, which shows if it predates a `close`.
        """
        self._is_quick = self._is_awaited = False
        self._gathered: list[_Job] = []
        self._queue: deque[_Job] = deque()
        self._done: deque[tuple[asyncio.Future[Any], Any, Exception | None]] = deque()
        self._deadlines: dict[asyncio.Future[Any], float] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._has_progressed = False

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    def run(self, work: Callable[[], T], *, calls: int = 1, timeouts: float = 1) -> asyncio.Future[T]:
        """Runs `work`, which makes about `calls` system calls, on a thread.

        The future fails after `timeouts` times the timeout, though the work may still go on.
        """
        loop = self._loop
        future: asyncio.Future[T] = loop.create_future()
        if not self._gathered:
            loop.call_soon(self._hand_over)
        self._gathered.append(_Job(future, work, calls))
        self._deadlines[future] = time.monotonic() + timeouts * self._timeout
        return future

    def run_unwatched(self, work: Callable[[], object]) -> None:
        """Runs clean-up work that nobody awaits, with no deadline."""
        self.run(work, timeouts=math.inf)

    def close(self) -> None:
        """Ends the threads once they have finished the queued work. Later work starts new ones."""
        if self._gathered:
            self._hand_over()
        for _ in range(self._threads):
            self._wakeups.put(False)
        self._wakeups, self._threads, self._awake = SimpleQueue(), 0, 0

    def _hand_over(self) -> None:
        batch, self._gathered = self._gathered, []
        self._queue.extend(batch)
        self._timer = self._timer or self._loop.call_later(_SUPERVISE_EVERY, self._supervise)
        is_free = self._width == 1 and not self._awake
        self._is_awaited = is_free and self._is_quick and all(job.calls <= _FEW_CALLS for job in batch)
        self._wake()
        if self._is_awaited:
            self._wait_a_moment()

    def _wait_a_moment(self) -> None:
        with suppress(Empty):
            if self._awake:
                self._asleep.put(self._asleep.get(timeout=_LONGEST_WAIT))
        # Clear this first, so that a result that `_collect` misses is announced by its thread.
        self._is_awaited = False
        self._collect()

    def _wake(self) -> None:
        for _ in range(min(self._width - self._awake, len(self._queue))):
            if self._awake == self._threads and not self._start_thread():
                return
            self._awake += 1
            self._wakeups.put(True)

    def _start_thread(self) -> bool:
        try:
            threading.Thread(target=self._work, args=[self._wakeups], daemon=True).start()
        except (RuntimeError, MemoryError) as error:
            while self._queue and not self._threads:
                self._resolve(self._queue.popleft().future, None, error)
            return False
        self._threads += 1
        return True

    def _work(self, wakeups: SimpleQueue[bool]) -> None:
        while wakeups.get():
            while self._do_next():
                if self._width > 1:
                    self._notify_loop()
            self._asleep.put(wakeups)
            self._notify_loop()

    def _do_next(self) -> bool:
        try:
            future, work, calls = self._queue.popleft()
        except IndexError:
            return False
        if not future.done():
            began = time.monotonic()
            try:
                self._done.append((future, work(), None))
            except Exception as error:
                self._done.append((future, None, error))
            each = (time.monotonic() - began) / calls
            self._is_quick = each < _QUICK_CALL
            self._width = min(max(self._width + (each > _SLOW_CALL) - self._is_quick, 1), self._most)
        return True

    def _notify_loop(self) -> None:
        if not self._is_awaited:
            with suppress(RuntimeError):  # The loop has ended.
                self._loop.call_soon_threadsafe(self._collect)

    def _collect(self) -> None:
        while not self._asleep.empty():
            self._awake -= self._asleep.get() is self._wakeups
        while self._done:
            self._has_progressed = True
            self._resolve(*self._done.popleft())
        if self._queue:
            self._wake()

    def _resolve(self, future: asyncio.Future[Any], result: Any, error: Exception | None) -> None:
        self._deadlines.pop(future, None)
        if not future.done():
            future.set_exception(error) if error else future.set_result(result)

    def _supervise(self) -> None:
        """Adds threads if the queue is stuck behind a slow call, and fails calls past their deadline."""
        self._collect()
        if self._queue and not self._has_progressed:
            self._width = min(2 * max(self._width, self._awake), self._most)
            self._wake()
        self._has_progressed, now = False, time.monotonic()
        if late := [
            future for future, deadline in self._deadlines.items() if now > deadline or future.done()
        ]:
            for future in late:
                self._resolve(future, None, no_answer(self._timeout))
            with suppress(IndexError):  # While every thread hangs, nothing else empties the queue.
                while self._queue[0].future.done():
                    if not (job := self._queue.popleft()).future.done():
                        self._queue.appendleft(job)
        self._timer = self._loop.call_later(_SUPERVISE_EVERY, self._supervise) if self._deadlines else None


def no_answer(timeout: float) -> TimeoutError:
    return TimeoutError(f"no answer within {timeout:g} s")
