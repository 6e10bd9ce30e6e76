"""A connector's process, from taking the state directory to the exit code."""

import asyncio
import signal
from collections.abc import Callable
from importlib.metadata import version

import uvloop

from connectors.runtime import last_run
from connectors.runtime.actions import Actions
from connectors.runtime.assembly import Assembly, assemble
from connectors.runtime.clock import ClockWatch
from connectors.runtime.control import listening
from connectors.runtime.engine import drive
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.intake import take_in
from connectors.runtime.settings import Settings
from connectors.runtime.state import StateDirectory

Watcher = Callable[[Assembly], None]


def run(settings: Settings, *, once_within: float | None = None, watcher: Watcher | None = None) -> None:
    """Returns after a signal, or once everything is delivered. Any other end raises.

    With `once_within`, it delivers what is there now, and gives up after that long without progress.
    """
    state = StateDirectory(settings.state_path)
    with state.hold(), last_run.recorded(state.last_run):
        uvloop.run(_serve(settings, once_within, watcher))


async def _serve(settings: Settings, patience: float | None, watcher: Watcher | None) -> None:
    async with assemble(settings, once=patience is not None) as parts:
        actions, clock = Actions(parts), ClockWatch(parts.events.log)
        signalled = False

        def on_signal() -> None:
            nonlocal signalled
            signalled = True
            parts.pump.stop()

        def on_tick() -> None:
            parts.history.flush()
            actions.observer.look()
            clock.look()
            last_run.still_alive(parts.state.last_run)
            if watcher:
                watcher(parts)

        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, on_signal)
        try:
            async with listening(parts.state.socket, actions, parts.events.log):
                finished = await drive(parts.pump, _work(parts), patience=patience, on_tick=on_tick)
            left = None if patience is None or signalled else _left_over(parts, finished, patience)
        finally:
            await parts.connector.aclose()
            on_tick()
            counts = parts.events.counts
            if counts["started"]:
                parts.events.emit("stopped", {"delivered": counts["delivered"]})
        if left:
            raise ExitError(ExitCode.TRY_LATER, left)


async def _work(parts: Assembly) -> None:
    await parts.connector.open()
    await parts.pump.sink.open()
    parts.events.emit("started", {"source": parts.settings.source.type, "version": version("doorstep")})
    if parts.pump.paused:
        parts.events.log.warning("paused", detail="Nothing is sent until `doorstep resume`.")
    await take_in(parts.connector, parts.pump)


def _left_over(parts: Assembly, finished: bool, patience: float) -> str | None:
    status = parts.context.status
    if not finished:
        held = parts.pump.obstacle()
        why = "it is paused" if parts.pump.paused else status.trouble or "the source has more to give"
        if held:
            why = f"{held.identity}: {held.last_words or parts.pump.outage.answer}"
        return f"Gave up after {patience:g} s without progress ({why}). Nothing was lost; run it again."
    if status.passed_over:
        name, reason = next(iter(status.passed_over.items()))
        return f"Left {len(status.passed_over)} undelivered at the source, such as {name}: {reason}."
    if parked := parts.events.counts["parked"]:
        return f"Parked {parked} undelivered. See them with `doorstep parked list`."
    return None
