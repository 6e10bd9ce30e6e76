"""The base of an API source. It connects a subclass's methods to the runs, the ledger and the webhook."""

from collections.abc import AsyncIterator
from functools import cached_property

from connectors.contract import (
    Entity,
    Message,
    SettingError,
    Stage,
    StreamEvent,
)
from connectors.pull._api import Api, SettingsT
from connectors.pull._found import Found
from connectors.pull._intake import Intake
from connectors.pull._ledger import SCHEMA
from connectors.pull._offers import Offer
from connectors.pull._probe import probe
from connectors.pull._reading import Reader
from connectors.pull._runs import Runs


class ApiConnector(Api[SettingsT]):
    """A subclass writes `list_catalog`, `fetch` and `normalize`. `identify` and `fetch_one` are advised."""

    tracks_its_items = True
    schema = SCHEMA
    lookahead = 64

    async def fetch_one(self, id: str) -> Found | None:
        """None, or `NotFoundError`, if the item is gone or outside `scope`. The default lists everything."""
        return await self._runs.lookups.find(id)

    async def check_connection(self) -> list[Stage]:
        return await probe(self)

    async def open(self) -> None:
        runs = self._runs
        if settings := self.settings.webhook:
            if not (webhook := self.manifest.webhook):
                raise SettingError("this source takes no webhooks", "Remove the table.", key="source.webhook")
            self.context.routes["webhook"] = Intake(webhook, settings, self.context, runs).receive

    async def start_over(self) -> None:
        await self.resend("*")

    async def aclose(self) -> None:
        await self.client.aclose()

    def stream(self) -> AsyncIterator[StreamEvent]:
        return self._runs.stream()

    async def reload(self, raw: Offer) -> Message:
        return await self._runs.offers.reload(raw)

    async def fetch_again(self, identity: str) -> Message:
        if not self.scope:
            await self.refresh_scope()
        return await self._runs.offers.replay(_id_in(identity))

    async def preview(self, count: int) -> list[Entity]:
        await self.refresh_scope()
        reader, entities = Reader(self), []
        async for found in self.list_all():
            if entity := (await reader.listed(found)).entity:
                entities.append(entity)
                if len(entities) >= count:
                    break
        return entities

    async def survey(self) -> None:
        self.context.status.backlog = self._runs.ledger.count_hints()

    def offers(self, identity: str) -> bool:
        known = self._runs.ledger.known(_id_in(identity))
        return bool(known.owed) and (identity == known.identity or identity.endswith("@unread"))

    def whereabouts(self, name: str) -> str | None:
        known = self._runs.ledger.known(name)
        if known.owed or known.dead:
            return "on its way, or held" if known.owed else "parked, since it could not be read"
        return f"last sent as {known.identity}" if known.identity else super().whereabouts(name)

    def retry(self) -> None:
        self._runs.retry()

    async def would_resend(self, pattern: str) -> list[str]:
        return self._runs.ledger.matching(pattern)

    async def resend(self, pattern: str) -> int:
        count = self._runs.ledger.owe(pattern)
        self._runs.note_hints()
        return count

    @cached_property
    def _runs(self) -> Runs:
        return Runs(self)


def _id_in(identity: str) -> str:
    return identity.partition(":")[2].rpartition("@")[0]
