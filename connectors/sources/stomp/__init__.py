"""The STOMP source: consumes queues, and acknowledges a message only once it is safe elsewhere."""

import asyncio
import os
from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import datetime
from functools import cached_property

from connectors.contract import (
    Address,
    BaseConnector,
    Bulk,
    CatalogEntry,
    CaughtUp,
    Context,
    Manifest,
    Message,
    Sharing,
    Stage,
    TooLargeError,
    Unknown,
    Verdict,
    register,
)
from connectors.sources.stomp._connection import Connection
from connectors.sources.stomp._consumer import Consumer
from connectors.sources.stomp._dialects import prefix_warning, queue_name
from connectors.sources.stomp._errors import BrokerError, denial, denial_remedy
from connectors.sources.stomp._exposure import Exposure, open_tallies
from connectors.sources.stomp._item import (
    MISSING_CONTENT,
    MissingContentError,
    StompItem,
    UnreadableFrameError,
)
from connectors.sources.stomp._queue import BLIND_SPOT, Queue
from connectors.sources.stomp._settings import StompSettings

_BEATS_IN_A_LEASE = 5
_NOT_KNOWN = (
    "STOMP cannot look into a queue without taking its messages. So how many wait, their order, their sizes "
    "and their headers cannot be known"
)


@register
class StompConnector(BaseConnector[StompSettings, StompItem]):
    manifest = Manifest(type="stomp", title="STOMP queue", config=StompSettings)
    tracks_its_items = True

    def __init__(self, settings: StompSettings, context: Context) -> None:
        if lease := context.share.lease:
            # The broker must requeue a frozen replica's messages before its successor gets later ones.
            heartbeat = min(settings.heartbeat, max(1.0, lease / _BEATS_IN_A_LEASE))
            settings = settings.model_copy(update={"heartbeat": heartbeat})
        super().__init__(settings, context)
        self._queues: list[Queue] = []
        self._queues += [Queue(name, settings, context, self._queues) for name in settings.destinations]
        if settings.order_by or settings.queues:
            self.lookahead = sum(queue.full_prefetch for queue in self._queues) - context.sink.window
        context.status.blind_spot, context.status.can_stand_by = BLIND_SPOT, settings.is_exclusive
        self._arrival = asyncio.Event()
        self._started: list[Consumer] = []

    @staticmethod
    def sharing(settings: StompSettings) -> Sharing:
        """`order_by` needs a single consumer, since a broker distributes messages without regard to keys."""
        return Sharing.ONE_AT_A_TIME if settings.order_by else Sharing.BY_SOURCE

    @cached_property
    def _consumers(self) -> list[Consumer]:
        db, context, heartbeat = open_tallies(self.context), self.context, self.settings.heartbeat
        return [
            Consumer(queue, Exposure(db, queue.destination, context, heartbeat), self._arrival)
            for queue in self._queues
        ]

    async def fetch(self, since: datetime | None) -> AsyncIterator[StompItem | CaughtUp]:
        # The connections outlive this stream: the last ACKs are sent after the pump has stopped reading.
        await self.aclose()
        consumers = self._started = self._consumers
        tasks = [consumer.start() for consumer in consumers]
        while True:
            self._arrival.clear()
            for consumer, task in zip(consumers, tasks, strict=True):
                if task.done():
                    task.result()
                    return
                if not (event := consumer.subscription and consumer.subscription.next()):
                    continue
                self._arrival.set()  # There may be more.
                if isinstance(event, StompItem):
                    self._check_headers(event, consumer.queue)
                yield event
                if isinstance(event, CaughtUp) and event.line and self._all_are_empty():
                    yield CaughtUp()
            await self._arrival.wait()

    def normalize(self, raw: StompItem) -> Message | Bulk:
        frame = raw.frame
        if raw.lacks_content:
            raise MissingContentError(MISSING_CONTENT)
        if frame.flaw:
            raise UnreadableFrameError(
                f"the message cannot be read exactly: {frame.flaw}. Remove it at the broker, or park it"
            )
        content_type = self.settings.content_type or frame.headers.get("content-type")
        message = Message(
            raw.identity, frame.body or b"", content_type, headers=raw.forwarded, values=raw.values
        )
        if frame.body is not None:
            return message
        if not ((spool := frame.spool) and self.context.sink.takes_apart(None, content_type)):
            raise TooLargeError
        return Bulk(message, frame.size, lambda offset, length: os.pread(spool.fileno(), length, offset))

    async def list_catalog(self) -> list[CatalogEntry]:
        return [CatalogEntry("queue", destination) for destination in self.settings.destinations]

    async def plan(self, connector: str) -> AsyncIterator[Unknown]:
        for destination in self.settings.destinations:
            yield Unknown(destination, {"queue": queue_name(destination)}, _NOT_KNOWN)

    async def check_connection(self) -> list[Stage]:
        probes = await asyncio.gather(*map(self._probe, self.settings.brokers))
        stages = [stage for probe in probes for stage in probe]
        if any(probe[0].verdict is Verdict.PASSED for probe in probes):
            # Of a failover pair, one is normally down.
            stages = [
                replace(s, verdict=Verdict.WARNING) if s.verdict is Verdict.FAILED else s for s in stages
            ]
        return [
            *stages,
            Stage("rights", Verdict.SKIPPED, "subscribing would take messages, or create the queue"),
        ]

    async def survey(self) -> None:
        for consumer in self._consumers:
            consumer.queue.trouble = consumer.exposure.why_not_subscribe()

    def retry(self) -> None:
        for consumer in self._started:
            consumer.retry()

    async def aclose(self) -> None:
        await asyncio.gather(*(consumer.stop() for consumer in self._started))

    def _all_are_empty(self) -> bool:
        return all(consumer.subscription and consumer.subscription.is_empty for consumer in self._started)

    async def _probe(self, address: Address) -> list[Stage]:
        connection = Connection(self.settings, self.context.scratch)
        reached = Stage("reachable", Verdict.PASSED, str(address))
        try:
            await connection.open(address)
        except BrokerError as error:
            if error.denied:
                words = denial(address, error), denial_remedy(self.settings)
                return [reached, Stage("credential", Verdict.DENIED, *words)]
            failed = Stage("reachable", Verdict.FAILED, f"{address}: {error.cause}", error.remedy)
            return [failed, Stage("credential", Verdict.SKIPPED)]
        finally:
            await connection.close()
        stages = [reached, Stage("credential", Verdict.PASSED, self.settings.login or "no login was needed")]
        warnings = (prefix_warning(connection.server, queue) for queue in self.settings.destinations)
        return [*stages, *(Stage("queue", Verdict.WARNING, *warning) for warning in warnings if warning)]

    def _check_headers(self, item: StompItem, queue: Queue) -> None:
        header = self.settings.identity_header
        if header and not item.frame.headers.get(header):
            queue.warn_once(
                "identity_header_missing",
                f"A message has no {header} header, so the broker's id stands for it.",
            )
        if self.settings.order_by and not item.frame.headers.get(self.settings.order_by):
            queue.warn_once(
                "order_by_missing",
                f"A message has no {self.settings.order_by} header. All such go one after another.",
            )
        if len(item.forwarded) < len(self.settings.forward_headers):
            for name in set(self.settings.forward_headers) - item.forwarded.keys():
                has = ", ".join(sorted(item.frame.headers)[:30])[:500]
                queue.warn_once(
                    "forward_header_missing", f"A message has no {name} header, only: {has}.", name
                )
        if not item.stable:
            queue.warn_once(
                "unstable_identity",
                "RabbitMQ's own message id changes on redelivery, so a flow cannot recognise a repeat. "
                "Have the publisher set the AMQP message_id (over STOMP, amqp-message-id), or set "
                "source.identity_header.",
            )
