"""The `[source]` table of the STOMP source."""

import re
from collections.abc import Collection
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from connectors.contract import (
    Address,
    ConfigPath,
    Duration,
    Period,
    SettingError,
    SourceSettings,
    TextList,
    TlsSettings,
)
from connectors.sources.stomp._dialects import queue_name
from gateway_client import CONTENT_TYPE
from gateway_client.template import OF_A_QUEUE

PREFETCH_HEADERS = ("prefetch-count", "activemq.prefetchSize")
_OWN_HEADERS = {"ack", "id", "destination", "receipt", *PREFETCH_HEADERS}
_MAKES_DURABLE = {"durable", "persistent", "activemq.subscriptionName", "durable-subscription-name"}
_DELETES_QUEUE = ("exclusive", "auto-delete")
_HTTP_HEADER_NAME = re.compile(r"[\w.-]+", re.ASCII)


def _one_line(text: str) -> str:
    # CONNECT headers travel unescaped, so a line break would start a header of its own.
    if not text.isprintable() or text != text.strip() or not text:
        raise SettingError("is empty, or has a line break or a space at its end", "Remove that.")
    return text


def _as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, bool | int) else value


Line = Annotated[str, AfterValidator(_one_line)]


class StompSettings(SourceSettings):
    model_config = ConfigDict(
        json_schema_extra={"if": {"not": {"required": ["queues"]}}, "then": {"required": ["queue"]}}
    )

    brokers: list[Address] = Field(min_length=1)
    """The brokers' STOMP listeners, each as `host:port`. They are tried in turn."""
    queue: Line | None = None
    """The destination, such as `/queue/orders`. On RabbitMQ that declares the queue: write
    `/amq/queue/orders` for one that exists, such as a quorum queue or one with a dead-letter exchange."""
    queues: list[Line] | None = Field(default=None, min_length=1, max_length=64)
    """Several destinations, in place of `queue`. Each keeps its own order, and a held message blocks only its
    own queue.
    """
    login: Line | None = None
    """The user's name at the broker."""
    passcode: SecretStr | None = None
    """The password at the broker."""
    passcode_file: ConfigPath | None = None
    """A file that holds the passcode. It is read again at each connection."""
    vhost: Line = "/"
    """RabbitMQ's virtual host."""
    tls: TlsSettings | None = None
    """Turns TLS on, even when it is empty. Default: plain TCP."""
    heartbeat: Duration = 5
    """How often each side sends a heartbeat. Four missed in a row end the connection. With 0 none is sent,
    and a dead link can go unnoticed for hours.
    """
    connect_timeout: Period = 10
    """The deadline for connecting, and for each answer from the broker."""
    hold_limit: Period = 300
    """How long a message is held before it is given back to the broker for a while. Keep it below
    RabbitMQ's `consumer_timeout`."""
    identity_header: Line | None = None
    """The header that holds the identity. Default: `amqp-message-id`, else `message-id`."""
    order_by: Line | None = None
    """A header. Messages with the same value in it go one after another; others go side by side."""
    forward_headers: TextList = Field(default=[])
    """The broker headers to pass on to the door, percent-encoded where HTTP needs it. Of the rest, only
    `content-type` is passed."""
    content_type: str | None = None
    """The content type of every message. Default: its own `content-type` header, else
    `application/octet-stream`."""
    subscribe_headers: dict[Line, Annotated[Line, BeforeValidator(_as_text)]] = Field(default={})
    """Further headers for SUBSCRIBE, such as a `selector`."""
    doubtful_empty: Literal["hold", "deliver"] = "hold"
    """What to do with an empty body that may stand for content: ActiveMQ and Artemis send a JMS map, object
    or stream just like an empty text. With `deliver`, any of those in the queue is posted empty and lost."""
    durable_subscription: Line | None = None
    """For a topic: the name under which the broker keeps its messages while the connector is away."""

    @property
    def destinations(self) -> list[str]:
        return self.queues or [self.queue or ""]

    @property
    def placeholders(self) -> Collection[str]:
        return OF_A_QUEUE

    @property
    def is_exclusive(self) -> bool:
        """Whether the subscription asks ActiveMQ Classic to serve one consumer at a time."""
        return self.subscribe_headers.get("activemq.exclusive", "").lower() == "true"

    @property
    def used_headers(self) -> list[str]:
        return [name for name in (self.identity_header, self.order_by, *self.forward_headers) if name]

    @field_validator("brokers", "queues", mode="before")
    @classmethod
    def _allow_one(cls, given: object) -> object:
        return [given] if isinstance(given, str) else given

    @field_validator("content_type")
    @classmethod
    def _check_content_type(cls, given: str | None) -> str | None:
        if given is not None and not CONTENT_TYPE.fullmatch(given):
            raise SettingError(f"{given!r} is not a content type", 'Write one such as "application/json".')
        return given

    @field_validator("forward_headers")
    @classmethod
    def _check_forwarded(cls, names: list[str]) -> list[str]:
        for name in names:
            if not _HTTP_HEADER_NAME.fullmatch(name):
                raise SettingError(
                    f"{name!r} cannot name an HTTP header", 'List each on its own: ["a", "b"].'
                )
        return names

    @model_validator(mode="after")
    def _check_queues(self) -> Self:
        if not (self.queue or self.queues):
            raise SettingError("is missing", "Add it.", key="queue")
        if self.queue and self.queues:
            raise SettingError("stands in place of queue", "Remove one of the two.", key="queues")
        if len(set(map(queue_name, self.destinations))) < len(self.destinations):
            raise SettingError("has one name twice", "List each queue once.", key="queues")
        if len(self.destinations) > 1 and self.durable_subscription:
            raise SettingError(
                "is for a single topic", "Give each topic a connector of its own.", key="durable_subscription"
            )
        return self

    @model_validator(mode="after")
    def _check_subscription(self) -> Self:
        if own := _OWN_HEADERS & self.subscribe_headers.keys():
            raise SettingError(
                f"{min(own)} is the connector's to set",
                "Remove it; the prefetch follows delivery.in_flight.",
                key="subscribe_headers",
            )
        for name in _DELETES_QUEUE:
            if self.subscribe_headers.get(name, "").lower() == "true":
                raise SettingError(
                    f"{name} has RabbitMQ delete the queue, messages and all, when the connector leaves",
                    "Remove it. For one consumer at a time, declare the queue with x-single-active-consumer.",
                    key="subscribe_headers",
                )
        if "x-single-active-consumer" in self.subscribe_headers:
            raise SettingError(
                "RabbitMQ ignores x-single-active-consumer here",
                "Declare the queue with that argument, and attach to it with /amq/queue/NAME.",
                key="subscribe_headers",
            )
        durable = self.durable_subscription or _MAKES_DURABLE & self.subscribe_headers.keys()
        key = "queues" if self.queues else "queue"
        if any(name.startswith(("/topic/", "/exchange/")) for name in self.destinations) and not durable:
            raise SettingError(
                "is a topic, which drops whatever is published while the connector is away",
                "Set durable_subscription to a name.",
                key=key,
            )
        if any(",/topic/" in name for name in self.destinations) and not durable:
            raise SettingError(
                "lists a topic, which drops whatever is published while the connector is away",
                "Give the topic a connector of its own, with a durable_subscription.",
                key=key,
            )
        if self.secret("passcode") and not self.login:
            raise SettingError("is missing", "A passcode needs its login.", key="login")
        return self
