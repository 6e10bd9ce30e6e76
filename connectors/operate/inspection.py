"""A source and a sink built only to be asked questions. They change nothing, and need no lock."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from connectors.contract import BaseConnector, Sink, SinkState, connector_class
from connectors.operate.storage import to_read
from connectors.parts import PartsSettings
from connectors.runtime.assembly import build_sink
from connectors.runtime.context import NoCopies, RuntimeContext
from connectors.runtime.database import database_errors
from connectors.runtime.fanout import Fan
from connectors.runtime.settings import Settings, load_settings
from connectors.runtime.state import StateDirectory
from connectors.runtime.store import lack_of_room


class _Silence:
    def info(self, event: str, **fields: Any) -> None:
        pass

    warning = info


@dataclass(frozen=True)
class _View:
    ceiling: int
    window: int
    url_varies: bool
    placeholders: frozenset[str]
    parts: PartsSettings | None
    runs_ahead: bool
    state: SinkState = SinkState.FLOWING

    def takes_apart(self, name: str | None, content_type: str | None) -> bool:
        return bool(self.parts and self.parts.applies_to(name, content_type))

    def state_of(self, line: str | None) -> SinkState:
        return self.state


@dataclass(frozen=True)
class _Room(NoCopies):
    state: StateDirectory

    def lack_of_room(self, size: int) -> str | None:
        return lack_of_room(self.state.parked, size)


def settings_to_inspect(config: Path | None) -> Settings:
    """Loads settings without `[notify]`, whose check imports Apprise and doubles the time of a `trace`."""
    return load_settings(config, without="notify")


@asynccontextmanager
async def inspect(settings: Settings) -> AsyncIterator[tuple[BaseConnector[Any, Any], list[Sink]]]:
    """The source, and the sinks in the order of `settings.all_sinks`."""
    state = StateDirectory(settings.state_path)
    source_type = settings.source.type
    async with AsyncExitStack() as parts:
        storage = parts.enter_context(to_read(settings))
        database = partial(storage.source_database, source_type)
        sinks = [build_sink(configured, _Silence(), parts) for configured in settings.all_sinks]
        sink = Fan(sinks, settings.all_sinks) if settings.is_routed else sinks[0]
        view = _View(
            sink.ceiling, sink.window, sink.url_varies, sink.placeholders, settings.parts, settings.is_routed
        )
        context = RuntimeContext(
            view, _Silence(), settings.delivery.backoff, state.scratch, database, lambda: True
        )
        context.copies = _Room(state)
        context.keep_state_in(storage, source_type)
        with database_errors(state.source_database(source_type)):
            connector = connector_class(source_type)(settings.source, context)
            parts.push_async_callback(connector.aclose)
            yield connector, sinks
