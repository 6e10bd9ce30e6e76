"""Puts one connector together from its settings."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from connectors.contract import Backoff, BaseConnector, Log, Sink, connector_class, printable
from connectors.runtime.arrivals import Arrivals
from connectors.runtime.context import PumpCopies, RuntimeContext
from connectors.runtime.durable_journal import DurableJournal
from connectors.runtime.errors import not_done
from connectors.runtime.events import Events
from connectors.runtime.fanout import Branch, Router
from connectors.runtime.history import History
from connectors.runtime.logs import encoded_log, make_log
from connectors.runtime.pump import Pump
from connectors.runtime.settings import ConfiguredSink, Settings
from connectors.runtime.state import StateDirectory
from connectors.runtime.storage import Counting, Storage, Writable, local_storage
from connectors.runtime.store import Record
from connectors.runtime.wiring import wire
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
    storage: Writable
    branches: list[Branch]
    bookkeeper: Counting
    arrivals: Arrivals

    @property
    def router(self) -> Router | None:
        """The pump that faces the source, if it is a router. None with one sink and no parts."""
        return self.pump if isinstance(self.pump, Router) else None

    @property
    def pumps(self) -> list[Pump]:
        """Each sink's pump, and last the pump that faces the source."""
        return [*dict.fromkeys([*(branch.pump for branch in self.branches), self.pump])]

    def branch_of(self, pump: Pump) -> Branch | None:
        return next((branch for branch in self.branches if branch.pump is pump), None)

    def branch_named(self, sink: str) -> Branch:
        for branch in self.branches:
            if branch.name == sink:
                return branch
        raise not_done(f"No sink is named {printable(sink)!r}. There are: {self.sink_names}.")

    @property
    def sink_names(self) -> str:
        return ", ".join(branch.name for branch in self.branches)

    def follow_pauses(self) -> None:
        self.pump.paused = self.storage.pause().exists()
        for branch in self.branches:
            branch.pump.paused = self.storage.is_paused(branch.name)

    def obstacles(self) -> list[tuple[Pump, Record]]:
        """The message that holds up each pump. Refused messages come before those that only wait."""
        held = [(pump, record) for pump in self.pumps if (record := pump.obstacle())]
        return sorted(held, key=lambda pair: not pair[1].refusals)

    async def open_sinks(self) -> None:
        new = [branch.name for branch in self.branches if await branch.pump.sink.is_new()]
        if router := self.router:
            for name in new:
                router.ledger.forget_sink(name)
        if new:
            await self.connector.start_over()
        for branch in self.branches:
            await branch.pump.sink.open()
        for branch in self.branches:
            if branch.buffer:
                branch.buffer.open()


def build_sink(configured: ConfiguredSink, log: Log, parts: AsyncExitStack) -> Sink:
    """Builds a sink, which `parts` will close. It does no I/O until it is opened or given an item."""
    sink = configured.manifest.build(configured.setup, log)
    parts.push_async_callback(sink.aclose)
    return sink


def context_for(
    source_type: str, pump: Pump, storage: Storage, log: Log, backoff: Backoff, *, once: bool
) -> RuntimeContext:
    database = partial(storage.source_database, source_type)
    context = RuntimeContext(
        pump, log, backoff, storage.state.scratch, database, pump.custody.safeguard, once
    )
    context.copies, context.on_stop = PumpCopies(pump), pump.stop
    context.keep_state_in(storage, source_type)
    return context


@asynccontextmanager
async def assemble(
    settings: Settings,
    storage: Writable | None = None,
    *,
    once: bool = False,
    silent: bool = False,
    lifecycle: Callable[[Events], AbstractContextManager[None]] | None = None,
) -> AsyncIterator[Assembly]:
    """Builds a connector, for a caller that holds the state directory. It fetches and delivers nothing.

    `lifecycle` is entered as soon as events can be recorded, so it sees an error in opening the state too.
    """
    state = StateDirectory(settings.state_path)
    storage = storage or local_storage(state)
    history = storage.open_history(settings.history)
    history.make_room()
    log, source_type = make_log(settings.name, silent=silent), settings.source.type
    async with AsyncExitStack() as parts:
        parts.callback(history.close)
        sinks = [build_sink(configured, log, parts) for configured in settings.all_sinks]
        journal, main = None, next((sink for sink in sinks if sink.platform), sinks[0])
        if main.platform:
            journal = DurableJournal(main.platform, history, state.path, log, silent=silent)
            await parts.enter_async_context(journal)
        events = Events(log, journal, main.flow, history, settings.name, None if silent else encoded_log())
        if lifecycle:
            parts.enter_context(lifecycle(events))
        if state.reserve.exists() and not state.parked.exists():
            log.warning("state_missing", detail=f"{state.parked} is gone, with any messages that it held.")
        parts.enter_context(storage)
        for damage in storage.store.verify():
            log.warning("state_damaged", detail=damage)
        pump, branches = wire(settings, sinks, storage, events)
        by_sink = {branch.name: branch.events.counts for branch in branches if branch.pump is not pump}
        bookkeeper = storage.bookkeeper(events.counts, by_sink, log)
        parts.callback(bookkeeper.totals)
        arrivals = storage.arrivals(settings.expect, log)
        parts.callback(arrivals.close)
        for each in (pump, *(branch.pump for branch in branches)) if settings.expect else ():
            each.on_delivered = lambda job: arrivals.note(*job.names)
        context = context_for(source_type, pump, storage, log, settings.delivery.backoff, once=once)
        connector = pump.connector = connector_class(source_type)(settings.source, context)
        for branch in branches:
            branch.pump.connector = connector
        yield Assembly(
            settings,
            state,
            connector,
            context,
            pump,
            events,
            journal,
            history,
            storage,
            branches,
            bookkeeper,
            arrivals,
        )
