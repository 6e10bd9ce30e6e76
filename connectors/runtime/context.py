"""The runtime's side of a source's `Context`."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from connectors.contract import Backoff, Log, Route, SinkView, SourceStatus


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
    _nudge: asyncio.Event = field(default_factory=asyncio.Event)

    def database(self, migrations: Sequence[str]) -> sqlite3.Connection:
        return self.open_database(migrations)

    async def rest(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await self._nudge.wait()
        return False

    def end_rests(self) -> None:
        self._nudge.set()
        self._nudge.clear()
