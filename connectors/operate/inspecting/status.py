"""`doorstep status`: how a connector is doing, whether its daemon runs or not."""

import asyncio
import time
from contextlib import suppress
from enum import IntEnum
from pathlib import Path

from connectors.contract import SettingError, StorageError, printable
from connectors.operate.inspecting import stopped
from connectors.operate.inspecting.next_steps import next_step
from connectors.operate.inspection import inspect
from connectors.operate.storage import to_read
from connectors.runtime import last_run
from connectors.runtime.control import NoAnswerError, ask
from connectors.runtime.database import state_errors
from connectors.runtime.errors import ExitError
from connectors.runtime.settings import Location, load_settings, locate
from connectors.runtime.snapshot import READY, Held, Snapshot, State
from connectors.runtime.storage import Storage
from connectors.runtime.store import Kind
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
    """Every held message: the one that the snapshot names first, then those of the other sinks."""
    first = snapshot.held
    others = (sink.held for sink in snapshot.sinks if not (first and first.sink == sink.name))
    return [held for held in (first, *others) if held]


async def status(config: Path | None, location: Location | None = None, *, survey: bool = True) -> Snapshot:
    """Without `survey`, a stopped connector's source is not inspected, which saves most of the time."""
    location = location or locate(config)
    try:
        return await _read(config, location, survey)
    except StorageError as error:
        snapshot = Snapshot(name=location.name, state=State.DATABASE_UNAVAILABLE, detail=str(error))
        return snapshot.model_copy(update={"next_step": next_step(snapshot, config, [])})


async def _read(config: Path | None, location: Location, survey: bool) -> Snapshot:
    with to_read(location) as storage:
        name = location.name
        if location.cluster.is_used:
            from connectors.operate.replicas.status import of_replicas

            # If no replica has joined, ask the local daemon, which can say why.
            running = of_replicas(name, storage) or await _from_daemon(name, storage)
        else:
            running = await _from_daemon(name, storage)
        snapshot = running or await _from_storage(name, storage, config, survey)
        paused = [sink.name for sink in snapshot.sinks if sink.state is State.PAUSED]
        snapshot.next_step = next_step(
            snapshot, config, [] if paused and storage.pause().exists() else paused
        )
    return snapshot


async def _from_daemon(name: str, storage: Storage) -> Snapshot | None:
    state, give_up_at = storage.state, time.monotonic() + DEADLINE
    while pid := state.holder():
        left = give_up_at - time.monotonic()
        if left <= 0:
            detail = f"process {pid} holds the state directory, but gave no answer within {DEADLINE:g} s"
            snapshot = await _from_storage(name, storage, None, survey=False)
            return snapshot.model_copy(
                update={"state": State.NOT_RESPONDING, "detail": detail, "paused": False}
            )
        with suppress(NoAnswerError):
            return Snapshot.model_validate(await ask(state.socket, "status", left))
        await asyncio.sleep(0.05)  # It may be just starting or stopping.
    return None


async def _from_storage(name: str, storage: Storage, config: Path | None, survey: bool) -> Snapshot:
    state = storage.state
    with state_errors(state.path):
        since, ending = last_run.how_it_ended(state.last_run)
    if storage.share.group:
        from connectors.operate.replicas.status import why_none_runs

        ending = why_none_runs(storage).rstrip(".") + (
            f". The one on this machine: {ending}" if since else ""
        )
    snapshot = Snapshot(name=name, state=State.STOPPED, since=since, detail=ending)
    snapshot.paused, snapshot.totals = storage.pause().exists(), storage.totals()
    try:
        snapshot.parked, snapshot.safety_copies = map(storage.store.count, (Kind.PARKED, Kind.COPY))
        if survey:
            await _survey(snapshot, storage, config)
    except (ExitError, ConfigError, SettingError, OSError) as error:
        if (trouble := printable(str(error))) != ending:
            snapshot.detail = f"{ending.rstrip('.')}. And now: {trouble}"
    return snapshot


async def _survey(snapshot: Snapshot, storage: Storage, config: Path | None) -> None:
    troubled = [record for record in storage.store.of_kind(Kind.NOTE, Kind.COPY) if record.outcome]
    settings = None
    try:
        settings = load_settings(config)
    finally:  # Show the buffers even if the config is invalid.
        snapshot.sinks = stopped.sinks_of(storage, settings)
    snapshot.overdue = storage.arrivals(settings.expect, None).overdue()
    async with inspect(settings) as (connector, _):
        await connector.survey()
        snapshot.add_source(connector.context.status)
        if why := connector.context.status.trouble:
            snapshot.detail = f"{snapshot.detail.rstrip('.')}. And now: {printable(why)}"
        stopped.add_held(snapshot, troubled, connector.offers)
        if settings.parts:
            snapshot.splitting = stopped.half_done(storage, settings, connector.offers)
