"""The base of an API source: what its author writes, and how the rest hangs on that."""

import hashlib
from abc import abstractmethod
from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Any, ClassVar, TypeVar

from connectors.contract import (
    BaseConnector,
    CatalogEntry,
    Context,
    Entity,
    Message,
    Person,
    SettingError,
    Stage,
    StreamEvent,
)
from connectors.pull._client import Client
from connectors.pull._found import Found, Touched
from connectors.pull._intake import Intake
from connectors.pull._ledger import SCHEMA
from connectors.pull._manifest import ApiManifest
from connectors.pull._offers import Offer
from connectors.pull._probe import probe
from connectors.pull._reading import Reader
from connectors.pull._reply import Reply
from connectors.pull._runs import Runs
from connectors.pull._scope import why_left_out
from connectors.pull._settings import ApiSettings

SettingsT = TypeVar("SettingsT", bound=ApiSettings)


class ApiConnector(BaseConnector[SettingsT, Any]):
    """A subclass writes `list_catalog`, `fetch` and `normalize`. `identify` and `fetch_one` are advised."""

    tracks_its_items = True
    manifest: ClassVar[ApiManifest]
    schema = SCHEMA
    lookahead = 64

    def __init__(self, settings: SettingsT, context: Context) -> None:
        super().__init__(settings, context)
        self.client = Client(self)
        self.scope: dict[str, CatalogEntry] = {}
        """The containers that are read, by id."""
        self.catalog_gap = ""
        """Why the last catalog is known to lack containers, with the remedy. None of them is then deleted."""

    async def identify(self) -> Person:
        """Whom the token stands for. It must fail for a token that is not valid.

        Without it, only a 401 shows that a token has died, and each token has a budget of its own.
        """
        return Person(hashlib.sha256(repr(self.headers()).encode()).hexdigest(), "not asked for")

    @abstractmethod
    def fetch(self, since: datetime | None, container: CatalogEntry) -> AsyncIterator[Found | Touched]:
        """All in the container that changed at `since` or later. More does no harm."""

    async def fetch_one(self, id: str) -> Found | None:
        """None, or a `NotFoundError`, if it is gone or lies outside `scope`. The default lists everything."""
        return await self._runs.lookups.find(id)

    @abstractmethod
    def normalize(self, raw: Found) -> Entity:
        """Pure. The source, site, container and authority are filled in afterwards."""

    @property
    def base_url(self) -> str:
        """What the paths of requests follow."""
        return self.settings.url

    @property
    def site(self) -> str:
        """Within what an id is unique."""
        return self.settings.url

    @property
    def starting_rate(self) -> float:
        return self.manifest.rate_limit

    def cost_of(self, reply: Reply) -> float:
        cost = self.manifest.request_cost
        return cost(reply) if callable(cost) else cost

    def recipe(self, container: CatalogEntry) -> tuple[object, ...]:
        """What else decides how a container's entities come out. When it changes, all are read again."""
        return ()

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.settings.secret('token')}"}

    def check_reply(self, reply: Reply) -> None:
        """Raises where the status alone would mislead: a throttling 403, or an error inside a 200."""

    async def complete(self, found: Found) -> None:
        """Fetches what the listing lacks, such as comments. If that fails, only this item waits."""

    async def list_ids(
        self, since: datetime | None, container: CatalogEntry
    ) -> AsyncIterator[tuple[str, object]]:
        """For a sweep: each item's id and stamp."""
        async for found in self.fetch(since, container):
            if isinstance(found, Found):
                yield found.id, found.stamp

    # The rest is the same for every source.

    async def sign_in(self) -> Person:
        account = await self.identify()
        self.client.limiter.account = account.id
        return account

    async def refresh_scope(self) -> list[CatalogEntry]:
        await self.sign_in()
        catalog = await self.read_catalog()
        self.scope = {entry.id: entry for entry in catalog if not self.why_left_out(entry)}
        return catalog

    async def read_catalog(self) -> list[CatalogEntry]:
        """A container with no id goes by its name."""
        self.catalog_gap = ""
        return [replace(entry, id=entry.id or entry.name) for entry in await self.list_catalog()]

    async def list_all(self) -> AsyncIterator[Found]:
        for container in self.scope.values():
            async for found in self.fetch(self.settings.since, container):
                if isinstance(found, Found):
                    yield found

    def why_left_out(self, entry: CatalogEntry) -> str | None:
        return why_left_out(self.settings, entry)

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
