"""`doorstep status`: how a connector is doing, whether its daemon runs or not."""

import asyncio
import shlex
import time
from contextlib import closing, suppress
from enum import IntEnum
from pathlib import Path

from connectors.contract import SettingError, printable
from connectors.operate.inspection import inspect
from connectors.runtime import last_run
from connectors.runtime.control import NoAnswerError, ask
from connectors.runtime.database import state_errors
from connectors.runtime.errors import ExitError
from connectors.runtime.settings import Location, load_settings, locate
from connectors.runtime.snapshot import Held, Snapshot, State
from connectors.runtime.state import StateDirectory
from connectors.runtime.store import Kind, Store
from gateway_client.config import ConfigError

DEADLINE = 5.0

_NEXT_STEPS = {
    State.PAUSED: "Run `doorstep resume {config}`.",
    State.HELD: "Mend the cause and run `doorstep retry {config}`, or set the message aside with "
    "`doorstep park {config}`.",
    State.DOOR_UNAVAILABLE: "It goes on by itself when the door is back; `doorstep retry {config}` tries "
    "now. If only this message gets that answer, run `doorstep park {config}`.",
    State.EXTRACT_UNWRITABLE: "It goes on once that is mended; `doorstep retry {config}` tries now.",
    State.SOURCE_UNAVAILABLE: "It goes on when the source is back. `doorstep check {config}` probes it.",
    State.STATE_UNWRITABLE: "Free some space, or make the state directory writable. It then goes on.",
    State.NOT_RESPONDING: "Look for a hung mount or a frozen process. A restart loses nothing.",
    State.STOPPED: "Run `doorstep check {config}`, then start the daemon.",
}


class Health(IntEnum):
    """The exit codes that monitors expect of a check."""

    FINE = 0
    WORTH_A_LOOK = 1
    STUCK = 2


def health(snapshot: Snapshot) -> Health:
    if snapshot.state not in (State.STARTING, State.FLOWING, State.IDLE, State.PAUSED):
        return Health.STUCK
    return Health.WORTH_A_LOOK if snapshot.next_step else Health.FINE


async def status(config: Path | None, location: Location | None = None, *, survey: bool = True) -> Snapshot:
    """Without `survey`, a stopped connector's source is not looked at, which is most of the cost."""
    location = location or locate(config)
    name, state = location.name, StateDirectory(location.state_path)
    snapshot = await _from_daemon(name, state) or await _from_disk(name, state, config, survey)
    step = _NEXT_STEPS.get(snapshot.state, "")
    if snapshot.state is State.SOURCE_UNAVAILABLE and "doorstep retry" in snapshot.detail:
        step = "It waits for you: mend the cause, then run `doorstep retry {config}`."
    if not step and snapshot.parked:
        step = "See what is parked with `doorstep parked list {config}`."
    if not step and snapshot.passed_over.count:
        step = "Deal with what is passed over; each has its reason."
    snapshot.next_step = step.replace(
        " {config}", f" {printable(shlex.quote(str(config)))}" if config else ""
    )
    return snapshot


async def _from_daemon(name: str, state: StateDirectory) -> Snapshot | None:
    give_up_at = time.monotonic() + DEADLINE
    while pid := state.holder():
        left = give_up_at - time.monotonic()
        if left <= 0:
            since, _ = last_run.how_it_ended(state.last_run)
            detail = f"process {pid} holds the state directory, but gave no answer within {DEADLINE:g} s"
            return Snapshot(name=name, state=State.NOT_RESPONDING, since=since, detail=detail)
        with suppress(NoAnswerError):
            return Snapshot.model_validate(await ask(state.socket, "status", left))
        await asyncio.sleep(0.05)  # It may be just starting or stopping.
    return None


async def _from_disk(name: str, state: StateDirectory, config: Path | None, survey: bool) -> Snapshot:
    with state_errors(state.path):
        since, ending = last_run.how_it_ended(state.last_run)
    snapshot = Snapshot(name=name, state=State.STOPPED, since=since, detail=ending)
    try:
        with closing(Store(state.parked, read_only=True)) as store:
            snapshot.parked, snapshot.safety_copies = store.count(Kind.PARKED), store.count(Kind.COPY)
            if not survey:
                return snapshot
            troubled = [record for record in store.of_kind(Kind.NOTE, Kind.COPY) if record.outcome]
        async with inspect(load_settings(config)) as (connector, _):
            await connector.survey()
            snapshot.add_source(connector.context.status)
            if why := connector.context.status.trouble:
                snapshot.detail = f"{ending.rstrip('.')}. And now: {printable(why)}"
            held = [record for record in troubled if record.has_body or connector.offers(record.identity)]
    except (ExitError, ConfigError, SettingError, OSError) as error:
        if (trouble := printable(str(error))) != ending:
            snapshot.detail = f"{ending.rstrip('.')}. And now: {trouble}"
        return snapshot
    snapshot.held = Held.of(held[0]) if held else None
    return snapshot
