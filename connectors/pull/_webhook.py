"""How a manifest declares its webhook."""

import base64
import hmac
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol
from urllib.parse import parse_qs


@dataclass(frozen=True)
class Delivery:
    """One call, with its body as it came."""

    headers: Mapping[str, str]
    body: bytes

    @cached_property
    def json(self) -> Any:
        if self.body.startswith(b"payload="):
            return json.loads(parse_qs(self.body.decode())["payload"][0])
        return json.loads(self.body)

    def header(self, name: str) -> bytes:
        return self.headers.get(name, "").encode("latin-1")


class Proof(Protocol):
    def holds(self, delivery: Delivery, secret: str) -> bool: ...


@dataclass(frozen=True)
class StaticToken:
    header: str

    def holds(self, delivery: Delivery, secret: str) -> bool:
        return hmac.compare_digest(delivery.header(self.header), secret.encode())


@dataclass(frozen=True)
class Signature:
    """An HMAC-SHA256 in a header, which may list several."""

    header: str
    prefix: bytes = b"sha256="
    signed: Callable[[Delivery], bytes] = lambda delivery: delivery.body
    key: Callable[[str], bytes] = str.encode
    encode: Callable[[bytes], bytes] = lambda digest: digest.hex().encode()

    def holds(self, delivery: Delivery, secret: str) -> bool:
        try:
            key = self.key(secret)
        except ValueError:
            return False  # Not a signing key: perhaps a static token from before a rotation.
        due = self.prefix + self.encode(hmac.digest(key, self.signed(delivery), "sha256"))
        return any(hmac.compare_digest(given, due) for given in delivery.header(self.header).split())


STANDARD_WEBHOOKS = Signature(
    "webhook-signature",
    prefix=b"v1,",
    signed=lambda call: b".".join((call.header("webhook-id"), call.header("webhook-timestamp"), call.body)),
    key=lambda secret: base64.b64decode(secret.removeprefix("whsec_") + "=="),
    encode=base64.b64encode,
)


@dataclass(frozen=True)
class Webhook:
    proof: Proof | Callable[[str], Proof]
    """How calls are verified, or a function that picks this from the current secret.

    The config may ask for a secret path instead.
    """
    hints: Callable[[Delivery], Iterable[str]]
    """The ids of the entities to fetch again. Nothing else in a payload is trusted."""
    dedup_key: Callable[[Delivery], str | None] = lambda delivery: None
    sent_at: Callable[[Delivery], float | None] = lambda delivery: None
    window: float = 300
    """How far `sent_at` may be from now, in seconds."""
    handshake: Callable[[Delivery], str | None] = lambda delivery: None
    """Returns the reply to a call that only verifies the address, or None for any other call."""

    def proof_for(self, secret: str) -> Proof:
        return self.proof(secret) if callable(self.proof) else self.proof
