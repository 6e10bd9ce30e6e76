"""Carries out an operator's action: through the running daemon, or in this process if none runs."""

import asyncio
import shlex
import time
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import ExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from pydantic import TypeAdapter, ValidationError

from connectors.contract import BaseConnector, connector_class
from connectors.operate.each import Outcomes, in_folder
from connectors.operate.inspecting.status import all_held
from connectors.runtime.actions import acting_alone
from connectors.runtime.control import NoAnswerError, ask
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.settings import load_settings, locate
from connectors.runtime.snapshot import Snapshot
from connectors.runtime.state import StateDirectory, StateHeldError
from connectors.runtime.store import Record
from gateway_client.config import ConfigError, Period

DEADLINE = 60.0
_START_DEADLINE = 10.0
"""How long a daemon may take from locking the state directory to listening for commands."""
END_OF_TIME = datetime(9999, 1, 1, tzinfo=UTC)


class NotRunningError(ExitError):
    def __init__(self, state: StateDirectory) -> None:
        super().__init__(ExitCode.NOT_DONE, f"No daemon is running with the state in {state.path}. Start it.")


class Act(Protocol):
    def __call__(self, action: str, /, **arguments: Any) -> Awaitable[Any]: ...


def state_of(config: Path | None) -> StateDirectory:
    return StateDirectory(locate(config).state_path)


@asynccontextmanager
async def acting(config: Path | None, *, needs_daemon: bool = False) -> AsyncIterator[Act]:
    if not (location := locate(config)).cluster.is_used:
        async with _acting_here(config, needs_daemon=needs_daemon) as carry_out:
            yield carry_out
        return
    from connectors.operate.replicas.acting import acting_on_replicas

    async with acting_on_replicas(config, location) as replicas:
        yield replicas.carry_out


@asynccontextmanager
async def _acting_here(config: Path | None, *, needs_daemon: bool) -> AsyncIterator[Act]:
    state = state_of(config)
    with ExitStack() as lock:
        while not await _daemon_listens(state):
            if needs_daemon:
                raise NotRunningError(state)
            settings = load_settings(config)
            with suppress(StateHeldError):  # A daemon has started meanwhile.
                lock.enter_context(state.hold())
                break
        else:
            yield partial(_ask_daemon, state)
            return
        async with acting_alone(settings) as actions:
            yield lambda action, /, **arguments: getattr(actions, action)(**arguments)


async def act(config: Path | None, action: str, **arguments: Any) -> str:
    # A replica reloads the config that is on its own machine.
    where = _acting_here if action == "reload" else acting
    async with where(config, needs_daemon=action in ("retry", "reload")) as carry_out:
        report = str(await carry_out(action, **arguments))
    location = locate(config)
    if (
        location.state_dir
        or location.cluster.is_used
        or StateDirectory(location.state_path).last_run.exists()
    ):
        return report
    # The command may have used the wrong directory: systemd can give a daemon one that this shell lacks.
    return (
        f"{report} This is recorded in {location.state_path}, where no daemon has run yet. It holds only "
        "for a daemon that uses that directory: to be sure, set state_dir in the config and run this again."
    )


async def park_if_held(config: Path, correlation: str, sink: str | None = None) -> str:
    """Parks the held message only if it is still the one that the operator saw."""
    async with acting(config) as carry_out:
        now = all_held(Snapshot.model_validate(await carry_out("status")))
        held = next((held for held in now if not sink or held.sink == sink), None)
        if held and (held.correlation, held.sink) != (correlation, sink):
            raise ExitError(ExitCode.NOT_DONE, "Another message is held now. Look at it before you park it.")
        return str(await carry_out("park", **for_sink(sink)))


def for_sink(sink: str | None) -> dict[str, str]:
    """The `sink` argument, left out if unset: a daemon still running an earlier release would reject it."""
    return {"sink": sink} if sink else {}


async def for_each(
    config: Path, records: Iterable[Record], action: str, **arguments: Any
) -> AsyncIterator[str | ExitError]:
    """Acts on each record. A refusal is yielded and the rest go on; a failing door or state raises."""
    async with acting(config) as carry_out:
        for record in records:
            try:
                yield str(await carry_out(action, record_id=record.id, **arguments))
            except ExitError as error:
                if error.code is not ExitCode.NOT_DONE:
                    raise
                yield error


def abilities(source_type: str) -> set[str]:
    """Which of `resend`, `skip` and `preview` this type of source supports."""
    connector = connector_class(source_type)
    optional = ("resend", "skip", "preview")
    return {name for name in optional if getattr(connector, name) is not getattr(BaseConnector, name)}


def moment(text: str) -> datetime:
    """Parses a local time, or an age such as "30d". Raises `ValueError`."""
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).astimezone()
    # An age needs a unit: a bare number could be a year or a timestamp, and "12:30" a time of day.
    if text[-1:].isalpha():
        with suppress(ValidationError, OverflowError):
            return datetime.now(UTC) - timedelta(seconds=TypeAdapter(Period).validate_python(text))
    raise ValueError('write a local time such as "2025-01-31" or "2025-01-31 18:00", or an age such as "30d"')


async def _ask_daemon(state: StateDirectory, action: str, /, **arguments: Any) -> Any:
    try:
        return await ask(state.socket, action, DEADLINE + 2 * arguments.get("timeout", 0), **arguments)
    except NoAnswerError:
        raise _no_answer(state) from None


async def _daemon_listens(state: StateDirectory) -> bool:
    """Waits for the state's holder to answer a status request. False if nothing holds the state."""
    give_up_at = time.monotonic() + _START_DEADLINE
    while state.holder():
        if time.monotonic() > give_up_at:
            raise _no_answer(state)
        with suppress(NoAnswerError):
            # An error or a slow answer also shows that it listens. The action has its own deadline.
            with suppress(ExitError, TimeoutError):
                async with asyncio.timeout(1):
                    await ask(state.socket, "status", _START_DEADLINE)
            return True
        await asyncio.sleep(0.05)
    return False


def _no_answer(state: StateDirectory) -> ExitError:
    return ExitError(
        ExitCode.TRY_LATER,
        f"The process that holds {state.path} did not answer. It may be starting, stopping or frozen: "
        "see `doorstep status`, then try again.",
    )


async def act_in_folder(folder: Path, action: str, **arguments: Any) -> Outcomes[str]:
    """Acts on each connector in a folder. With a `sink` argument, only on those that have that sink."""
    sink, without_it = arguments.get("sink"), f"It has no sink named {arguments.get('sink')}."

    async def act_on(config: Path) -> str:
        if sink and _lacks(config, sink):
            return without_it
        try:
            return await act(config, action, **arguments)
        except NotRunningError:
            unit = shlex.quote(f"doorstep@{config.stem}")
            raise ExitError(
                ExitCode.NOT_DONE,
                f"It is not running. To start it, send SIGHUP to `doorstep run {shlex.quote(str(folder))}`, "
                f"or start its unit: `systemctl start {unit}`.",
            ) from None

    outcomes = await in_folder(folder, act_on)
    if not outcomes.errors and set(outcomes.results.values()) == {without_it}:
        raise ExitError(
            ExitCode.NOT_DONE, f"No connector in {folder} has a sink named {sink}. See `doorstep status`."
        )
    return outcomes


def _lacks(config: Path, sink: str) -> bool:
    try:
        return all(each.name != sink for each in load_settings(config).all_sinks)
    except ConfigError:
        return False  # Ask anyway: its daemon may be running an earlier config.
