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
    result: Future[T] = Future()

    async def finish() -> None:
        try:
            result.set_result(await work())
        except Exception as error:
            result.set_exception(error)
        except SystemExit as error:
            result.set_exception(RuntimeError(repr(error)))

    result.set_running_or_notify_cancel()
    threading.Thread(target=lambda: asyncio.run(finish()), daemon=True).start()
    return asyncio.wrap_future(result)


@overload
async def within(deadline: float, work: Callable[[], Awaitable[T]]) -> T: ...
@overload
async def within(deadline: float, work: Callable[[], T]) -> T: ...
async def within(deadline: float, work: Callable[[], Any]) -> Any:
    """Work that is overdue is cancelled. If it is stuck in a call that blocks, it is left behind."""

    async def bounded() -> Any:
        try:
            async with asyncio.timeout(deadline):
                value = work()
                return await value if inspect.isawaitable(value) else value
        finally:
            _places.release()

    if not _places.acquire(blocking=False):
        raise ExitError(
            ExitCode.TRY_LATER, f"{MOST_AT_ONCE} requests are still waiting for an answer. Try again later."
        )
    try:
        async with asyncio.timeout(deadline + _GRACE):
            return await in_thread(bounded)
    except TimeoutError:
        raise ExitError(
            ExitCode.TRY_LATER,
            f"There was no end to it within {deadline:g} s. Look for a wrong address, a firewall or a hung "
            "mount, and try again.",
        ) from None
