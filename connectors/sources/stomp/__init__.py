"""The STOMP source: consumes one queue, and acknowledges a message only once it is safe elsewhere."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import datetime
from functools import cached_property

from connectors.contract import (
    Address,
    BaseConnector,
    CatalogEntry,
    CaughtUp,
    Context,
    CredentialError,
    Manifest,
    Message,
    SinkState,
    Stage,
    TooLargeError,
    Verdict,
    is_milestone,
    register,
)
from connectors.sources.stomp._connection import Connection
from connectors.sources.stomp._dialects import prefix_warning
from connectors.sources.stomp._errors import BrokerError
from connectors.sources.stomp._exposure import Exposure
from connectors.sources.stomp._guard import Guard
from connectors.sources.stomp._item import MissingContentError, StompItem, UnreadableFrameError
from connectors.sources.stomp._prefetch import Prefetch
from connectors.sources.stomp._settings import StompSettings
from connectors.sources.stomp._subscription import Subscription

LOOKAHEAD = 256
"""With `order_by`, the prefetch beyond `in_flight`: how many may wait behind their keys before all do."""

_LONGEST_GIVE_BACK = 30.0
"""How long a refused message lies at the broker, where an operator can remove it."""
_PROVEN_AFTER = 5.0
_MISSING_CONTENT = (
    "its body is empty, which is also how the broker sends a JMS map, object, stream or blob. "
    'ActiveMQ Classic converts the first two if source.subscribe_headers has transformation = "jms-json". '
    'If it is only an empty text, set source.doubtful_empty = "deliver". '
    "Otherwise move or remove it at the broker"
)


@register
class StompConnector(BaseConnector[StompSettings, StompItem]):
    manifest = Manifest(type="stomp", title="STOMP queue", config=StompSettings)

    def __init__(self, settings: StompSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.lookahead = LOOKAHEAD if settings.order_by else 0
        self._prefetch = Prefetch(context.sink.window + self.lookahead)
        self._consumer: asyncio.Task[None] | None = None
        self._leaving: asyncio.Task[None] | None = None
        self._holding_off = False
        self._subscription: Subscription | None = None
        self._arrival = asyncio.Event()
        self._failures = 0
        self._warned: set[str] = set()

    @cached_property
    def _exposure(self) -> Exposure:
        return Exposure(self.context, self.settings.heartbeat)

    async def fetch(self, since: datetime | None) -> AsyncIterator[StompItem | CaughtUp]:
        # The connection outlives this stream: the last ACKs are sent after the pump has stopped reading.
        await self.aclose()
        consumer = self._consumer = asyncio.create_task(self._consume())
        consumer.add_done_callback(lambda _: self._arrival.set())
        while not consumer.done():
            if event := self._subscription and self._subscription.next():
                if isinstance(event, StompItem):
                    self._check_headers(event)
                yield event
            else:
                self._arrival.clear()
                await self._arrival.wait()
        consumer.result()

    def normalize(self, raw: StompItem) -> Message:
        frame = raw.frame
        if raw.lacks_content:
            raise MissingContentError(_MISSING_CONTENT)
        if frame.flaw:
            raise UnreadableFrameError(
                f"the message cannot be read exactly: {frame.flaw}. Remove it at the broker, or park it"
            )
        if frame.body is None:
            raise TooLargeError
        return Message(raw.identity, frame.body, frame.headers.get("content-type"), headers=raw.forwarded)

    async def list_catalog(self) -> list[CatalogEntry]:
        return [CatalogEntry("queue", self.settings.queue)]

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
        self.context.status.trouble = self._exposure.why_not_subscribe()

    def retry(self) -> None:
        if self._holding_off:
            self._exposure.dared = True

    async def aclose(self) -> None:
        if self._consumer:
            self._consumer.cancel()
            await asyncio.wait([self._consumer])
        if self._leaving:
            await asyncio.wait([self._leaving])

    async def _consume(self) -> None:
        """Never gives up, unless the login is refused."""
        brokers = self.settings.brokers
        turn = 0
        while True:
            await self._until_subscribing_is_safe()
            address = brokers[turn % len(brokers)]
            try:
                given_back = await self._subscribe(address)
            except BrokerError as error:
                if error.denied:
                    raise CredentialError(
                        f"{self._denial(address, error)}. {self._denial_remedy()}"
                    ) from None
                turn += 1
                await self._after_failure(address, error)
                continue
            if given_back:
                await self._leave_time_for_removal()

    async def _until_subscribing_is_safe(self) -> None:
        """Each subscription spends a delivery of whatever it prefetches."""
        context, exposure = self.context, self._exposure
        while True:
            why = None if exposure.dared else exposure.why_not_subscribe()
            if why and not self._holding_off:
                context.log.warning("not_subscribing", detail=why)
            if why or self._holding_off:
                context.status.trouble, self._holding_off = why, bool(why)
            all_saved = context.safeguard() or exposure.dared
            if all_saved and not why and context.sink.state is not SinkState.UNAVAILABLE:
                return
            await asyncio.sleep(0.1)

    async def _leave_time_for_removal(self) -> None:
        context = self.context
        uncopied = self._subscription and self._subscription.left_without_content
        if not (uncopied or context.sink.state is SinkState.REFUSING):
            detail = f"It stays away from {self.settings.queue} until it can deliver again."
            context.log.info("given_back", detail=detail)
            return
        away = min(self.settings.hold_limit, _LONGEST_GIVE_BACK)
        detail = f"The held message can be removed from {self.settings.queue} for the next {away:g} s."
        if uncopied:  # No safety copy shows in the status that the queue is still stuck.
            context.status.trouble = f"{uncopied.identity} was given back: {_MISSING_CONTENT}"
        context.log.warning("given_back", detail=detail)
        await context.rest(away)

    async def _subscribe(self, address: Address) -> bool:
        context = self.context
        connection = Connection(self.settings, context.scratch)
        widening = self._subscription is not None and self._subscription.widening
        guard = Guard(self._exposure, connection, context)
        subscription = self._subscription = Subscription(
            connection, self.settings, context, self._arrival, guard, self._prefetch
        )
        subscribed = None
        try:
            await connection.open(address, client_id=self.settings.durable_subscription)
            if warning := prefix_warning(connection.server, self.settings.queue):
                self._warn_once("literal_queue_name", ". ".join(warning))
            await subscription.start(widening=widening)
            subscribed, context.status.trouble = time.monotonic(), None
            context.log.info("subscribed", broker=str(address), queue=self.settings.queue)
            return await subscription.run()
        finally:
            if subscription.acknowledged or (subscribed and time.monotonic() - subscribed > _PROVEN_AFTER):
                self._failures = 0
            # A stop must not cut this short.
            self._leaving = asyncio.create_task(subscription.leave())
            await asyncio.shield(self._leaving)

    async def _after_failure(self, address: Address, error: BrokerError) -> None:
        context = self.context
        context.status.trouble = f"{address}: {error}"
        rounds, within_round = divmod(self._failures, len(self.settings.brokers))
        self._failures += 1
        if is_milestone(rounds + 1):
            context.log.warning("source_unavailable", detail=context.status.trouble, attempt=rounds + 1)
        if within_round == len(self.settings.brokers) - 1:
            await context.rest(context.backoff.delay(rounds + 1))

    async def _probe(self, address: Address) -> list[Stage]:
        connection = Connection(self.settings, self.context.scratch)
        reached = Stage("reachable", Verdict.PASSED, str(address))
        try:
            await connection.open(address)
        except BrokerError as error:
            if error.denied:
                denial = self._denial(address, error)
                return [reached, Stage("credential", Verdict.DENIED, denial, self._denial_remedy())]
            failed = Stage("reachable", Verdict.FAILED, f"{address}: {error.cause}", error.remedy)
            return [failed, Stage("credential", Verdict.SKIPPED)]
        finally:
            await connection.close()
        stages = [reached, Stage("credential", Verdict.PASSED, self.settings.login or "no login was needed")]
        if warning := prefix_warning(connection.server, self.settings.queue):
            stages.append(Stage("queue", Verdict.WARNING, *warning))
        return stages

    def _denial(self, address: Address, error: BrokerError) -> str:
        return f"The login at {address} was refused ({error.cause})"

    def _denial_remedy(self) -> str:
        passcode = self.settings.secret_setting("passcode")
        remedy = (
            f"Check source.login, source.{passcode} and source.vhost, and the user's rights to the queue."
        )
        # A refusal does not name the broker, and a hint given only for a backslash would betray the passcode.
        return f"{remedy} On Artemis, a login or passcode cannot have a backslash."

    def _check_headers(self, item: StompItem) -> None:
        header = self.settings.identity_header
        if header and not item.frame.headers.get(header):
            self._warn_once(
                "identity_header_missing",
                f"A message has no {header} header, so the broker's id stands for it.",
            )
        if self.settings.order_by and not item.key:
            self._warn_once(
                "order_by_missing",
                f"A message has no {self.settings.order_by} header. All such go one after another.",
            )
        if not item.stable:
            self._warn_once(
                "unstable_identity",
                "RabbitMQ's own message id changes on redelivery, so a flow cannot recognise a repeat. "
                "Have the publisher set the AMQP message_id (over STOMP, amqp-message-id), or set "
                "source.identity_header.",
            )

    def _warn_once(self, event: str, detail: str) -> None:
        if event not in self._warned:
            self._warned.add(event)
            self.context.log.warning(event, detail=detail)
