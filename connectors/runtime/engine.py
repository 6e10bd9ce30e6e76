"""Runs a pump from start to end."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from connectors.runtime.errors import AbandonedError
from connectors.runtime.pump import Pump

TICK = 0.25
IDLE_TICK = 1.0
"""A slower tick while idle, so that many idle connectors do not keep a machine busy."""
DRAIN_DEADLINE = 10.0


async def drive(
    pump: Pump,
    work: Awaitable[None],
    *,
    patience: float | None = None,
    on_tick: Callable[[], None] | None = None,
) -> bool:
    """Runs until `work` returns (True), the pump is stopped, or `patience` seconds pass without progress.

    Whatever ends it, requests in flight get to finish. An error that stopped the pump is raised last.
    """

    def ended(task: asyncio.Future[None]) -> None:
        error = None if task.cancelled() else task.exception()
        pump.stop(error if isinstance(error, Exception) else None)

    feeding = asyncio.ensure_future(work)
    feeding.add_done_callback(ended)
    progress, progressed_at = pump.steps, time.monotonic()
    settled = -1
    try:
        while not pump.stopping.is_set():
            pump.tick()
            if on_tick:
                on_tick()
            is_idle = patience is None and pump.is_drained and pump.custody.settled == settled
            settled = pump.custody.settled
            if pump.steps != progress:
                progress, progressed_at = pump.steps, time.monotonic()
            if patience is not None and time.monotonic() - progressed_at > patience:
                break
            with suppress(TimeoutError):
                async with asyncio.timeout(IDLE_TICK if is_idle else TICK):
                    await pump.stopping.wait()
    finally:
        finished = feeding.done()
        pump.stop()
        feeding.cancel()
        await pump.drain(0 if isinstance(pump.fatal, AbandonedError) else DRAIN_DEADLINE)
        await asyncio.wait([feeding], timeout=1)
    if pump.fatal:
        raise pump.fatal
    return finished
