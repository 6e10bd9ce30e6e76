"""From what a source found to the entity that may be sent."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from connectors.contract import CatalogEntry, Container, Entity, PermanentError, described
from connectors.pull._api import Api
from connectors.pull._errors import NotFoundError, RefusedError
from connectors.pull._found import Found


class Reading(NamedTuple):
    found: Found | None
    """None if the item is gone."""
    entity: Entity | None = None
    """None if the item is gone, or is ignored as restricted."""
    is_fresh: bool = True
    """True if the item was fetched by id, not through a search."""


class Reader:
    def __init__(self, connector: Api[Any]) -> None:
        self._connector = connector
        self._settings = connector.settings

    async def listed(self, found: Found) -> Reading:
        try:
            return Reading(found, await self._entity(found), is_fresh=False)
        except RefusedError:
            return await self.fresh(found.id)

    async def fresh(self, id: str, *, was_seen: bool = True) -> Reading:
        with suppress(RefusedError):
            return await self._fetch(id, was_seen)
        # The item may have been deleted before its comments were fetched, or the token may have expired.
        await self._connector.sign_in()
        return await self._fetch(id, was_seen)

    def deletion(self, id: str, kind: str, container: CatalogEntry | None) -> Entity:
        return self._with_origin(Entity(id=id, kind=kind, deleted=True), container)

    async def _fetch(self, id: str, was_seen: bool) -> Reading:
        found = None
        with suppress(NotFoundError):
            found = await self._connector.fetch_one(id)
        if found:
            return Reading(found, await self._entity(found))
        if was_seen:
            await self._connector.sign_in()  # With a revoked token, everything can look deleted.
        return Reading(None)

    async def _entity(self, found: Found) -> Entity | None:
        try:
            await self._connector.complete(found)
            entity = self._connector.normalize(found)
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise PermanentError(f"the source's data has an unforeseen form ({described(error)})") from None
        collect, everything = self._settings.collect, self._settings.include_restricted
        restricted = entity.access.restricted or found.container.restricted
        if restricted and not everything:
            return None
        comments = [
            c for c in entity.comments if collect.comments and (everything or not c.access.restricted)
        ]
        if not collect.attachments:
            comments = [replace(comment, attachments=[]) for comment in comments]
        return self._with_origin(
            entity,
            found.container,
            id=found.id,
            comments=comments,
            attachments=entity.attachments if collect.attachments else [],
            access=replace(entity.access, visibility=found.container.visibility, restricted=restricted),
        )

    def _with_origin(self, entity: Entity, container: CatalogEntry | None, **changes: Any) -> Entity:
        manifest = self._connector.manifest
        return replace(
            entity,
            source=manifest.type,
            site=self._connector.site,
            container=Container(container.kind, container.id, container.name) if container else None,
            authority=self._settings.authority or manifest.default_authority,
            **changes,
        )
