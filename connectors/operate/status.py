"""`doorstep status`: how a connector is doing, whether its daemon runs or not."""

import asyncio
import time
from contextlib import closing, suppress
from enum import IntEnum
from pathlib import Path

from connectors.contract import SettingError, printable
from connectors.operate import stopped
from connectors.operate.inspection import inspect
from connectors.operate.next_steps import next_step
from connectors.runtime import last_run, small_files
from connectors.runtime.arrivals import Arrivals
from connectors.runtime.control import NoAnswerError, ask
from connectors.runtime.database import state_errors
from connectors.runtime.errors import ExitError
from connectors.runtime.settings import Location, load_settings, locate
from connectors.runtime.snapshot import READY, Held, Snapshot, State
from connectors.runtime.state import StateDirectory
from connectors.runtime.store import Kind, Store
from connectors.runtime.totals import Totals
from gateway_client.config import ConfigError

DEADLINE = 5.0


class Health(IntEnum):
    """The exit codes that monitors expect of a check."""

    FINE = 0
    WORTH_A_LOOK = 1
    STUCK = 2


def health(snapshot: Snapshot) -> Health:
    if snapshot.state not in (*READY, State.STARTING, State.PAUSED):
        return Health.STUCK
    return Health.WORTH_A_LOOK if snapshot.next_step else Health.FINE


def all_held(snapshot: Snapshot) -> list[Held]:
    """The one that is most in the way, then those of the other sinks."""
    first = snapshot.held
    others = (sink.held for sink in snapshot.sinks if not (first and first.sink == sink.name))
    return [held for held in (first, *others) if held]


async def status(config: Path | None, location: Location | None = None, *, survey: bool = True) -> Snapshot:
    """Without `survey`, a stopped connector's source is not looked at, which is most of the cost."""
    location = location or locate(config)
    name, state = location.name, StateDirectory(location.state_path)
    snapshot = await _from_daemon(name, state) or await _from_disk(name, state, config, survey)
    paused = [sink.name for sink in snapshot.sinks if sink.state is State.PAUSED]
    snapshot.next_step = next_step(snapshot, config, [] if paused and state.paused.exists() else paused)
    return snapshot


async def _from_daemon(name: str, state: StateDirectory) -> Snapshot | None:
    give_up_at = time.monotonic() + DEADLINE
    while pid := state.holder():
        left = give_up_at - time.monotonic()
        if left <= 0:
            detail = f"process {pid} holds the state directory, but gave no answer within {DEADLINE:g} s"
            snapshot = await _from_disk(name, state, None, survey=False)
            return snapshot.model_copy(
                update={"state": State.NOT_RESPONDING, "detail": detail, "paused": False}
            )
        with suppress(NoAnswerError):
            return Snapshot.model_validate(await ask(state.socket, "status", left))
        await asyncio.sleep(0.05)  # It may be just starting or stopping.
    return None


async def _from_disk(name: str, state: StateDirectory, config: Path | None, survey: bool) -> Snapshot:
    with state_errors(state.path):
        since, ending = last_run.how_it_ended(state.last_run)
    snapshot = Snapshot(
        name=name, state=State.STOPPED, since=since, detail=ending, paused=state.paused.exists()
    )
    snapshot.totals = small_files.load(state.totals, Totals)
    try:
        with closing(Store(state.parked, read_only=True)) as store:
            snapshot.parked, snapshot.safety_copies = store.count(Kind.PARKED), store.count(Kind.COPY)
            if survey:
                await _survey(snapshot, state, store, config)
    except (ExitError, ConfigError, SettingError, OSError) as error:
        if (trouble := printable(str(error))) != ending:
            snapshot.detail = f"{ending.rstrip('.')}. And now: {trouble}"
    return snapshot


async def _survey(snapshot: Snapshot, state: StateDirectory, store: Store, config: Path | None) -> None:
    troubled = [record for record in store.of_kind(Kind.NOTE, Kind.COPY) if record.outcome]
    settings = None
    try:
        settings = load_settings(config)
    finally:  # What waits in a buffer is worth knowing even when the config is wrong.
        snapshot.sinks = stopped.sinks_of(state, store.parked_by_sink(), settings)
    snapshot.overdue = Arrivals(state.arrivals, settings.expect, None).overdue()
    async with inspect(settings) as (connector, _):
        await connector.survey()
        snapshot.add_source(connector.context.status)
        if why := connector.context.status.trouble:
            snapshot.detail = f"{snapshot.detail.rstrip('.')}. And now: {printable(why)}"
        stopped.add_held(snapshot, troubled, connector.offers)
        if settings.parts:
            snapshot.splitting = stopped.half_done(state, settings, store, connector.offers)
