"""Stays subscribed to one queue, over one connection after another."""

import asyncio
import time

from connectors.contract import Address, CredentialError, SinkState, is_milestone
from connectors.sources.stomp._connection import Connection
from connectors.sources.stomp._dialects import can_browse, prefix_warning
from connectors.sources.stomp._errors import BrokerError, denial, denial_remedy
from connectors.sources.stomp._exposure import Exposure
from connectors.sources.stomp._guard import Guard
from connectors.sources.stomp._item import MISSING_CONTENT
from connectors.sources.stomp._prefetch import Prefetch
from connectors.sources.stomp._queue import Queue
from connectors.sources.stomp._standby import watch
from connectors.sources.stomp._subscription import Subscription

_LONGEST_GIVE_BACK = 30.0
"""The longest that a held message is left at the broker, where an operator can remove it."""
_STABLE_AFTER = 5.0


class Consumer:
    """Each queue has a connection of its own, since a message is given back by ending the connection."""

    def __init__(self, queue: Queue, exposure: Exposure, arrival: asyncio.Event) -> None:
        self.queue = queue
        self.exposure = exposure
        self.subscription: Subscription | None = None
        self._arrival = arrival
        self._prefetch = Prefetch(queue.full_prefetch)
        self._task: asyncio.Task[None] | None = None
        self._leaving: asyncio.Task[None] | None = None
        self._is_waiting_to_subscribe = False
        self._failures = 0
        self._turned_away = 0

    def start(self) -> asyncio.Task[None]:
        self._task = asyncio.create_task(self._consume())
        self._task.add_done_callback(lambda _: self._arrival.set())
        return self._task

    def retry(self) -> None:
        if self._is_waiting_to_subscribe:
            self.exposure.is_forced = True

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        if self._leaving:
            await asyncio.wait([self._leaving])

    async def _consume(self) -> None:
        """Never gives up, unless the login is refused."""
        brokers = self.queue.settings.brokers
        turn = 0
        while True:
            await self._until_subscribing_is_safe()
            address = brokers[turn % len(brokers)]
            try:
                given_back = await self._subscribe(address)
            except BrokerError as error:
                if error.denied:
                    raise CredentialError(
                        f"{denial(address, error)}. {denial_remedy(self.queue.settings)}"
                    ) from None
                # With --once, another exclusive consumer is a failure, not a reason to stand by.
                if error.is_taken and not self.queue.context.once:
                    await self._stand_by()
                    continue
                turn += 1
                await self._after_failure(address, error)
                continue
            if given_back:
                await self._leave_time_for_removal()

    async def _until_subscribing_is_safe(self) -> None:
        """Each subscription counts against the delivery limit of every message that it prefetches."""
        context, exposure = self.queue.context, self.exposure
        while True:
            why = None if exposure.is_forced else exposure.why_not_subscribe()
            if why and not self._is_waiting_to_subscribe:
                context.log.warning("not_subscribing", detail=why)
            if why or self._is_waiting_to_subscribe:
                self.queue.trouble, self._is_waiting_to_subscribe = why, bool(why)
            all_saved = context.safeguard() or exposure.is_forced
            if all_saved and not why and self.queue.state is not SinkState.UNAVAILABLE:
                return
            await asyncio.sleep(0.1)

    async def _leave_time_for_removal(self) -> None:
        context = self.queue.context
        uncopied = self.subscription and self.subscription.left_without_content
        if not (uncopied or self.queue.state is SinkState.REFUSING):
            detail = f"It stays away from {self.queue.destination} until it can deliver again."
            context.log.info("given_back", detail=detail)
            return
        away = min(self.queue.settings.hold_limit, _LONGEST_GIVE_BACK)
        detail = f"The held message can be removed from {self.queue.destination} for the next {away:g} s."
        if uncopied:  # It has no safety copy, so nothing else in the status shows that the queue is stuck.
            self.queue.trouble = f"{uncopied.identity} was given back: {MISSING_CONTENT}"
        context.log.warning("given_back", detail=detail)
        await context.rest(away)

    async def _subscribe(self, address: Address) -> bool:
        context = self.queue.context
        connection = Connection(self.queue.settings, context.scratch, self.queue.used_headers)
        widening = self.subscription is not None and self.subscription.widening
        guard = Guard(self.exposure, connection, self.queue)
        subscription = self.subscription = Subscription(
            connection, self.queue, self._arrival, guard, self._prefetch
        )
        subscribed = standby_watch = None
        try:
            await connection.open(address, client_id=self.queue.settings.durable_subscription)
            if warning := prefix_warning(connection.server, self.queue.destination):
                self.queue.warn_once("literal_queue_name", ". ".join(warning))
            await subscription.start(widening=widening)
            subscribed, self.queue.trouble, self.queue.standby = time.monotonic(), None, None
            context.log.info("subscribed", broker=str(address), queue=self.queue.destination)
            may_be_standby = self.queue.settings.is_exclusive and not context.once
            if may_be_standby and can_browse(connection.server, self.queue.destination):
                standby_watch = asyncio.create_task(watch(self.queue, subscription, address))
            return await subscription.run()
        finally:
            if standby_watch:
                standby_watch.cancel()
            if subscription.acknowledged or (subscribed and time.monotonic() - subscribed > _STABLE_AFTER):
                self._failures = 0
            # A stop must not cut this short.
            self._leaving = asyncio.create_task(subscription.leave())
            await asyncio.shield(self._leaving)

    async def _stand_by(self) -> None:
        """RabbitMQ does not say when its exclusive consumer has gone, so keep retrying, with backoff."""
        context = self.queue.context
        self._turned_away = self._turned_away + 1 if self.queue.standby else 1
        self.queue.trouble, self.queue.standby = None, "another consumer has the queue to itself"
        self._failures = 0
        await context.rest(context.backoff.delay(self._turned_away))

    async def _after_failure(self, address: Address, error: BrokerError) -> None:
        context = self.queue.context
        self.queue.trouble, self.queue.standby = f"{address}: {error}", None
        rounds, within_round = divmod(self._failures, len(self.queue.settings.brokers))
        self._failures += 1
        if is_milestone(rounds + 1):
            context.log.warning("source_unavailable", detail=self.queue.trouble, attempt=rounds + 1)
        if within_round == len(self.queue.settings.brokers) - 1:
            await context.rest(context.backoff.delay(rounds + 1))
