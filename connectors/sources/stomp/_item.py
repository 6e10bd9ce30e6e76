"""One message from a broker, and its identity."""

import hashlib
import io
import re
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import BinaryIO

from connectors.contract import RawItem
from connectors.sources.stomp._dialects import is_rabbitmq_id, may_lack_content
from connectors.sources.stomp._frames import Frame
from connectors.sources.stomp._headers import DELIVERY_COUNTS, delivery_count

_ARTEMIS_CONSUMER_PREFIX = re.compile(r"^\d+,(?=\d+$)")
_ID_HEADERS = ("amqp-message-id", "message-id", "ack")
"""A JMS publisher can blank ActiveMQ's `message-id`, or make it too large to keep, but not its `ack`."""
_PER_DELIVERY = {"ack", "message-id", "redelivered", "subscription", *DELIVERY_COUNTS}

MISSING_CONTENT = (
    "its body is empty, which is also how the broker sends a JMS map, object, stream or blob. "
    'ActiveMQ Classic converts the first two if source.subscribe_headers has transformation = "jms-json". '
    'If it is only an empty text, set source.doubtful_empty = "deliver". '
    "Otherwise move or remove it at the broker"
)


class UnreadableFrameError(Exception):
    pass


class MissingContentError(Exception):
    pass


class StompItem(RawItem):
    perishable = True

    def __init__(
        self,
        frame: Frame,
        identity_header: str | None,
        ack: Callable[["StompItem"], None],
        forward_headers: Sequence[str] = (),
        *,
        trust_empty: bool = False,
    ) -> None:
        headers = frame.headers
        chosen = next(name for name in (identity_header, *_ID_HEADERS) if name and headers.get(name))
        identity, from_broker = headers[chosen], chosen == "message-id"
        super().__init__(_ARTEMIS_CONSUMER_PREFIX.sub("", identity) if from_broker else identity, frame.size)
        self.frame = frame
        self.stable = chosen != "ack" and not (from_broker and is_rabbitmq_id(identity))
        """Whether the identity survives redelivery. RabbitMQ's own id names a delivery, not a message."""
        broker_id = headers.get("message-id", "")
        if not is_rabbitmq_id(broker_id):
            self.serial = _ARTEMIS_CONSUMER_PREFIX.sub("", broker_id) or None
        self.lacks_content = (
            not frame.size and may_lack_content(headers) and (bool(frame.flaw) or not trust_empty)
        )
        """True if the real content may be at the broker, so the empty body must not be sent or copied."""
        self.received = time.monotonic()
        self.returned = {"true": True, "false": False}.get(headers.get("redelivered", ""))
        count = delivery_count(headers)
        self.endangered = count is not None
        self.deliveries = count or 0
        self.forwarded = {name: headers[name] for name in forward_headers if name in headers}
        self.values: dict[str, str] = {}
        """For templates."""
        self.template_headers: Sequence[str] = ()
        self.after_round_trip: Callable[[Callable[[bool], None]], None] | None = None
        self._ack = ack

    @property
    def fingerprint(self) -> str:
        """Includes the content's hash even if the identity is stable, since publishers do reuse ids."""
        return f"{self._content_hash} {self.identity if self.stable else ''}"

    @property
    def is_taken(self) -> bool:
        """Whether the pump has taken this item."""
        return self.on_withdrawal is not None

    @property
    def is_copyable(self) -> bool:
        return not self.lacks_content and (self.frame.body is not None or self.frame.spool is not None)

    def is_same_as_accepted(self, deliveries: int | None) -> bool:
        return self.stable or self._is_later_delivery(deliveries)

    def is_same_as_removed(self, deliveries: int | None) -> bool:
        return self.serial is not None or self._is_later_delivery(deliveries)

    def _is_later_delivery(self, deliveries: int | None) -> bool:
        # A count above the earlier item's rules out a twin: had the queue dropped that item at its limit, no
        # message could have a higher count.
        outlasted = not self.endangered or (deliveries is not None and (self.deliveries or 0) > deliveries)
        return bool(self.returned) and outlasted

    def confirm_settling(self, callback: Callable[[bool], None]) -> None:
        # Without a stable identity, a redelivery after a lost ACK may be a twin, so it is sent anyway.
        self.after_round_trip(callback) if self.stable and self.after_round_trip else callback(True)

    async def settle_at_source(self) -> None:
        self._ack(self)

    def salvage(self) -> BinaryIO | None:
        if self.lacks_content:
            return None
        return self.frame.spool if self.frame.body is None else io.BytesIO(self.frame.body)

    @cached_property
    def _content_hash(self) -> str:
        """A hash of all that the door would see, except the headers that change with each delivery."""
        if self.lacks_content:
            return "unknown"  # Must not match the copy or the record of a message that is really empty.
        headers = self.frame.headers
        used = self.forwarded | {name: headers[name] for name in self.template_headers if name in headers}
        lasting = sorted(pair for pair in used.items() if pair[0] not in _PER_DELIVERY)
        digest = hashlib.sha256(ascii((self.frame.headers.get("content-type"), lasting)).encode())
        digest.update(self.frame.body or b"")
        if spool := self.frame.spool:
            spool.seek(0)
            while chunk := spool.read(1024 * 1024):
                digest.update(chunk)
        return digest.hexdigest()
