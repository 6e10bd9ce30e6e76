"""Finds out whether ActiveMQ Classic serves another exclusive consumer in place of this one."""

import asyncio
import time
from contextlib import suppress

from connectors.contract import Address
from connectors.sources.stomp._connection import Connection
from connectors.sources.stomp._dialects import can_browse
from connectors.sources.stomp._errors import BrokerError
from connectors.sources.stomp._frames import Frame
from connectors.sources.stomp._queue import Queue
from connectors.sources.stomp._subscription import Subscription

_TICK = 1.0
_BETWEEN_LOOKS = 10.0
_STANDBY_REASON = "the queue has messages, and the broker gives none to this exclusive consumer"


async def watch(queue: Queue, subscription: Subscription, address: Address) -> None:
    """Keeps `queue.standby` current until cancelled. An empty queue proves nothing, and so clears it."""
    look_at = 0.0
    try:
        while True:
            await asyncio.sleep(_TICK)
            if not subscription.is_empty:
                queue.standby = None
            elif time.monotonic() >= look_at:
                queue.standby = (
                    _STANDBY_REASON if await _is_another_served(queue, subscription, address) else None
                )
                look_at = time.monotonic() + _BETWEEN_LOOKS
    finally:
        queue.standby = None


async def _is_another_served(queue: Queue, subscription: Subscription, address: Address) -> bool:
    received = subscription.received
    # A failed check proves nothing, and must not disturb the subscription.
    with suppress(BrokerError, TimeoutError):
        if await _has_messages(queue, address):
            await asyncio.sleep(_TICK)  # What the browser saw may be on its way to this consumer.
            return await subscription.proves_quiet() and subscription.received == received
    return False


async def _has_messages(queue: Queue, address: Address) -> bool:
    """Browses on a separate connection, since any broker error ends a connection."""
    connection = Connection(queue.settings, queue.context.scratch)
    seen: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

    def note(frame: Frame) -> None:
        if not seen.done():
            seen.set_result("ack" in frame.headers)  # The end-of-browse frame has no `ack`.

    connection.on_message = connection.on_headers = note
    try:
        await connection.open(address)
        if not can_browse(connection.server, queue.destination):
            return False
        connection.browse(queue.destination)
        found = await asyncio.wait_for(seen, queue.settings.connect_timeout)
        if not connection.receiving:  # The rest of a large body is not worth its transfer.
            await connection.close()
        return found
    finally:
        connection.abort()
