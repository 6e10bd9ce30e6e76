"""Has an action carried out by the replicas that it concerns, or here if none runs."""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from connectors.operate.inspection import settings_to_inspect
from connectors.operate.replicas.status import Listed, listed, of_replicas
from connectors.operate.storage import to_read
from connectors.runtime import control
from connectors.runtime.actions import Actions, acting_alone
from connectors.runtime.cluster import requests
from connectors.runtime.cluster.belonging import require_same_connector
from connectors.runtime.cluster.replica import Replica
from connectors.runtime.cluster.storage import SharedStorage
from connectors.runtime.errors import ExitCode, ExitError, not_done
from connectors.runtime.logs import make_log
from connectors.runtime.settings import Location, load_settings
from connectors.runtime.state import StateDirectory
from connectors.runtime.storage import Storage
from gateway_client.config import ConfigError

DEADLINE = 60.0
_FOR_ALL = ("retry", "pause", "resume")
_NEEDS_EVERY_KEY = ("resend", "skip")


class Replicas:
    def __init__(
        self, config: Path | None, location: Location, storage: Storage, stack: AsyncExitStack
    ) -> None:
        self._config = config
        self._name = location.name
        self._storage = storage
        self._stack = stack
        self._here: Actions | None = None

    async def carry_out(self, action: str, /, **arguments: Any) -> Any:
        if action == "status" and not self._here and (snapshot := of_replicas(self._name, self._storage)):
            return snapshot.model_dump(mode="json")
        give_up_at = time.monotonic() + DEADLINE
        while not self._here and isinstance(self._storage, SharedStorage):
            if not (running := listed(self._storage.db)):
                break
            if open_to_requests := [replica for replica in running if replica.takes_requests]:
                if not (chosen := self._choose(open_to_requests, action, arguments.get("sink"))):
                    break
                if answers := await self._ask(self._storage, chosen, action, arguments):
                    return answers[0]
            if time.monotonic() > give_up_at:
                raise ExitError(ExitCode.TRY_LATER, "No replica takes requests. See `doorstep status`.")
            await asyncio.sleep(0.1)
        if action == "retry":
            raise not_done("No replica is running. Start one.")
        self._here = self._here or await self._stack.enter_async_context(_as_a_replica(self._config))
        return await getattr(self._here, action)(**arguments)

    def _choose(self, replicas: list[Listed], action: str, sink: str | None) -> list[Listed]:
        """Empty if no running replica can carry out the action."""
        if action in _FOR_ALL:
            return replicas
        if action in _NEEDS_EVERY_KEY:
            return [replica for replica in replicas if len(replica.slots) == replica.all_slots]
        if action == "park" and (whole := of_replicas(self._name, self._storage)):
            shown = next((each.held for each in whole.sinks if each.name == sink), whole.held)
            for replica in replicas:
                own = replica.snapshot(self._name)
                held = (own.held, *(each.held for each in own.sinks))
                if shown and any(each and each.correlation == shown.correlation for each in held):
                    return [replica]
        return [min(replicas, key=lambda replica: round(replica.silent_for / 2))]

    async def _ask(
        self, storage: SharedStorage, replicas: list[Listed], action: str, arguments: dict[str, Any]
    ) -> list[Any]:
        """A replica that misses a pause finds it in the shared state."""
        deadline = DEADLINE + 2 * arguments.get("timeout", 0)
        asked = (requests.ask(storage.db, replica.id, action, deadline, **arguments) for replica in replicas)
        answers = []
        for reply in await asyncio.gather(*asked, return_exceptions=True):
            if isinstance(reply, dict):
                answers.append(control.result_of(reply))
            elif not isinstance(reply, requests.NotBegunError):
                raise reply
        return answers


@asynccontextmanager
async def acting_on_replicas(config: Path | None, location: Location) -> AsyncIterator[Replicas]:
    async with AsyncExitStack() as stack:
        storage = stack.enter_context(to_read(location))
        # A config that is invalid, or whose secrets cannot be read here, can still pause its replicas.
        with suppress(ConfigError):
            if isinstance(storage, SharedStorage):
                settings = settings_to_inspect(config)
                storage.db.run(lambda connection: require_same_connector(connection, settings))
        yield Replicas(config, location, storage, stack)


@asynccontextmanager
async def _as_a_replica(config: Path | None) -> AsyncIterator[Actions]:
    """The command borrows all slots. Its state directory is temporary, as a daemon may lock the real one."""
    settings = load_settings(config)
    Replica.require_no_local_state(StateDirectory(settings.state_path))
    with tempfile.TemporaryDirectory(prefix="doorstep-") as folder, StateDirectory(Path(folder)).hold():
        settings = settings.model_copy(update={"state_dir": Path(folder)})
        async with Replica(settings, make_log(settings.name, silent=True), "command") as replica:
            term = await replica.begin_working_term(2 * DEADLINE)
            try:
                async with acting_alone(settings, term.storage, term.begin) as actions:
                    yield actions
            finally:
                await replica.end_term()
