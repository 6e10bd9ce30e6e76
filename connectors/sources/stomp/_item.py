"""One message from a broker, and its identity."""

import hashlib
import io
import re
import time
from collections.abc import Callable
from functools import cached_property
from typing import BinaryIO

from connectors.contract import RawItem
from connectors.sources.stomp._frames import Frame

_ARTEMIS_CONSUMER_PREFIX = re.compile(r"^\d+,(?=\d+$)")
_ID_HEADERS = ("amqp-message-id", "message-id")
_DELIVERY_COUNTS = ("x-delivery-count", "x-acquired-count")


class UnreadableFrameError(Exception):
    pass


class StompItem(RawItem):
    perishable = True

    def __init__(self, frame: Frame, identity_header: str | None, ack: Callable[["StompItem"], None]) -> None:
        headers = frame.headers
        chosen = next(name for name in (identity_header, *_ID_HEADERS) if name and headers.get(name))
        identity, from_broker = headers[chosen], chosen == "message-id"
        super().__init__(_ARTEMIS_CONSUMER_PREFIX.sub("", identity) if from_broker else identity, frame.size)
        self.frame = frame
        self.stable = not (from_broker and "@@session-" in identity)
        """RabbitMQ's own id names a delivery, not a message."""
        self.received = time.monotonic()
        self.returned = {"true": True, "false": False}.get(headers.get("redelivered", ""))
        # A quorum queue counts deliveries, and deletes the message at its limit.
        self.endangered = bool(self.returned) and any(name in headers for name in _DELIVERY_COUNTS)
        self._ack = ack

    @property
    def fingerprint(self) -> str:
        """With the body's hash even where the identity is stable, since publishers do reuse ids."""
        return f"{self._body_hash} {self.identity if self.stable else ''}"

    async def settle_at_source(self) -> None:
        self._ack(self)

    def salvage(self) -> BinaryIO | None:
        return self.frame.spool if self.frame.body is None else io.BytesIO(self.frame.body)

    @cached_property
    def _body_hash(self) -> str:
        digest = hashlib.sha256(self.frame.body or b"")
        if spool := self.frame.spool:
            spool.seek(0)
            while chunk := spool.read(1024 * 1024):
                digest.update(chunk)
        return digest.hexdigest()
