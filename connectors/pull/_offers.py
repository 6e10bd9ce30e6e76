"""Decides whether an entity has changed, and offers it to the pump if so."""

import hashlib
import io
import json
from collections.abc import Callable
from typing import Any, BinaryIO

from connectors.contract import Entity, ErrorClass, Failed, Lease, Message, PermanentError, RawItem
from connectors.pull._api import Api
from connectors.pull._cursors import Cursors
from connectors.pull._found import Found
from connectors.pull._ledger import Known, Ledger
from connectors.pull._reading import Reader, Reading


class Offer(RawItem):
    """One version of an entity. Its ordering key is its id, so that it blocks no other entity."""

    def __init__(self, id: str, identity: str, size: int, settle: Callable[["Offer"], None]) -> None:
        super().__init__(identity, size)
        self.id = self.key = id
        self.unreadable: dict[str, Any] | None = None
        """The raw data to park, if the item cannot be made into an entity."""
        self._settle = settle

    async def settle_at_source(self) -> None:
        self._settle(self)

    def salvage(self) -> BinaryIO:
        return io.BytesIO(json.dumps(self.unreadable, default=str).encode())


class Offers:
    def __init__(self, connector: Api[Any], ledger: Ledger, cursors: Cursors) -> None:
        self.open: dict[str, Offer] = {}
        self._connector = connector
        self._ledger = ledger
        self._reader = Reader(connector)
        self._cursors = cursors

    async def of_listed(self, found: Found, since: float) -> Lease | Failed | None:
        known = self._ledger.known(found.id)
        if found.quiet and known.stamp and known.stamp == stamp_of(found.stamp):
            return None
        try:
            reading = await self._reader.listed(found)
            # A listing can be staler than an earlier fetch by id, so fetch again if the two disagree.
            is_contested = (known.fetched_at or -1) >= since and not reading.is_fresh
            if is_contested and known.digest != (reading.entity and _digest(reading.entity.to_json())):
                reading = await self._reader.fresh(found.id)
        except Exception as error:
            return self._failure(found.id, found, error)
        return self._offer(found.id, reading)

    async def of_id(self, id: str, *, may_delete: bool = True) -> Lease | Failed | None:
        known = self._ledger.known(id)
        if self._is_in_doubt(known):
            return None
        if self._has_departed(known):
            return self._offer(id, Reading(None))
        try:
            reading = await self._reader.fresh(id, was_seen=known.container is not None)
        except Exception as error:
            return self._failure(id, None, error)
        return self._offer(id, reading) if reading.found or may_delete else None

    async def reload(self, offer: Offer) -> Message:
        message, known = await self._fetch_again(offer.id)
        if not offer.withdrawn:
            self._ledger.save(known._replace(owed=True))
            offer.identity, offer.unreadable = message.identity, None
        return message

    async def replay(self, id: str) -> Message:
        """The entity stays parked until it is accepted, so it is not marked as owed."""
        message, known = await self._fetch_again(id)
        self._ledger.save(known)
        return message

    async def _fetch_again(self, id: str) -> tuple[Message, Known]:
        if self._is_in_doubt(known := self._ledger.known(id)):
            raise PermanentError("its container is no longer read; see `doorstep catalog`")
        reading = Reading(None) if self._has_departed(known) else await self._reader.fresh(id)
        known = self._noted(id, reading)
        return self._version(reading.entity or self._deletion(known), known)

    def _offer(self, id: str, reading: Reading) -> Lease | None:
        known = self._noted(id, reading)
        if not (reading.entity or known.identity):
            self._conclude(known)
            return None
        message, offered = self._version(reading.entity or self._deletion(known), known)
        if not known.owed and (offered.identity == known.identity or not (known.present or offered.present)):
            self._conclude(known)
            return None
        if id in self.open and self.open[id].identity == message.identity:
            return None
        # Save before sending: after a crash, nothing else would show that the door may have this version.
        self._ledger.save(offered._replace(owed=True))
        return Lease(self._open(id, message.identity, len(message.body)), message)

    def _failure(self, id: str, found: Found | None, error: Exception) -> Failed | None:
        if self._connector.manifest.error_class(error) is ErrorClass.CREDENTIAL:
            raise error
        known = self._ledger.known(id)
        if known.dead or (id in self.open and self.open[id].unreadable):
            return None
        container = found.container.id if found else known.container
        self._ledger.save(known._replace(container=container, stamp=None, owed=True))
        offer = self._open(id, f"{self._connector.manifest.type}:{id}@unread", 0)
        offer.unreadable = found.data if found and found.data else {"id": id}
        return Failed(offer, error)

    def _noted(self, id: str, reading: Reading) -> Known:
        known, found = self._ledger.known(id), reading.found
        return known._replace(
            container=found.container.id if found else known.container,
            stamp=stamp_of(found.stamp) if found else None,
            dead=False,
            fetched_at=self._connector.client.now if reading.is_fresh else known.fetched_at,
        )

    def _version(self, entity: Entity, known: Known) -> tuple[Message, Known]:
        message = entity.to_message(after=known.identity)
        if (digest := _digest(message.body)) == known.digest:
            return Message(known.identity, message.body, message.content_type), known
        present = not entity.deleted
        return message, known._replace(
            kind=entity.kind, identity=message.identity, digest=digest, present=present
        )

    def _deletion(self, known: Known) -> Entity:
        return self._reader.deletion(known.id, known.kind, self._connector.scope.get(known.container or ""))

    def _is_in_doubt(self, known: Known) -> bool:
        """Whether its container is no longer read, but is not yet retired: that may be only lost access."""
        return known.container in self._cursors.progress and known.container not in self._connector.scope

    def _has_departed(self, known: Known) -> bool:
        """Whether its container has been retired, while the sink may still have the entity."""
        is_retired = known.container is not None and known.container not in self._connector.scope
        return is_retired and (known.present or known.owed)

    def _open(self, id: str, identity: str, size: int) -> Offer:
        if former := self.open.get(id):
            former.withdraw("a newer version takes its place")
        self.open[id] = Offer(id, identity, size, self._settle)
        return self.open[id]

    def _conclude(self, known: Known) -> None:
        """Records that there is nothing to send for this entity, and withdraws any open offer."""
        known = known._replace(owed=False)
        stored = self._ledger.known(known.id)
        if known != stored and (known.container or stored.owed):
            self._ledger.save(known)
        if former := self.open.pop(known.id, None):
            former.withdraw("it is gone")
            self._cursors.settled(known.id)

    def _settle(self, offer: Offer) -> None:
        self._ledger.settle(offer.id, dead=offer.unreadable is not None)
        self.open.pop(offer.id, None)
        self._cursors.settled(offer.id)


def stamp_of(stamp: object) -> bytes | None:
    return None if stamp is None else _digest(ascii(stamp).encode())[:8]


def _digest(body: bytes) -> bytes:
    return hashlib.sha256(body).digest()[:16]
