"""The runtime's side of a source's `Context`."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from connectors.contract import (
    Backoff,
    Log,
    RawItem,
    Route,
    SafetyCopies,
    Schema,
    Share,
    SinkView,
    SourceStatus,
    Tables,
)
from connectors.runtime.pump import Pump
from connectors.runtime.sqlite_tables import SqliteTables
from connectors.runtime.storage import Storage


class PumpCopies:
    def __init__(self, pump: Pump) -> None:
        self._pump = pump

    def largest_missing(self, line: str | None) -> int | None:
        return self._pump.custody.largest_uncopied(line)

    def lack_of_room(self, size: int) -> str | None:
        return self._pump.custody.records.store.lack_of_room(size)

    def keep(self, raw: RawItem) -> None:
        self._pump.custody.keep(self._pump.connector.lease(raw))


class NoCopies:
    """Keeps no safety copies, for a source that is only inspected and never run."""

    def largest_missing(self, line: str | None) -> int | None:
        return None

    def lack_of_room(self, size: int) -> str | None:
        return None

    def keep(self, raw: RawItem) -> None:
        pass


@dataclass
class RuntimeContext:
    sink: SinkView
    log: Log
    backoff: Backoff
    scratch: Path
    open_database: Callable[[Sequence[str]], sqlite3.Connection]
    safeguard: Callable[[], bool]
    once: bool = False
    status: SourceStatus = field(default_factory=SourceStatus)
    routes: dict[str, Route] = field(default_factory=dict)
    copies: SafetyCopies = field(default_factory=NoCopies)
    on_stop: Callable[[Exception], None] = lambda error: None
    open_tables: Callable[[Schema], Tables] | None = None
    open_cache: Callable[[Sequence[str]], sqlite3.Connection] | None = None
    """By default, the tables and the cache both use the file that `open_database` opens."""
    share: Share = field(default_factory=Share)
    _nudge: asyncio.Event = field(default_factory=asyncio.Event)

    def tables(self, schema: Schema) -> Tables:
        if self.open_tables:
            return self.open_tables(schema)
        return SqliteTables(self.open_database(schema.sqlite), self.log)

    def database(self, migrations: Sequence[str]) -> sqlite3.Connection:
        return self.open_database(migrations)

    def cache(self, migrations: Sequence[str]) -> sqlite3.Connection:
        return (self.open_cache or self.open_database)(migrations)

    def keep_state_in(self, storage: Storage, source_type: str) -> None:
        self.open_tables = lambda schema: storage.source_tables(source_type, schema, self.log)
        self.open_cache, self.share = partial(storage.source_cache, source_type), storage.share

    def stop(self, error: Exception) -> None:
        self.on_stop(error)

    async def rest(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await self._nudge.wait()
        return False

    def end_rests(self) -> None:
        self._nudge.set()
        self._nudge.clear()
