"""The base of a source of tables. Each table is exported when it is due, and fails independently."""

import asyncio
import shutil
import time
from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from connectors.contract import (
    Answer,
    Backoff,
    BaseConnector,
    CaughtUp,
    Context,
    ErrorClass,
    RawItem,
    SinkState,
    Table,
    described,
)
from connectors.pull._errors import TransientError
from connectors.pull._table_ledger import SCHEMA, Published, TableLedger
from connectors.pull._table_settings import TableSourceSettings

SettingsT = TypeVar("SettingsT", bound=TableSourceSettings)

_TICK = 0.25
_LONGEST_NAP = 30.0
_AFTER_OUTAGE = Backoff(30, 900)
"""An export may cost money, so it is retried far more slowly than a request."""


@dataclass(frozen=True)
class Export:
    table: Table
    cursor: str = ""
    """What the next export needs in order to fetch only the changes."""


class _Offer(RawItem):
    def __init__(self, table: Table) -> None:
        super().__init__(table.name, 0)
        self.table, self.key = table, table.name
        self.refusal: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()

    async def settle_at_source(self) -> None:
        self._resolve(None)

    def takes_back(self, answer: Answer) -> bool:
        self._resolve(answer.detail)
        return True

    def _resolve(self, refusal: str | None) -> None:
        if not self.refusal.done():
            self.refusal.set_result(refusal)


class TableConnector(BaseConnector[SettingsT, _Offer]):
    """A subclass writes `export`, `list_catalog` and `check_connection`."""

    schema = SCHEMA
    tracks_its_items = True

    def __init__(self, settings: SettingsT, context: Context) -> None:
        super().__init__(settings, context)
        self._due_at: dict[str, float] = {}
        self._outages: dict[str, int] = {}
        self._failed: dict[str, str] = {}
        self._offers: asyncio.Queue[_Offer] = asyncio.Queue()
        self._slots = asyncio.Semaphore(settings.parallel)
        self._running: dict[str, asyncio.Task[None]] = {}
        self._changed = asyncio.Event()

    @abstractmethod
    async def export(self, name: str, last: Published | None, folder: Path) -> Export:
        """Exports one of `settings.tables`, in full if `last` is None. `folder` lasts until the publish.

        A `TransientError` is retried soon, a `CredentialError` stops the daemon, and any other error fails
        this table until its next run.
        """

    async def fetch(self, since: datetime | None) -> AsyncIterator[_Offer | CaughtUp]:
        status = self.context.status
        status.passed_over = self._failed
        self._due_at = self._due_at or {name: self._first_due(name) for name in self.settings.tables}
        while True:
            self._changed.clear()
            self._begin_what_is_due()
            status.backlog = len(self._running)
            if not self._offers.empty():
                yield self._offers.get_nowait()
                continue
            if not self._running:
                yield CaughtUp()
                if self.context.once:
                    return
            elif self.context.sink.state is not SinkState.UNAVAILABLE:
                status.progress += 1  # Exporting and writing have deadlines of their own.
            nap = _TICK if self._running else min(min(self._due_at.values()) - time.time(), _LONGEST_NAP)
            with suppress(TimeoutError):
                async with asyncio.timeout(nap):
                    await self._changed.wait()

    def normalize(self, raw: _Offer) -> Table:
        return raw.table

    async def aclose(self) -> None:
        for task in self._running.values():
            task.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    async def start_over(self) -> None:
        self._ledger.forget("*")

    def retry(self) -> None:
        self._run_now(list(self._failed or self._due_at))

    async def would_resend(self, pattern: str) -> list[str]:
        return self._ledger.matching(pattern)

    async def resend(self, pattern: str) -> int:
        names = self._ledger.forget(pattern)
        self._run_now([name for name in names if name in self._due_at])
        return len(names)

    def whereabouts(self, name: str) -> str | None:
        last = self._ledger.last(name) if name in self.settings.tables else None
        published = last and f"last published at {datetime.fromtimestamp(last.at):%Y-%m-%d %H:%M:%S}"
        return super().whereabouts(name) or published or None

    @cached_property
    def _ledger(self) -> TableLedger:
        db = self.context.tables(SCHEMA)
        db.discard_damaged_rows("tables", effect="Their tables are exported in full.")
        return TableLedger(db, self.settings)

    def _first_due(self, name: str) -> float:
        """A restart does not repeat an export that is still fresh."""
        last = None if self.context.once else self._ledger.last(name)
        return self.settings.next_run(min(last.at, time.time())) if last else 0

    def _run_now(self, names: list[str]) -> None:
        self._due_at |= dict.fromkeys(names, 0)
        self._changed.set()

    def _begin_what_is_due(self) -> None:
        for name, task in list(self._running.items()):
            if task.done():
                self._running.pop(name).result()
        for name, due_at in self._due_at.items():
            if due_at <= time.time() and name not in self._running:
                self._due_at[name] = float("inf")
                self._running[name] = asyncio.create_task(self._refresh(name))
                self._running[name].add_done_callback(lambda _: self._changed.set())

    async def _refresh(self, name: str) -> None:
        retry_at, outages = float("inf"), self._outages.pop(name, 0)
        try:
            async with self._slots:
                failure = await self._publish(name)
        except Exception as error:
            if self.manifest.error_class(error) is ErrorClass.CREDENTIAL:
                raise
            failure = described(error)
            if isinstance(error, TransientError):
                self._outages[name] = outages + 1
                retry_at = time.time() + _AFTER_OUTAGE.delay(outages + 1)
        if not self.context.once:
            self._due_at[name] = min(self._due_at[name], retry_at, self.settings.next_run(time.time()))
        if failure is None:
            self._failed.pop(name, None)
        else:
            self._failed[name] = failure
            self.context.log.warning("passed_over", table=name, detail=failure)

    async def _publish(self, name: str) -> str | None:
        """Exports and publishes one table. Returns the sink's reason if it refused the table."""
        while self.context.sink.state is SinkState.UNAVAILABLE:
            await self.context.rest(_TICK)
        last = self._ledger.last(name)
        table, refusal = await self._offer(name, last)
        if refusal is not None and last and table.merge_by:
            self.context.log.warning("exporting_in_full", table=name, detail=refusal)
            _, refusal = await self._offer(name, None)
        return refusal

    async def _offer(self, name: str, last: Published | None) -> tuple[Table, str | None]:
        folder = self.context.scratch / f"table-{name}"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            self.context.log.info("exporting", table=name)
            try:
                async with asyncio.timeout(self.settings.timeout):
                    export = await self.export(name, last, folder)
            except TimeoutError:
                raise OSError(f"it took over {self.settings.timeout:g} s; raise source.timeout") from None
            self._offers.put_nowait(offer := _Offer(export.table))
            self._changed.set()
            if (refusal := await offer.refusal) is None:
                whole_at = last.whole_at if last and export.table.merge_by else time.time()
                self._ledger.save(name, Published(export.cursor, time.time(), whole_at), following=last)
            return export.table, refusal
        finally:
            shutil.rmtree(folder, ignore_errors=True)
