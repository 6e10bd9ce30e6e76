"""An API source's stream: runs over each container, sweeps, and the hints between them."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from connectors.contract import (
    CatalogEntry,
    CaughtUp,
    ErrorClass,
    StreamEvent,
    described,
    is_milestone,
)
from connectors.pull._api import Api
from connectors.pull._cursors import Cursors
from connectors.pull._errors import RefusedError
from connectors.pull._found import Found
from connectors.pull._ledger import SCHEMA, Cause, Ledger
from connectors.pull._lookups import Lookups
from connectors.pull._offers import Offers
from connectors.pull._schedule import Schedule
from connectors.pull._scope import unmet_wishes
from connectors.pull._sweep import ImplausibleLossError, retire_departed, sweep

Events = AsyncIterator[StreamEvent]

_HINTS_IN_A_TURN = 100
"""The most hints to follow while a run waits, so that neither starves the other."""


class Runs:
    def __init__(self, connector: Api[Any]) -> None:
        context = self._context = connector.context
        db = context.tables(SCHEMA)
        for table in ("entities", "containers", "hints"):
            db.discard_damaged_rows(table, effect="What they stood for may be sent again.")
        self.ledger = Ledger(db)
        self.cursors = Cursors(self.ledger, connector.settings)
        self.offers = Offers(connector, self.ledger, self.cursors)
        self.lookups = Lookups(self.ledger, connector.list_all)
        self._connector = connector
        self._schedule = Schedule(connector.settings)
        self._failures = 0
        self._has_news = True
        self._passed_over: dict[str, str] = {}
        self._refused_sweeps: dict[str, tuple[float, str]] = {}

    async def stream(self) -> Events:
        context, reader = self._context, asyncio.current_task()

        def count_progress() -> None:
            context.status.progress += asyncio.current_task() is reader and not self._failures

        self._connector.client.on_reply = count_progress
        self.ledger.hint_owed()
        while True:
            try:
                if self._schedule.is_due:
                    async for event in self._run():
                        yield event
                    self._schedule.plan_next()
                async for event in self._follow_hints(Cause.DOUBT):
                    yield event
            except Exception as error:
                await self._after_failure(error)
                continue
            self._recover()
            yield CaughtUp()
            if context.once:
                return
            await self._schedule.wait()

    def note_hints(self) -> None:
        self._has_news = True
        self.lookups.forget()
        self._context.status.backlog = self.ledger.count_hints()
        self._schedule.wake()

    def retry(self) -> None:
        self._refused_sweeps.clear()
        self._schedule.run_now()

    async def _run(self) -> Events:
        unmet = await self._reconcile()
        self._recover()
        for container in list(self._connector.scope.values()):
            try:
                async for event in self._read(container):
                    yield event
                await self._sweep_if_due(container)
            except Exception as error:
                self._raise_if_denied(error)
                if isinstance(error, RefusedError):
                    await self._connector.sign_in()  # Some services answer a revoked token with 403.
                self._report(container.name, described(error))
            else:
                self._passed_over.pop(container.name, None)
        # Last, since an entity may have moved from a departed container into one that is read.
        spared = await retire_departed(self._connector, self.ledger, self.cursors)
        read = {entry.name for entry in self._connector.scope.values()}
        for name in self._passed_over.keys() - read - unmet.keys() - spared.keys():
            del self._passed_over[name]
        for name, reason in spared.items():
            self._report(name, reason)
        self.note_hints()
        self._context.log.info("run_ended", read=len(self._connector.scope), troubled=len(self._passed_over))

    async def _reconcile(self) -> dict[str, str]:
        """Refreshes the scope. Returns the `scope.allow` patterns that give nothing to read, with why."""
        connector, status = self._connector, self._context.status
        catalog = await connector.refresh_scope()
        self.lookups.forget()
        status.ignored = {entry.name: why for entry in catalog if (why := connector.why_left_out(entry))}
        status.passed_over = self._passed_over
        unmet = unmet_wishes(connector.settings, catalog)
        for name, reason in unmet.items():
            self._report(name, reason)
        return unmet

    async def _read(self, container: CatalogEntry) -> Events:
        began = self._connector.client.now
        since = self.cursors.begin(container, began, self._connector.recipe(container))
        touched: set[str] = set()
        async for found in self._connector.fetch(since, container):
            if found.id in touched:
                event = None
            elif isinstance(found, Found):
                event = await self.offers.of_listed(found, since.timestamp() if since else 0)
            else:
                touched.add(found.id)
                event = await self.offers.of_id(found.id)
            if found.id in self.offers.open:
                self.cursors.wait_for(found.id, container.id)
            if isinstance(found, Found) and found.reached:
                self.cursors.reach(container.id, min(found.reached.timestamp(), began))
            if event:
                yield event
            if self._has_news:
                async for hinted in self._follow_hints(Cause.NEWS):
                    yield hinted
        self.cursors.reach(container.id, began)

    async def _sweep_if_due(self, container: CatalogEntry) -> None:
        connector, progress = self._connector, self.cursors.progress[container.id]
        refused_at, reason = self._refused_sweeps.get(container.id, (0, ""))
        now = connector.client.now
        if abs(now - (refused_at or progress.swept_at)) < connector.settings.sweep_interval:
            if reason:
                raise ImplausibleLossError(reason)
            return
        self._refused_sweeps.pop(container.id, None)
        try:
            await sweep(connector, self.ledger, container, progress.horizon)
        except ImplausibleLossError as error:
            self._refused_sweeps[container.id] = (now, str(error))
            raise
        self.cursors.save(self.cursors.progress[container.id]._replace(swept_at=now))

    async def _follow_hints(self, up_to: Cause) -> Events:
        status, followed = self._context.status, 0
        while hint := self.ledger.next_hint(up_to):
            is_run_waiting = up_to is Cause.NEWS or (self._schedule.is_due and not self._context.once)
            if (followed := followed + 1) > _HINTS_IN_A_TURN and is_run_waiting:
                return
            event = await self.offers.of_id(hint.id, may_delete=hint.cause != Cause.DOUBT)
            # The hint can go: if there is anything to send, the ledger now has the entity as owed.
            if self.ledger.drop_hint(hint) and status.backlog:
                status.backlog -= 1
            if event:
                yield event
        self._has_news = False

    async def _after_failure(self, error: Exception) -> None:
        self._raise_if_denied(error)
        context = self._context
        self._failures += 1
        context.status.trouble = described(error)
        if is_milestone(self._failures):
            context.log.warning("source_unavailable", detail=context.status.trouble, attempt=self._failures)
        await context.rest(context.backoff.delay(self._failures))

    def _recover(self) -> None:
        if self._failures:
            self._failures, self._context.status.trouble = 0, None
            self._context.log.info("source_available")

    def _raise_if_denied(self, error: Exception) -> None:
        if self._connector.manifest.error_class(error) is ErrorClass.CREDENTIAL:
            raise error

    def _report(self, name: str, reason: str) -> None:
        if self._passed_over.get(name) != reason:
            self._passed_over[name] = reason
            self._context.log.warning("passed_over", container=name, detail=reason)
