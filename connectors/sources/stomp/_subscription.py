"""One subscription on one connection. When it ends, its messages are withdrawn: no other can ack them."""

import asyncio
import time
from collections import deque
from contextlib import suppress

from connectors.contract import CaughtUp, SinkState, printable
from connectors.sources.stomp._connection import Connection
from connectors.sources.stomp._dialects import queue_name, spans_activemq_queues
from connectors.sources.stomp._errors import IntakeError
from connectors.sources.stomp._frames import Frame
from connectors.sources.stomp._guard import Guard
from connectors.sources.stomp._headers import add_spellings
from connectors.sources.stomp._item import StompItem
from connectors.sources.stomp._prefetch import Prefetch
from connectors.sources.stomp._queue import Queue

BUFFER_LIMIT = 16 * 1024 * 1024
"""Reading pauses while this much has arrived that the pump has no room for."""

_OVERHEAD = 1024
_LOOK_INTERVAL = 0.1
_PROMPT = 0.25
"""A queue that has a message usually begins to send it within this time."""
_QUIET = 1.0
"""STOMP cannot ask whether a queue is empty. Assume that it is after this long without a message."""
_LOADED_IN_A_SECOND = 4 * 1024 * 1024
"""A broker is silent while it loads a large message, so allow one more second for each this many bytes."""
_AT_ONCE = 0.05
_LEAVING_DEADLINE = 15.0
_LEAVING = "the connector is leaving the broker"


