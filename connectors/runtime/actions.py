"""What an operator can ask of a connector. The process that holds the state directory carries it out."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any

from connectors.runtime.assembly import Assembly, assemble
from connectors.runtime.database import state_errors
from connectors.runtime.errors import not_done
from connectors.runtime.parked_list import ParkedList
from connectors.runtime.settings import Settings
from connectors.runtime.snapshot import Observer
from connectors.runtime.storage import Writable
from connectors.runtime.unblocking import Unblocking


class Actions:
    """Each public method takes and returns what JSON can carry, and raises `ExitError` to refuse."""

    def __init__(self, parts: Assembly, reload: Callable[[], None] | None = None) -> None:
        self.read_metrics: Callable[[], str] = str
        self._reload = reload
        self.observer = Observer(parts)
        self._parts = parts
        self._pump = parts.pump

    async def status(self) -> dict[str, Any]:
        return self.observer.snapshot().model_dump(mode="json")

    async def metrics(self) -> str:
        """The metrics as Prometheus text, for the shared listener of `doorstep run FOLDER`."""
        return self.read_metrics()

    async def whereabouts(self, name: str) -> str | None:
        self._parts.history.flush()
        return self._parts.connector.whereabouts(name)

    async def retry(self) -> str:
        self._pump.retry_now()
        self._parts.context.end_rests()
        self._parts.connector.retry()
        return "It is paused, so it will try when resumed." if self._pump.paused else "Trying again now."

    async def reload(self) -> str:
        assert self._reload
        self._reload()
        return "The config is valid. It applies once the requests in flight have finished."

    async def pause(self, sink: str | None = None) -> str:
        self._set_paused(True, sink)
        if sink:
            return f"Paused {sink}. It gets nothing more until `doorstep resume`, with or without --sink."
        return "Paused. Requests in flight finish; nothing more is sent until `doorstep resume`."

    async def resume(self, sink: str | None = None) -> str:
        self._set_paused(False, sink)
        if sink and self._parts.storage.pause().exists():
            return f"Resumed {sink}, but the whole connector is paused too: run `doorstep resume`."
        if not self._reload:  # Only a daemon can reload, so this is a command acting alone.
            return (
                f"{sink or 'It'} is no longer paused, but no daemon runs. Nothing is sent until one starts."
            )
        return f"Resumed {sink}." if sink else "Resumed."

    async def resend(self, pattern: str) -> str:
        with state_errors(self._parts.state.path):
            count = await self._parts.connector.resend(pattern)
        if not count:
            raise not_done(
                f"Nothing that was kept, skipped or archived matches {pattern!r}. Quote the glob of a name."
            )
        self._note("resend", count)
        return f"{count} will be sent again under the same identity, if still at the source."

    async def skip(self, before: str) -> str:
        with state_errors(self._parts.state.path):
            count = await self._parts.connector.skip(datetime.fromisoformat(before))
        self._note("skip", count)
        return f"Skipped {count}. They will not be sent, moved or deleted; `doorstep resend` undoes that."

    async def park(self, sink: str | None = None) -> str:
        return await Unblocking(self._parts).park(sink)

    async def drop(self, record_id: int) -> str:
        return await ParkedList(self._parts).drop(record_id)

    async def replay(
        self, record_id: int, timeout: float, body: bytes | None = None, sink: str | None = None
    ) -> str:
        return await ParkedList(self._parts).replay(record_id, timeout, body, sink)

    def _set_paused(self, paused: bool, sink: str | None) -> None:
        """Resuming the connector resumes each of its sinks too."""
        parts, storage = self._parts, self._parts.storage
        flags = [storage.pause(parts.branch_named(sink).name if sink else None)]
        if not (paused or sink):
            flags += [storage.pause(branch.name) for branch in parts.branches]
        with state_errors(parts.state.path):
            for flag in flags:
                flag.touch() if paused else flag.unlink(missing_ok=True)
            parts.follow_pauses()
        parts.events.emit("paused" if paused else "resumed", {"sink": sink} if sink else {})
        for pump in parts.pumps:
            pump.dispatch()

    def _note(self, event: str, count: int) -> None:
        # A source's tables sync lazily, but an operator's decision must survive a power cut.
        self._parts.storage.sync_source()
        self._parts.events.emit(event, {"count": count})


@asynccontextmanager
async def acting_alone(
    settings: Settings,
    storage: Writable | None = None,
    on_assembled: Callable[[Assembly, Actions], None] | None = None,
) -> AsyncIterator[Actions]:
    """The actions for a command that holds the state directory itself, because no daemon runs."""
    async with assemble(settings, storage, silent=True) as parts:
        actions = Actions(parts)
        if on_assembled:
            on_assembled(parts, actions)
        try:
            yield actions
        finally:
            parts.pump.stop()
            await parts.pump.drain(0)
            await parts.connector.aclose()
