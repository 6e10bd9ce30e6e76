"""Puts one connector together from its settings."""

import sqlite3
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from connectors.contract import BaseConnector, Log, Sink, connector_class
from connectors.runtime.context import PumpCopies, RuntimeContext
from connectors.runtime.database import open_database, verify
from connectors.runtime.durable_journal import DurableJournal
from connectors.runtime.events import Events
from connectors.runtime.history import History
from connectors.runtime.logs import make_log
from connectors.runtime.pump import Pump
from connectors.runtime.records import Records
from connectors.runtime.settings import ConfiguredSink, Settings
from connectors.runtime.state import StateDirectory
from connectors.runtime.store import Store
from gateway_client import Journal


@dataclass(frozen=True)
class Assembly:
    settings: Settings
    state: StateDirectory
    connector: BaseConnector[Any, Any]
    context: RuntimeContext
    pump: Pump
    events: Events
    journal: Journal | None
    history: History
    source_databases: list[sqlite3.Connection]


def build_sink(configured: ConfiguredSink, log: Log, parts: AsyncExitStack) -> Sink:
    """It touches nothing until it is opened or given an item, and ends with `parts`."""
    sink = configured.manifest.build(configured.setup, log)
    parts.push_async_callback(sink.aclose)
    return sink


@asynccontextmanager
async def assemble(
    settings: Settings,
    *,
    once: bool = False,
    silent: bool = False,
    lifecycle: Callable[[Events], AbstractContextManager[None]] | None = None,
) -> AsyncIterator[Assembly]:
    """The caller holds the state directory. Nothing is fetched or delivered yet.

    `lifecycle` is entered as soon as events can be recorded, so it sees an error in opening the state too.
    """
    state = StateDirectory(settings.state_path)
    history = History(state.path)
    history.make_room()
    log = make_log(settings.name, silent=silent)

    source_databases: list[sqlite3.Connection] = []

    def source_database(migrations: Sequence[str]) -> sqlite3.Connection:
        path = state.source_database(settings.source.type)
        db = store.using_reserve(lambda: open_database(path, migrations, survives_power_cut=False))
        parts.callback(db.close)
        verify(db, path)
        source_databases.append(db)
        return db

    async with AsyncExitStack() as parts:
        parts.callback(history.close)
        sink = build_sink(settings.all_sinks[0], log, parts)
        journal = None
        if sink.platform:
            journal = DurableJournal(sink.platform, history, state.path, log, silent=silent)
            await parts.enter_async_context(journal)
        events = Events(log, journal, sink.flow, history, settings.name)
        if lifecycle:
            parts.enter_context(lifecycle(events))
        if state.reserve.exists() and not state.parked.exists():
            log.warning("state_missing", detail=f"{state.parked} is gone, with any messages that it held.")
        store = Store(state.parked)
        parts.callback(store.close)
        for damage in store.verify():
            log.warning("state_damaged", detail=damage)
        pump = Pump(sink, settings.delivery, Records(store, log), events)
        pump.paused = state.paused.exists()
        context = RuntimeContext(
            pump, log, settings.delivery.backoff, state.scratch, source_database, pump.custody.safeguard, once
        )
        context.copies, context.on_stop = PumpCopies(pump), pump.stop
        connector = pump.connector = connector_class(settings.source.type)(settings.source, context)
        yield Assembly(settings, state, connector, context, pump, events, journal, history, source_databases)
