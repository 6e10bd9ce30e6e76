"""Publishes tables one by one, and messages and entities in batches."""

import asyncio
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from connectors.contract import (
    Answer,
    Entity,
    Item,
    Log,
    Message,
    Outcome,
    SettingError,
    Sink,
    SourceSettings,
    Stage,
    Table,
    UnavailableError,
    Verdict,
    connector_class,
    described,
)
from connectors.sinks.extract._announcer import Announcer
from connectors.sinks.extract._batches import Batches
from connectors.sinks.extract._engine import Engine
from connectors.sinks.extract._entities import Entities
from connectors.sinks.extract._exports import stage_table
from connectors.sinks.extract._folder import Change, DamagedPartError, Folder
from connectors.sinks.extract._messages import Messages
from connectors.sinks.extract._neighbours import taken_names
from connectors.sinks.extract._writer import Stager, Writer
from connectors.sinks.extract.settings import NAME_CLASH_REMEDY, ExtractSettings
from gateway_client import quoted

CEILING = 32 * 1024 * 1024
_LINGER = 1.0
"""How long a batch waits to fill, unless the source says that it has caught up."""
_LEAST_GAP = 0.2
"""The pause after a publish, so that a burst of webhooks becomes one batch."""
_TIDY_EVERY = 60.0


class _Waiting(NamedTuple):
    row: Any
    answer: asyncio.Future[Answer]


class Layout(NamedTuple):
    prefix: str
    batches: Batches[Any] | None
    """None for a source of tables."""
    tables: Sequence[str]


def layout_of(settings: ExtractSettings, name: str, source: SourceSettings) -> Layout:
    manifest, as_text = connector_class(source.type).manifest, settings.complex_as_text
    prefix = settings.table_prefix(name, manifest.yields is Entity and manifest.prefixed)
    batches: Batches[Any]
    if manifest.yields is Entity:
        by_month = settings.partition == "month"
        batches = Entities(prefix, manifest.kinds, by_month=by_month, complex_as_text=as_text)
    elif manifest.yields is Message:
        batches = Messages(prefix, complex_as_text=as_text)
    else:
        return Layout(prefix, None, [prefix + table for table in source.table_names])
    return Layout(prefix, batches, batches.tables)


