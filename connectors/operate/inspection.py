"""A source and a sink built only to be asked questions. They change nothing, and need no lock."""

import sqlite3
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from connectors.contract import BaseConnector, Sink, SinkState, connector_class
from connectors.runtime.assembly import build_sink
from connectors.runtime.context import NoCopies, RuntimeContext
from connectors.runtime.database import database_errors, open_to_read
from connectors.runtime.settings import Settings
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
    state: SinkState = SinkState.FLOWING

    def state_of(self, line: str | None) -> SinkState:
        return self.state


@dataclass(frozen=True)
class _Room(NoCopies):
    state: StateDirectory

    def lack_of_room(self, size: int) -> str | None:
        return lack_of_room(self.state.parked, size)


@asynccontextmanager
async def inspect(settings: Settings) -> AsyncIterator[tuple[BaseConnector[Any, Any], Sink]]:
    state = StateDirectory(settings.state_path)
    path = state.source_database(settings.source.type)

    def database(migrations: Sequence[str]) -> sqlite3.Connection:
        db = open_to_read(path, migrations)
        parts.callback(db.close)
        return db

    async with AsyncExitStack() as parts:
        sink = build_sink(settings.all_sinks[0], _Silence(), parts)
        view = _View(sink.ceiling, sink.window, sink.url_varies, sink.placeholders)
        context = RuntimeContext(
            view, _Silence(), settings.delivery.backoff, state.scratch, database, lambda: True
        )
        context.copies = _Room(state)
        with database_errors(path):
            connector = connector_class(settings.source.type)(settings.source, context)
            parts.push_async_callback(connector.aclose)
            yield connector, sink