class Subscription:
    def __init__(
        self,
        connection: Connection,
        queue: Queue,
        arrival: asyncio.Event,
        guard: Guard,
        wanted: Prefetch,
    ) -> None:
        self.received = 0
        self.acknowledged = 0
        self.left_without_content: StompItem | None = None
        """A message that was unsettled when the subscription ended, and cannot have a safety copy."""
        self.widening = False
        """True if the subscription ended only to raise the prefetch, which is fixed at SUBSCRIBE."""
        self._connection = connection
        self._queue = queue
        self._settings = queue.settings
        self._context = queue.context
        self._arrival = arrival
        self._guard = guard
        self._arrived: deque[StompItem | CaughtUp] = deque()
        self._buffered = 0
        self._unsettled: dict[StompItem, None] = {}
        self._wanted = wanted
        self._prefetch = 0
        self._on_trial = False
        self._busy_at = time.monotonic()
        """When the broker last sent a message, or was last given room for one."""
        self._emptied = 0.0
        self._over = asyncio.Event()
        connection.on_message, connection.on_headers = self._on_message, guard.began
        connection.on_end = lambda reason: self._end(f"the connection ended: {reason.cause}")

    @property
    def is_empty(self) -> bool:
        """The queue was found empty, and nothing has come since."""
        return self._emptied == self._busy_at and not self._over.is_set()

    async def start(self, *, widening: bool) -> None:
        self._prefetch = self._wanted.count if self._may_be_wide(flowing=widening) else 1
        self._guard.before_subscribing(self._prefetch)
        await self._connection.subscribe(self._queue.destination, self._prefetch)
        self._busy_at = time.monotonic()
        if self._guard.behind and self._prefetch == 1 and not self.received:
            # A message that breaks the connection does so at once. A later break is blamed on the network.
            self._on_trial = True
            await asyncio.sleep(_AT_ONCE)
            if not (self.received or self._connection.receiving):
                await self._connection.ping()
            self._on_trial = self._connection.receiving

    async def run(self) -> bool:
        """Returns when it is time to resubscribe: True after a give-back. Raises if the link is lost."""
        flushed = 0.0
        connection, guard = self._connection, self._guard
        while not self._over.is_set():
            now, active_at = time.monotonic(), connection.active_at
            oldest = next(iter(self._unsettled), None)
            self._queue.report_oldest(time.time() - (now - oldest.received) if oldest else None)
            if oldest and now - oldest.received > self._settings.hold_limit and self._may_give_back():
                self._end("it was held past source.hold_limit, and is given back to the broker")
                return True
            if now - active_at > _LOOK_INTERVAL and flushed != active_at:
                flushed = active_at
                self._offer(CaughtUp(complete=False))
            has_room = self._prefetch > 1 or not self._unsettled
            if not self._unsettled and self._emptied != self._busy_at and await self.proves_quiet():
                flushed, self._emptied = connection.active_at, self._busy_at
                guard.queue_is_empty()
                self._wanted.restore()
                self._offer(CaughtUp(line=self._queue.line))
            elif guard.awaits_quiet and not self._arrived and has_room and await self.proves_quiet():
                guard.nothing_more_has_returned()
            self._review()
            if self._is_quiet(_PROMPT):
                self._widen_if_possible()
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
            if self._guard.behind:  # Review after the pump has copied the item, and before it posts it.
                asyncio.get_running_loop().call_soon(self._review)
        return event

    async def leave(self) -> None:
        """Ends the connection, after receiving any messages in transit that need a safety copy."""
        connection, guard = self._connection, self._guard
        give_up_at, was_alive = time.monotonic() + _LEAVING_DEADLINE, not connection.ended
        just_acknowledged = self.acknowledged and not (self._window_is_full or self._is_quiet(_AT_ONCE))
        broke_at_once = not was_alive and bool(just_acknowledged or (self._on_trial and not self.received))
        self._end(_LEAVING)
        if connection.receiving:
            self._busy_at = time.monotonic()
        connection.throttle(False)
        while guard.wants_the_rest and not connection.ended and time.monotonic() < give_up_at:
            if self._window_is_full or self._is_quiet(_QUIET if guard.behind else _PROMPT):
                if self._prefetch > 1 or not self._window_is_full:
                    guard.nothing_more_has_returned()
                break
            await asyncio.sleep(0.01)
        confirmed = await connection.close(give_up_at if connection.unconfirmed_acks else 0)
        received_all = self._window_is_full or (confirmed and self._is_quiet(_PROMPT))
        guard.ended(received_all=received_all, broke_at_once=broke_at_once, disconnected_cleanly=confirmed)
        if was_alive and connection.unconfirmed_acks:
            self._context.log.warning(
                "acks_unconfirmed",
                detail="The broker did not confirm the last acknowledgements in time, so those messages may "
                "come again. If it was still sending large ones, lower delivery.in_flight.",
            )
        elif connection.unconfirmed_acks and self._wanted.lower():
            detail = "The connection ended while large messages were coming. Fewer are asked for at once."
            self._context.log.warning("prefetch_lowered", prefetch=self._wanted.count, detail=detail)

    def _end(self, reason: str) -> None:
        self._over.set()
        self._arrived.clear()
        self._queue.report_oldest(None)
        if self._unsettled:
            self._context.safeguard()
        items, self._unsettled = self._unsettled, {}
        untaken = [item for item in items if not item.is_taken]
        for item in items:
            if item.lacks_content:
                self.left_without_content = self.left_without_content or item
            item.withdraw(reason)
        for item in untaken:
            self._guard.goes_back_untaken(item)

    def _on_message(self, frame: Frame) -> None:
        item = self._item(frame)
        self.received += 1
        self._busy_at = item.received
        self._wanted.note(item.size)
        self._guard.received(item)
        if self._prefetch < self._wanted.count and self._guard.can_send_back(item):
            self._widen_if_possible()
        if self._over.is_set():
            item.withdraw(_LEAVING)
            self._guard.goes_back_untaken(item, on_purpose=self.widening)
            return
        self._unsettled[item] = None
        self._offer(item)
        self._count(item.size + _OVERHEAD)

    def _item(self, frame: Frame) -> StompItem:
        if not frame.headers.get("ack"):
            raise IntakeError("it sent a message with no ack header", "It must speak STOMP 1.2.")
        settings, queue = self._settings, self._queue
        add_spellings(frame.headers, queue.used_headers)
        trust_empty = settings.doubtful_empty == "deliver"
        item = StompItem(
            frame, settings.identity_header, self._ack, settings.forward_headers, trust_empty=trust_empty
        )
        item.after_round_trip = self._connection.after_round_trip
        if order_by := settings.order_by:
            item.key = frame.headers.get(order_by, "")
        if queue.line:
            # An item with a key uses no lane, which all queues share. Its queue's prefetch limits it.
            in_turn = item.key if order_by else "" if self._context.sink.window == 1 else self.received
            item.line, item.key = queue.line, f"{queue.line}\0{in_turn}"
            item.is_key_nominal = not order_by
        if queue.line or self._context.sink.placeholders:
            self._add_values(item)
        return item

    def _add_values(self, item: StompItem) -> None:
        headers, destination = item.frame.headers, self._queue.destination
        if spans_activemq_queues(self._connection.server, destination):
            destination = headers.get("destination", destination)
        item.labels = {"queue": printable(queue_name(destination))}
        if self._context.sink.placeholders:
            # Keep every header, so that a parked message can still be replayed after a template is corrected.
            item.values = {f"header.{name}": value for name, value in headers.items()}
            item.values["queue"], item.template_headers = (
                queue_name(destination),
                self._queue.template_headers,
            )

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
        self._busy_at = time.monotonic()
        del self._unsettled[item]

    def _review(self) -> None:
        if not self._over.is_set():
            self._guard.review([item for item in self._unsettled if not item.is_taken])

    def _may_be_wide(self, *, flowing: bool = False) -> bool:
        # Each message prefetched beside a held one would use up a delivery at every give-back.
        passes_held = self._queue.passes_held
        wanted = passes_held or flowing or self._queue.state is SinkState.FLOWING
        # ActiveMQ puts a message that is given back alone behind earlier ones, which would change the order.
        wanted = wanted or (self._context.sink.runs_ahead and not self._guard.may_count)
        return wanted and self._guard.allows_wide_prefetch(passes_held=passes_held)

    def _widen_if_possible(self) -> None:
        narrow = self._prefetch < self._wanted.count
        if narrow and not (self._unsettled or self._over.is_set()) and self._may_be_wide():
            self.widening = True
            self._over.set()

    def _may_give_back(self) -> bool:
        """Only if the sink refuses or is down, and no unsettled message can be lost at a delivery limit."""
        # A message without content has no copy, but ActiveMQ Classic never drops one that is given back.
        uncounted = not self._guard.may_count
        keepable = all(item.is_copyable or (item.lacks_content and uncounted) for item in self._unsettled)
        return self._queue.state is not SinkState.FLOWING and keepable and self._context.safeguard()

    @property
    def _window_is_full(self) -> bool:
        return self.received - self.acknowledged >= self._prefetch

    def _is_quiet(self, seconds: float) -> bool:
        if self._connection.receiving:
            self._busy_at = time.monotonic()
        return time.monotonic() - self._busy_at > seconds

    async def proves_quiet(self) -> bool:
        """Whether the queue was quiet long enough to count as empty. A ping rules out a stalled link."""
        quiet = _QUIET + self._wanted.largest / _LOADED_IN_A_SECOND
        if not self._is_quiet(quiet):
            return False
        await self._connection.ping()
        return self._is_quiet(quiet)
