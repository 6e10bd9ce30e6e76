"""Notices when a source that polls finds an item again, or no longer finds one that is held."""

import asyncio
from contextlib import suppress

from connectors.contract import CaughtUp, Failed, Lease, Message, RawItem, SinkState, StreamEvent
from connectors.runtime.job import Job, Phase
from connectors.runtime.pump import Pump

_REMEMBERED_OFFERS = 10_000
"""How many recent items are remembered. A poll can only repeat those still in the pump, which are far fewer.
"""
_PAUSE = 0.25


class StaleStreamError(Exception):
    """The stream repeated an item, so it is reopened: what it had listed may have been settled since."""


class Repeats:
    """After a repeat, the pump is emptied and the stream reopened.

    A held message keeps the pump from emptying, so the stream is then read on without its repeats. One of
    those may have been a second, identical message, so the stream is still reopened once nothing is held.
    """

    def __init__(self, pump: Pump) -> None:
        self._pump = pump
        self._offered: dict[object, None] = {}
        self._left_out: set[object] = set()
        self._returned_to_source = 0
        self._last_repeat: object = None
        self._has_given_up = False
        self._lists_again = False
        """The source has repeated an unsettled item, so one that a whole poll lacks is gone."""
        self._not_yet_listed: dict[str, Job] = {}
        """The held jobs that the present poll has yet to list, by fingerprint."""

    @property
    def needs_new_stream(self) -> bool:
        return bool(self._left_out)

    def begin_stream(self) -> None:
        self._offered = self._offers_in_pump()
        self._left_out.clear()
        self._begin_poll()

    async def leaves_out(self, event: StreamEvent) -> bool:
        """Whether the event is a repeat that the pump must not take. May raise `StaleStreamError`."""
        offer = None if isinstance(event, CaughtUp) else self._repeat_in(event)
        # The pump is emptied before the stream is closed, since settling may need its connection.
        if (offer or self._left_out) and not await self.until_empty_or_held():
            # If a fresh stream repeats the same item, the source has it twice or settling does not remove it.
            # Stop detecting repeats then, or the stream would be reopened for ever.
            self._has_given_up = not self._left_out and offer == self._last_repeat
            if self._has_given_up:
                return False
            self._last_repeat = None if self._left_out else offer
            raise StaleStreamError
        if offer:
            await self._leave_out(offer)
        elif isinstance(event, CaughtUp) and event.complete and event.line is None:
            self._withdraw_unlisted()
            self._begin_poll()
        return bool(offer)

    async def until_empty_or_held(self) -> bool:
        """Waits for the pump to empty. Returns True early if a message is held and others may pass it."""
        pump = self._pump
        pump.catch_up(complete=False)
        while pump.custody.jobs:
            if pump.state is SinkState.REFUSING and self._can_read_on():
                return True
            with suppress(TimeoutError):  # Nothing wakes `until` when a job becomes held.
                async with asyncio.timeout(_PAUSE):
                    await pump.until(lambda: not pump.custody.jobs)
        return False

    def _can_read_on(self) -> bool:
        """Only if each item in the pump would be recognised when it is offered again."""
        pump = self._pump
        if self._has_given_up or pump.connector.context.once or not pump.has_room:
            return False
        return not any(job.raw and _is_tracked_by_source(job.raw) for job in pump.custody.jobs)

    def _repeat_in(self, event: Lease | Failed) -> object:
        """Remembers the item. Returns its offer if this stream has made that before, and otherwise None."""
        raw = event.raw
        if self._not_yet_listed:
            self._not_yet_listed.pop(raw.fingerprint, None)
        if self._has_given_up or _is_tracked_by_source(raw):
            return None
        # Items that went back should be offered again.
        if self._returned_to_source != self._pump.returned_to_source:
            self._returned_to_source = self._pump.returned_to_source
            self._offered = self._offers_in_pump()
        offer = _offer(raw, event.item if isinstance(event, Lease) else None)
        if offer in self._offered:
            return offer
        if len(self._offered) >= 2 * _REMEMBERED_OFFERS:
            self._offered = dict.fromkeys([*self._offered][-_REMEMBERED_OFFERS:]) | self._offers_in_pump()
        self._offered[offer] = None
        return None

    async def _leave_out(self, offer: object) -> None:
        self._lists_again = self._lists_again or offer in self._offers_in_pump()
        if offer in self._left_out:  # A new poll. The source may wait between polls only when it is empty.
            self._left_out.clear()
            await asyncio.sleep(_PAUSE)
        self._left_out.add(offer)

    def _begin_poll(self) -> None:
        custody = self._pump.custody
        # With several sinks, a job stays divided while one of them holds it.
        held = (job for job in custody.jobs if job in custody.held or job.phase is Phase.DIVIDED)
        is_refusing = self._pump.state is SinkState.REFUSING
        self._not_yet_listed = {job.raw.fingerprint: job for job in held if job.raw} if is_refusing else {}

    def _withdraw_unlisted(self) -> None:
        for job in self._not_yet_listed.values() if self._lists_again else ():
            if job.raw and not (job.safe or job.ended or job.withdrawn):
                # Should the item be there after all, the next stream offers it again.
                self._left_out.add(_offer(job.raw, job.item))
                returned_before = self._pump.returned_to_source
                job.raw.withdraw("its source no longer has it")
                self._returned_to_source += self._pump.returned_to_source - returned_before

    def _offers_in_pump(self) -> dict[object, None]:
        return {_offer(job.raw, job.item): None for job in self._pump.custody.jobs if job.raw and job.leased}


def _offer(raw: RawItem, item: object) -> object:
    return raw.fingerprint, hash(item.body) if isinstance(item, Message) else raw.size


def _is_tracked_by_source(raw: RawItem) -> bool:
    return raw.returned is not None or bool(raw.serial) or raw.deliveries is not None
