"""A source run in this process, with the real pump and state, into a sink that only collects."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path
from typing import Any, TypeVar

from connectors.contract import (
    Answer,
    BaseConnector,
    Entity,
    Item,
    Message,
    Outcome,
    Sink,
    SourceStatus,
    Stage,
    Table,
    sql_identifier,
    sql_text,
)
from connectors.runtime.assembly import context_for
from connectors.runtime.engine import drive
from connectors.runtime.events import Events
from connectors.runtime.intake import take_in
from connectors.runtime.logs import make_log
from connectors.runtime.pump import Pump
from connectors.runtime.records import Records
from connectors.runtime.settings import DeliverySettings
from connectors.runtime.source_calls import has_run_dry, open_source
from connectors.runtime.state import StateDirectory
from connectors.runtime.storage import LocalStorage
from connectors.runtime.store import Kind
from connectors.sinks.extract.settings import ExtractSettings
from gateway_client.config import validate

T = TypeVar("T")


class _StoppedError(Exception):
    pass


class _Collector(Sink):
    """Collects messages. A table goes into a real extract, and is recorded as an empty message."""

    accepts = (Message, Table)

    def __init__(self, room: int | None) -> None:
        self.messages: list[Message] = []
        self.stop: Callable[[Exception], None] = lambda error: None
        self.during: Callable[[Message], object] = lambda message: None
        self.extract: Sink | None = None
        self.unavailable_for = 0
        self._room = room

    async def deliver(self, item: Item, correlation: str) -> Answer:
        if self.unavailable_for:
            self.unavailable_for -= 1
            return Answer(Outcome.UNAVAILABLE, detail="an outage")
        if isinstance(item, Table):
            assert self.extract
            if (answer := await self.extract.deliver(item, correlation)).outcome is not Outcome.ACCEPTED:
                return answer
            item = Message(item.name, b"")
        self.messages.append(item)
        self.during(item)
        if self._room is not None and len(self.messages) > self._room:
            self.stop(_StoppedError())
            return Answer(Outcome.UNAVAILABLE, detail="the reply was lost")
        return Answer(Outcome.ACCEPTED)

    async def check_connection(self) -> list[Stage]:
        return []


class Trial:
    """Each run is like a new process with `--once`: only the state in `folder` carries over."""

    def __init__(
        self, connector: type[BaseConnector[Any, Any]], settings: dict[str, Any], folder: Path
    ) -> None:
        self.connector = connector
        self.settings = settings
        self.entities: dict[str, Any] = {}
        """The entities that a deduplicating flow would now have, by id."""
        self.status = SourceStatus()
        self.log: list[Any] = []
        self._state = StateDirectory(folder)
        self._identities: set[str] = set()

    def run(
        self,
        *,
        stop_after: int | None = None,
        patience: float = 30,
        in_flight: int = 1,
        unavailable_for: int = 0,
        during: Callable[[Message], object] | None = None,
    ) -> list[Message]:
        """Runs the source, and returns the messages that reached the sink.

        After `stop_after` messages, a reply is lost and the run ends. `during` is called with each message
        before the sink answers. The first `unavailable_for` attempts fail. After `patience` seconds without
        progress, an unfinished run raises `TimeoutError`.
        """
        sink = _Collector(stop_after)
        sink.window, sink.during = in_flight, during or sink.during
        sink.unavailable_for = unavailable_for
        try:
            asyncio.run(self._run(sink, patience))
        except _StoppedError:
            pass
        finally:
            for message in sink.messages:
                self._apply(message)
        return sink.messages

    def ask(self, question: Callable[[Any], Awaitable[T]]) -> T:
        """Calls the connector outside a run, as in `lambda connector: connector.list_catalog()`."""

        async def ask() -> T:
            async with self._pump(_Collector(None)) as pump:
                return await question(pump.connector)

        return asyncio.run(ask())

    def parked(self) -> list[str]:
        with LocalStorage(self._state, read_only=True) as storage:
            return [record.identity for record in storage.store.of_kind(Kind.PARKED)]

    def rows(self, table: str) -> list[tuple[Any, ...]]:
        """A table's rows in the extract, sorted."""
        import duckdb

        with closing(duckdb.connect()) as db:
            db.execute(f"ATTACH {sql_text(self._state.path / 'trial/extract.duckdb')} AS trial (READ_ONLY)")
            return db.execute(f"FROM trial.{sql_identifier(table)} ORDER BY ALL").fetchall()

    async def _run(self, sink: _Collector, patience: float) -> None:
        async with self._pump(sink) as pump:
            sink.stop = pump.stop
            await open_source(pump.connector)
            finished = await drive(pump, take_in(pump.connector, pump), patience=patience)
            if not (finished or await has_run_dry(pump)):
                held = pump.obstacle()
                raise TimeoutError(
                    f"the run stands still: {held.last_words if held else self.status.trouble}"
                )

    @asynccontextmanager
    async def _pump(self, sink: _Collector) -> AsyncIterator[Pump]:
        folder, manifest = self._state.path, self.connector.manifest
        self._state.scratch.mkdir(parents=True, exist_ok=True)
        settings = validate(
            manifest.config, self.settings, folder / "trial.toml", env_prefix="DOORSTEP_TRIAL_"
        )

        def keep(_: Any, __: str, entry: Any) -> Any:
            self.log.append(dict(entry))
            return entry

        async with AsyncExitStack() as parts:
            log, delivery = (
                make_log("trial", keep, silent=True),
                DeliverySettings(retry_initial=0.01, retry_max=0.05),
            )
            if manifest.yields is Table:
                from connectors.sinks.extract.sink import ExtractSink  # Late, since it imports DuckDB.

                sink.extract = ExtractSink(
                    ExtractSettings(dir=folder), "trial", settings, self._state.scratch, log
                )
                parts.push_async_callback(sink.extract.aclose)
            storage = parts.enter_context(LocalStorage(self._state))
            pump = Pump(sink, delivery, Records(storage.store, log), Events(log, None, None))
            context = context_for(manifest.type, pump, storage, log, delivery.backoff, once=True)
            pump.connector, self.status = self.connector(settings, context), context.status
            try:
                yield pump
            finally:
                await pump.connector.aclose()

    def _apply(self, message: Message) -> None:
        if self.connector.manifest.yields is Entity and message.identity not in self._identities:
            self._identities.add(message.identity)
            entity = json.loads(message.body)
            self.entities[entity["id"]] = entity
            if entity["deleted"]:
                del self.entities[entity["id"]]
