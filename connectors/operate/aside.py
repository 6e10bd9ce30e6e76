"""Runs work that may hang, such as a dead mount or a plugin, in a thread where it blocks nothing else."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar, overload

from connectors.runtime.errors import ExitCode, ExitError

T = TypeVar("T")

MOST_AT_ONCE = 64
_GRACE = 2.0

_free_threads = threading.BoundedSemaphore(MOST_AT_ONCE)


def in_thread(work: Callable[[], Awaitable[T]]) -> "asyncio.Future[T]":
    """Runs `work` in a daemon thread with its own loop, so that a hang cannot keep the process alive."""
    return asyncio.wrap_future(_started(work))


def _started(work: Callable[[], Awaitable[T]]) -> Future[T]:
    result: Future[T] = Future()

    async def finish() -> None:
        # Set the result inside the loop: closing it waits for whatever the work left hanging.
        try:
            result.set_result(await work())
        except Exception as error:
            result.set_exception(error)
        except BaseException as error:  # Such as a plugin's sys.exit, which must not end the caller.
            result.set_exception(RuntimeError(f"it ended with {type(error).__name__}"))

    def run() -> None:
        try:
            with asyncio.Runner() as runner:
                runner.run(finish())
        except OSError as error:  # No file descriptor was left for an event loop.
            if not result.done():
                result.set_exception(error)

    result.set_running_or_notify_cancel()
    try:
        threading.Thread(target=run, daemon=True).start()
    except RuntimeError as error:
        result.set_exception(error)
    return result


@overload
async def within(deadline: float, work: Callable[[], Awaitable[T]]) -> T: ...
@overload
async def within(deadline: float, work: Callable[[], T]) -> T: ...
async def within(deadline: float, work: Callable[[], Any]) -> Any:
    """Runs `work` in a thread, and cancels it at the deadline. If it is blocked, the thread is abandoned."""

    async def bounded() -> Any:
        async with asyncio.timeout(deadline):
            value = work()
            return await value if inspect.isawaitable(value) else value

    if not _free_threads.acquire(blocking=False):
        raise ExitError(
            ExitCode.TRY_LATER, f"{MOST_AT_ONCE} requests are still waiting for an answer. Try again later."
        )
    result = _started(bounded)
    result.add_done_callback(lambda _: _free_threads.release())
    try:
        async with asyncio.timeout(deadline + _GRACE):
            return await asyncio.wrap_future(result)
    except TimeoutError:
        raise ExitError(
            ExitCode.TRY_LATER,
            f"It did not finish within {deadline:g} s. Look for a wrong address, a firewall or a hung "
            "mount, and try again.",
        ) from None
