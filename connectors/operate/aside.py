"""Running what may hang, such as a dead mount or a plugin, so that it holds up nothing else."""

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

_places = threading.BoundedSemaphore(MOST_AT_ONCE)


def in_thread(work: Callable[[], Awaitable[T]]) -> "asyncio.Future[T]":
    """With an event loop of its own. Unlike a pool's, a thread that hangs lets the process end."""
    return asyncio.wrap_future(_started(work))


def _started(work: Callable[[], Awaitable[T]]) -> Future[T]:
    result: Future[T] = Future()

    async def finish() -> None:
        # Not after the loop has closed, which waits for whatever the work left hanging.
        try:
            result.set_result(await work())
        except Exception as error:
            result.set_exception(error)
        except BaseException as error:  # Such as a plugin's exit, which must not end the caller.
            result.set_exception(RuntimeError(f"it ended with {type(error).__name__}"))

    def run() -> None:
        try:
            with asyncio.Runner() as runner:
                runner.run(finish())
        except OSError as error:  # There was no descriptor left for a loop.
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
    """Work that is overdue is cancelled. If it is stuck in a call that blocks, it is left behind."""

    async def bounded() -> Any:
        async with asyncio.timeout(deadline):
            value = work()
            return await value if inspect.isawaitable(value) else value

    if not _places.acquire(blocking=False):
        raise ExitError(
            ExitCode.TRY_LATER, f"{MOST_AT_ONCE} requests are still waiting for an answer. Try again later."
        )
    result = _started(bounded)
    result.add_done_callback(lambda _: _places.release())
    try:
        async with asyncio.timeout(deadline + _GRACE):
            return await asyncio.wrap_future(result)
    except TimeoutError:
        raise ExitError(
            ExitCode.TRY_LATER,
            f"It did not finish within {deadline:g} s. Look for a wrong address, a firewall or a hung "
            "mount, and try again.",
        ) from None
