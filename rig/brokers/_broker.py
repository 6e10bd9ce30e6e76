"""The interface that both brokers offer."""

import uuid
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from rig.brokers._stomp import StompClient
from rig.certificates import Certificates
from rig.ports import HOST, is_listening
from rig.service import Service
from rig.waiting import TIMEOUT, wait_until

START_TIMEOUT = 120.0  # several brokers may be starting on two cores


class BrokerMissingError(Exception):
    """The broker is not installed. The text says how to get it."""


@dataclass(frozen=True)
class Queue:
    name: str
    destination: str  # what a STOMP client subscribes to
    dead_letters: "Queue | None" = None


@dataclass(frozen=True)
class Message:
    body: bytes
    id: str | None = None  # arrives as `amqp-message-id`, from either broker
    headers: Mapping[str, Any] = field(default_factory=dict)
    content_type: str | None = None


class Broker(Service):
    """With `tls` it has a second STOMP listener. With `login` it admits that user alone."""

    def __init__(
        self,
        folder: Path,
        *,
        login: tuple[str, str] | None = None,
        tls: Certificates | None = None,
        require_client_cert: bool = True,
    ) -> None:
        super().__init__(folder, type(self).__name__.lower())
        self.login = login
        self.tls = tls
        self.require_client_cert = require_client_cert
        self.port = self._ports.reserve()
        self.tls_port = self._ports.reserve()  # listens only with `tls`
        self.address = f"{HOST}:{self.port}"
        self.tls_address = f"{HOST}:{self.tls_port}"

    def wait_until_ready(self) -> None:
        ports = self._listening_ports()
        self.process.wait_until(
            lambda: all(map(is_listening, ports)), f"{self.name} to listen", START_TIMEOUT
        )

    def _listening_ports(self) -> list[int]:
        return [self.port, self.tls_port] if self.tls else [self.port]

    def source(self, queue: Queue, **overrides: Any) -> dict[str, Any]:
        """A daemon's `[source]` table for this queue, with this broker's login and TLS if it has them."""
        source: dict[str, Any] = {"type": "stomp", "brokers": [self.address], "queue": queue.destination}
        if self.login:
            source |= {"login": self.login[0], "passcode": self.login[1]}
        if self.tls:
            tls = self.tls.settings(client_cert=self.require_client_cert)
            source |= {"brokers": [self.tls_address], "tls": tls}
        return source | overrides

    def connect(self, timeout: float = TIMEOUT) -> StompClient:
        return StompClient(self.port, self.login, timeout=timeout)

    def publish(
        self,
        queue: Queue,
        body: bytes,
        *,
        id: str | None = None,
        headers: Mapping[str, Any] | None = None,
        content_type: str | None = None,
    ) -> None:
        self.publish_many(queue, [Message(body, id, headers or {}, content_type)])

    def publish_many(self, queue: Queue, messages: Iterable[Message | bytes]) -> None:
        """Publish in order, and return once the broker has stored them all."""
        pending = (message if isinstance(message, Message) else Message(message) for message in messages)
        self._commit(queue, iter(lambda: list(islice(pending, 500)), []))

    def drain(self, queue: Queue) -> list[bytes]:
        """Take every body left. Consumers must leave first, or what they hold would be missed."""
        self.wait_for_consumers(queue, 0)
        return self._take_all(queue)

    def wait_for_consumers(self, queue: Queue, count: int = 1, timeout: float = TIMEOUT) -> None:
        wait_until(lambda: self.consumers(queue) == count, f"{queue.name} to have {count} consumers", timeout)

    @abstractmethod
    def new_queue(self) -> Queue:
        """A durable queue whose name was never used."""

    @abstractmethod
    def consumers(self, queue: Queue) -> int: ...

    @abstractmethod
    def remove(self, queue: Queue, body: bytes, timeout: float = TIMEOUT) -> None:
        """Remove the first message with this body, as an operator would, once no consumer holds it.

        Messages that it meets meanwhile go back to the queue, marked as redelivered.
        """

    @abstractmethod
    def _commit(self, queue: Queue, batches: Iterator[list[Message]]) -> None:
        """Publish each batch in a transaction, which costs one sync."""

    @abstractmethod
    def _take_all(self, queue: Queue) -> list[bytes]: ...


def unique_name() -> str:
    return f"orders-{uuid.uuid4().hex[:12]}"