class ExtractSink(Sink):
    accepts = (Message, Table)

    def __init__(
        self,
        settings: ExtractSettings,
        name: str,
        source: SourceSettings,
        scratch: Path,
        log: Log,
        key: str = "extract",
    ) -> None:
        self._prefix, self._batches, self.tables = layout_of(settings, name, source)
        self._as_text = settings.complex_as_text
        self._key = key
        self._dir = settings.dir
        self.window = self._batches.window if self._batches else 1
        self._folder = Folder(settings.dir / name, (settings.reader_dir or settings.dir) / name, log)
        self._writer = Writer(self._folder, settings, scratch)
        self._announcer = Announcer(settings, name, log)
        self._log = log
        self._is_taken = False
        self._opening = asyncio.Lock()
        self._worker: asyncio.Task[None] | None = None
        self._waiting: list[_Waiting] = []
        self._arrived, self._ripe = asyncio.Event(), asyncio.Event()

    @property
    def ceiling(self) -> int:
        return CEILING

    def describe(self, message: Message, correlation: str) -> str:
        return f"the extract in {self._dir}"

    async def is_new(self) -> bool:
        self._take_folder()
        return self._folder.entries.keys().isdisjoint(self.tables)

    async def open(self) -> None:
        async with self._opening:
            if self._worker:
                return
            self._take_folder()
            with self._start_errors():
                await self._publish(self._prepare)
            await self._writer.tidy()
            for clash in await self._name_clashes():
                self._log.warning("table_name_taken", detail=f"{clash}. {NAME_CLASH_REMEDY}")
            self._worker = asyncio.create_task(self._work())

    async def deliver(self, item: Item, correlation: str) -> Answer:
        if not self._worker:
            await self.open()  # A replay with no daemon has not called `open`.
            self.flush()
        try:
            if isinstance(item, Table):
                name = self._prefix + item.name
                await self._publish(
                    lambda folder, engine: [
                        stage_table(item, name, folder, engine, complex_as_text=self._as_text)
                    ]
                )
                return Answer(Outcome.ACCEPTED)
            assert self._batches
            waiting = _Waiting(
                self._batches.row(item, correlation), asyncio.get_running_loop().create_future()
            )
        except Exception as error:
            secrets = item.secrets if isinstance(item, Table) else ()
            return Answer(Outcome.REFUSED, detail=self._explained(error, *secrets))
        self._waiting.append(waiting)
        self._arrived.set()
        if len(self._waiting) >= self.window:
            self.flush()
        return await waiting.answer

    def flush(self) -> None:
        if self._waiting:
            self._ripe.set()

    async def aclose(self) -> None:
        if self._worker:
            self._worker.cancel()
            await asyncio.wait([self._worker])
        await self._announcer.aclose()
        self._folder.close()

    async def check_connection(self) -> list[Stage]:
        catalog = self._folder.catalog
        nearest = next(folder for folder in catalog.parents if os.path.exists(folder))
        if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
            return [
                Stage("directory", Verdict.PASSED, f"{catalog}, with DuckDB {duckdb.__version__}"),
                *(
                    Stage("names", Verdict.FAILED, clash, NAME_CLASH_REMEDY)
                    for clash in await self._name_clashes()
                ),
            ]
        remedy = "Grant that, or correct extract.dir."
        return [Stage("directory", Verdict.FAILED, f"this user may not write in {nearest}", remedy)]

    async def _name_clashes(self) -> list[str]:
        return await asyncio.to_thread(list, taken_names(self._folder.catalog.parent, self.tables))

    def _take_folder(self) -> None:
        if not self._is_taken:
            with self._start_errors():
                self._folder.open()
            self._is_taken = True

    @contextmanager
    def _start_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, duckdb.Error) as error:
            if _is_full(error):
                raise UnavailableError(f"Cannot start: {self._explained(error)}.") from None
            cause = (
                f"cannot write in {self._folder.catalog.parent} ({getattr(error, 'strerror', None) or error})"
            )
            remedy = "Name a folder where this user may write and make hard links."
            raise SettingError(cause, remedy, key=f"{self._key}.dir") from None

    def _prepare(self, folder: Folder, engine: Engine) -> list[Change]:
        if not self._batches:
            folder.drop([e.name for e in folder.entries.values() if e.exported and e.name not in self.tables])
        folder.adopt(engine)
        if not self._batches:
            return []
        if changes := self._batches.retype(folder, engine):
            folder.commit(changes)
        return self._batches.prepare(folder, engine)

    async def _work(self) -> None:
        tidied_at = time.monotonic()
        while True:
            if await _comes_within(self._arrived, _TIDY_EVERY):
                await _comes_within(self._ripe, _LINGER)
                await self._publish_batch()
                if len(self._waiting) < self.window:
                    await asyncio.sleep(_LEAST_GAP)
            if time.monotonic() - tidied_at >= _TIDY_EVERY:
                tidied_at = time.monotonic()
                await self._writer.tidy()

    async def _publish_batch(self) -> None:
        batch, self._waiting = [waiting for waiting in self._waiting if not waiting.answer.done()], []
        self._arrived.clear()
        self._ripe.clear()

        def stage(folder: Folder, engine: Engine) -> list[Change]:
            assert self._batches
            try:
                return self._batches.stage([waiting.row for waiting in batch], folder, engine)
            except duckdb.Error as error:
                if not isinstance(error, duckdb.OutOfMemoryException) and not _is_full(error):
                    folder.find_damage(engine)
                raise

        try:
            await self._publish(stage)
            answer = Answer(Outcome.ACCEPTED)
        except Exception as error:
            answer = Answer(Outcome.UNAVAILABLE, detail=self._explained(error))
        for waiting in batch:
            if not waiting.answer.done():
                waiting.answer.set_result(answer)

    async def _publish(self, stage: Stager) -> None:
        changes = await self._writer.publish(stage)
        for change in changes:
            entry = self._folder.entries[change.entry.name]
            self._log.info("published", table=entry.name, rows=entry.rows, files_written=len(change.files))
        self._announcer.announce()

    def _explained(self, error: Exception, *secrets: str) -> str:
        folder = self._folder.catalog.parent
        if _is_full(error):
            return f"the disk of {folder}, or of the state, is full; free some space there"
        if isinstance(error, PermissionError):
            return f"cannot write in {folder} ({error.strerror}); let this user write there"
        if isinstance(error, DamagedPartError):
            return str(error)
        return quoted(_in_brief(error) if isinstance(error, duckdb.Error) else described(error), secrets)


def _in_brief(error: duckdb.Error) -> str:
    """DuckDB's error without the SQL and the line of CSV that it quotes, which would crowd out the cause."""
    words = str(error).removeprefix("Invalid Input Error: ").partition("\n\nLINE ")[0]
    return " ".join(line for line in words.splitlines() if line and not line.startswith("Original Line:"))


def _is_full(error: Exception) -> bool:
    return any(words in str(error) for words in ("No space left on device", "Disk quota exceeded"))


async def _comes_within(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        return await asyncio.wait_for(event.wait(), seconds)
    return False
