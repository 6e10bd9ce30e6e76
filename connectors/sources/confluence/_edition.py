"""What the source needs of Cloud and of Data Center, and the requests that are the same on both."""

import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from connectors.contract import Attachment, CatalogEntry, Comment, Person
from connectors.pull import Client, RefusedError, Row

KINDS = ("page", "blogpost")

_WESTERNMOST = timedelta(hours=12)
_REMEMBERED_FOR = 60.0
_UNKNOWN = "unknown"
"""The audience of a page whose restrictions cannot be read. Such a page counts as restricted, to be safe."""


class Change(NamedTuple):
    when: datetime
    kind: str
    id: str
    version: int


class Document(NamedTuple):
    kind: str
    space_id: str
    title: str
    storage: str
    status: str
    version: int
    url: str
    author: Person | None
    created: datetime | None
    updated: datetime | None
    labels: list[str]
    parent: tuple[str, str] | None
    """The kind and id of the parent."""
    ancestors: list[str] | None = None
    """The ancestors' ids, if the reply included them."""


class Edition(ABC):
    def __init__(self, client: Client, base_url: str) -> None:
        self.client = client
        self.base_url = base_url
        self._inherited: dict[tuple[str, str], list[str]] = {}
        self._inherited_at = 0.0

    @abstractmethod
    async def spaces(self) -> list[CatalogEntry]: ...

    @abstractmethod
    async def changes(self, since: datetime | None, space: CatalogEntry) -> list[Change]: ...

    @abstractmethod
    async def search(self, cql: str, expand: str) -> list[Row]: ...

    @abstractmethod
    async def document(self, kind: str, id: str) -> Document: ...

    @abstractmethod
    async def comments(self, kind: str, id: str) -> list[Comment]: ...

    @abstractmethod
    async def attachments(self, kind: str, id: str) -> list[Attachment]: ...

    @abstractmethod
    def ancestors(self, document: Document) -> AsyncIterator[str]: ...

    async def changed_lately(
        self, kinds: str, since: datetime, space: CatalogEntry, expand: str
    ) -> list[Row]:
        """CQL reads a time in an unknown zone, so this starts early enough for any zone."""
        key = space.name.replace("\\", "\\\\").replace('"', '\\"')
        start = f"{since.astimezone(UTC) - _WESTERNMOST:%Y-%m-%d %H:%M}"
        return await self.search(
            f'space = "{key}" AND type IN ({kinds}) AND lastmodified >= "{start}" ORDER BY created', expand
        )

    async def audience(self, id: str, document: Document) -> list[str]:
        """Empty if all who see the space may read the page. A page inherits its ancestors' restrictions."""
        return sorted({*await self._readers(id), *await self._inherited_by(document)})

    def forget(self) -> None:
        self._inherited, self._inherited_at = {}, time.monotonic()

    async def _inherited_by(self, document: Document) -> list[str]:
        if time.monotonic() - self._inherited_at > _REMEMBERED_FOR:
            self.forget()
        if not (parent := document.parent):
            return []
        if (readers := self._inherited.get(parent)) is None:
            try:
                readers = [name async for id in self.ancestors(document) for name in await self._readers(id)]
            except RefusedError:
                readers = [_UNKNOWN]
            self._inherited[parent] = readers
        return readers

    async def _readers(self, id: str) -> list[str]:
        # Pass no `expand`, so that both editions give every list. Cloud's specification and its servers spell
        # its values differently, and the servers omit any list that is not spelt their way.
        reply = await self.client.json(f"/rest/api/content/{int(id)}/restriction/byOperation")
        try:
            users, groups = (reply["read"]["restrictions"][kind]["results"] for kind in ("user", "group"))
        except (KeyError, TypeError):
            return [_UNKNOWN]
        return [
            *(f"user:{user.get('accountId') or user.get('userKey')}" for user in users),
            *(f"group:{group['name']}" for group in groups),
        ]
