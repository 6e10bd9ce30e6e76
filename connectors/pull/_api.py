"""The interface of an API source, on which runs, sweeps and probes are built."""

import hashlib
from abc import abstractmethod
from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import datetime
from typing import Any, ClassVar, TypeVar

from connectors.contract import (
    BaseConnector,
    CatalogEntry,
    Context,
    Entity,
    Person,
)
from connectors.pull._client import Client
from connectors.pull._found import Found, Touched
from connectors.pull._manifest import ApiManifest
from connectors.pull._reply import Reply
from connectors.pull._scope import why_left_out
from connectors.pull._settings import ApiSettings

SettingsT = TypeVar("SettingsT", bound=ApiSettings)


class Api(BaseConnector[SettingsT, Any]):
    """The methods that the author of an `ApiConnector` writes or may replace."""

    manifest: ClassVar[ApiManifest]

    def __init__(self, settings: SettingsT, context: Context) -> None:
        super().__init__(settings, context)
        self.client = Client(self)
        self.scope: dict[str, CatalogEntry] = {}
        """The containers that are read, by id."""
        self.catalog_gap = ""
        """Why the last catalog is incomplete, with the remedy. If set, no missing container is deleted."""

    async def identify(self) -> Person:
        """The account that the token belongs to. Must fail for an invalid token.

        Unless this is overridden, only a 401 shows that a token is invalid, and each token gets its own
        budget.
        """
        return Person(hashlib.sha256(repr(self.headers()).encode()).hexdigest(), "not asked for")

    @abstractmethod
    def fetch(self, since: datetime | None, container: CatalogEntry) -> AsyncIterator[Found | Touched]:
        """Everything in the container that changed at `since` or later. Yielding more does no harm."""

    @abstractmethod
    async def fetch_one(self, id: str) -> Found | None:
        """Returns None, or raises `NotFoundError`, if the item is gone or lies outside `scope`."""

    @abstractmethod
    def normalize(self, raw: Found) -> Entity:
        """Pure. The source, site, container and authority are filled in afterwards."""

    @property
    def base_url(self) -> str:
        """The URL that request paths are appended to."""
        return self.settings.url

    @property
    def site(self) -> str:
        """The namespace within which ids are unique."""
        return self.settings.url

    @property
    def starting_rate(self) -> float:
        return self.manifest.rate_limit

    def cost_of(self, reply: Reply) -> float:
        cost = self.manifest.request_cost
        return cost(reply) if callable(cost) else cost

    def recipe(self, container: CatalogEntry) -> tuple[object, ...]:
        """Any other values that shape the container's entities. When they change, all are read again."""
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
        """A container that has no id uses its name as one."""
        self.catalog_gap = ""
        return [replace(entry, id=entry.id or entry.name) for entry in await self.list_catalog()]

    async def list_all(self) -> AsyncIterator[Found]:
        for container in self.scope.values():
            async for found in self.fetch(self.settings.since, container):
                if isinstance(found, Found):
                    yield found

    def why_left_out(self, entry: CatalogEntry) -> str | None:
        return why_left_out(self.settings, entry)
