"""One subscription on one connection. Its messages can be acknowledged nowhere else, so they end with it."""

import asyncio
import time
from collections import deque
from contextlib import suppress

from connectors.contract import CaughtUp, Context, SinkState
from connectors.sources.stomp._connection import Connection
from connectors.sources.stomp._dialects import is_artemis
from connectors.sources.stomp._errors import BrokerError
from connectors.sources.stomp._exposure import Exposure
from connectors.sources.stomp._frames import Frame
from connectors.sources.stomp._item import StompItem
from connectors.sources.stomp._settings import StompSettings

BUFFER_LIMIT = 16 * 1024 * 1024
"""Reading pauses while this much has arrived that the pump has no room for."""

LOOKAHEAD = 256
"""With `order_by`, the prefetch beyond `in_flight`: how many may wait behind their keys before all do."""

_OVERHEAD = 1024
_LOOK_INTERVAL = 0.1
_QUIET = 1.0
"""STOMP cannot ask whether a queue is empty. It is taken to be, after this long without a message."""


class Subscription:
    def __init__(
        self,
        connection: Connection,
        settings: StompSettings,
        context: Context,
        arrival: asyncio.Event,
        exposure: Exposure | None,
    ) -> None:
        self.acknowledged = 0
        self.left_without_content: StompItem | None = None
        """A message that it held when it ended, and of which there can be no safety copy."""
        self._connection = connection
        self._settings = settings
        self._context = context
        self._arrival = arrival
        self._arrived: deque[StompItem | CaughtUp] = deque()
        self._buffered = 0
        self._unsettled: dict[StompItem, None] = {}
        # Whatever else is prefetched beside a held message would lose a delivery at each give-back.
        self._prefetch = context.sink.window + (LOOKAHEAD if exposure else 0)
        in_trouble = context.sink.state is not SinkState.FLOWING
        self._narrow = self._prefetch > 1 and in_trouble and (not exposure or exposure.too_high)
        self._exposure = None if self._narrow else exposure
        self._exposed = False
        self._over = asyncio.Event()
        connection.on_message = self._on_message
        connection.on_end = lambda reason: self.end(f"the connection ended: {reason.cause}")

    async def start(self) -> None:
        await self._connection.subscribe(1 if self._narrow else self._prefetch)

    async def run(self) -> bool:
        """Returns when it should be made anew: True after a give-back. A lost connection raises."""
        flushed = emptied = 0.0
        connection = self._connection
        while not self._over.is_set():
            now, active_at = time.monotonic(), connection.active_at
            oldest = next(iter(self._unsettled), None)
            self._context.status.oldest = time.time() - (now - oldest.received) if oldest else None
            if oldest and now - oldest.received > self._settings.hold_limit and self._may_give_back():
                self.end("it was held past source.hold_limit, and is given back to the broker")
                return True
            if now - active_at > _LOOK_INTERVAL and flushed != active_at:
                flushed = active_at
                self._offer(CaughtUp(complete=False))
            if now - active_at > _QUIET and emptied != active_at and await self._queue_is_empty():
                flushed = emptied = connection.active_at
                self._offer(CaughtUp())
            if self._exposed and now - active_at > _QUIET and await self._all_is_taken():
                self._end_exposure()
            self._widen_if_flowing()
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_INTERVAL):
                    await self._over.wait()
        if connection.ended:
            raise connection.ended
        return False

    def next(self) -> StompItem | CaughtUp | None:
        if not self._arrived:
            return None
        event = self._arrived.popleft()
        if isinstance(event, StompItem):
            self._count(-event.size - _OVERHEAD)
            if not event.returned:  # What was returned comes first, so the pump has all of that.
                self._end_exposure()
        return event

    def end(self, reason: str) -> None:
        self._over.set()
        self._arrived.clear()
        self._context.status.oldest = None
        if self._unsettled:
            self._context.safeguard()
        items, self._unsettled = self._unsettled, {}
        for item in items:
            if item.lacks_content:
                self.left_without_content = self.left_without_content or item
            item.withdraw(reason)

    def _on_message(self, frame: Frame) -> None:
        if self._over.is_set():
            return
        if not frame.headers.get("ack"):
            raise BrokerError("it sent a message with no ack header", "It must speak STOMP 1.2.")
        settings = self._settings
        trust_empty = settings.doubtful_empty == "deliver"
        item = StompItem(
            frame, settings.identity_header, self._ack, settings.forward_headers, trust_empty=trust_empty
        )
        item.after_round_trip = self._connection.after_round_trip
        if order_by := settings.order_by:
            item.key = frame.headers.get(order_by, "")
        if self._exposure and item.endangered and not self._exposed:
            self._exposure.rise()
            self._exposed = True
        self._unsettled[item] = None
        self._offer(item)
        self._count(item.size + _OVERHEAD)

    def _offer(self, event: StompItem | CaughtUp) -> None:
        if not self._over.is_set():
            self._arrived.append(event)
            self._arrival.set()

    def _count(self, change: int) -> None:
        self._buffered += change
        self._connection.throttle(self._buffered > BUFFER_LIMIT)

    def _ack(self, item: StompItem) -> None:
        self._connection.ack(item.frame.headers["ack"])
        self.acknowledged += 1
        del self._unsettled[item]
        self._widen_if_flowing()

    def _widen_if_flowing(self) -> None:
        """A prefetch cannot be changed, so that takes a new subscription."""
        if self._narrow and not self._unsettled and self._context.sink.state is SinkState.FLOWING:
            self._over.set()

    def _may_give_back(self) -> bool:
        """Only in trouble, and once all that the pump has is safe from a broker that counts deliveries."""
        # A message without its content has no copy. ActiveMQ Classic takes it back for ever; Artemis counts.
        uncounted = not is_artemis(self._connection.server)
        keepable = all(item.salvage() or (item.lacks_content and uncounted) for item in self._unsettled)
        return self._context.sink.state is not SinkState.FLOWING and keepable and self._context.safeguard()

    def _end_exposure(self) -> None:
        if self._exposure:
            self._exposure.end()
            self._exposed = False

    async def _all_is_taken(self) -> bool:
        if self._arrived or self._connection.receiving:
            return False
        await self._connection.ping()
        return not (self._arrived or self._connection.receiving)

    async def _queue_is_empty(self) -> bool:
        if self._unsettled or self._connection.receiving:
            return False
        before = self.acknowledged
        await self._connection.ping()
        return not (self._unsettled or self._connection.receiving) and self.acknowledged == before
