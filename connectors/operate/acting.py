"""Has an action carried out: by the running daemon, or here if none runs."""

from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from connectors.runtime.actions import Actions
from connectors.runtime.assembly import assemble
from connectors.runtime.control import NoAnswerError, ask
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.settings import load_settings, locate
from connectors.runtime.state import StateDirectory

DEADLINE = 60.0


class Act(Protocol):
    def __call__(self, action: str, /, **arguments: Any) -> Awaitable[Any]: ...


def state_of(config: Path | None) -> StateDirectory:
    return StateDirectory(locate(config).state_path)


@asynccontextmanager
async def acting(config: Path | None, *, needs_daemon: bool = False) -> AsyncIterator[Act]:
    state = state_of(config)
    if state.holder():
        yield partial(_ask_daemon, state)
        return
    if needs_daemon:
        raise ExitError(ExitCode.NOT_DONE, f"No daemon is running with the state in {state.path}. Start it.")
    settings = load_settings(config)
    with state.hold():
        async with assemble(settings, silent=True) as parts:
            actions = Actions(parts)
            try:
                yield lambda action, /, **arguments: getattr(actions, action)(**arguments)
            finally:
                parts.pump.stop()
                await parts.pump.drain(0)
                await parts.connector.aclose()


async def act(config: Path | None, action: str, **arguments: Any) -> str:
    async with acting(config, needs_daemon=action in ("retry", "reload")) as carry_out:
        report = str(await carry_out(action, **arguments))
    location = locate(config)
    if location.state_dir or StateDirectory(location.state_path).last_run.exists():
        return report
    # Under systemd, the daemon gets a state directory that this shell knows nothing of.
    return (
        f"{report} This is recorded in {location.state_path}, where no daemon has run yet. It holds only "
        "for a daemon that uses that directory: to be sure, set state_dir in the config and run this again."
    )


async def _ask_daemon(state: StateDirectory, action: str, /, **arguments: Any) -> Any:
    try:
        return await ask(state.socket, action, DEADLINE + 2 * arguments.get("timeout", 0), **arguments)
    except NoAnswerError:
        raise ExitError(
            ExitCode.TRY_LATER,
            f"The process that holds {state.path} did not answer. It may be starting, stopping or frozen: "
            "see `doorstep status`, then try again.",
        ) from None
