"""The publisher's side of a broker, the network before it, and what can be seen there."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from rig.brokers import ActiveMQ, Broker, Message, RabbitMQ
from rig.certificates import Certificates
from rig.chaos import parents
from rig.chaos.broker_tap import AckReader, TlsTap
from rig.chaos.evidence import Evidence, Produced, abridged
from rig.chaos.scenarios import DELIVERY_LIMIT, Scenario
from rig.proxy import Proxy

HEARTBEAT = 1.0
HOLD_LIMIT = 2.0


class Queues:
    settles_unseen = False

    def __init__(self, scenario: Scenario, folder: Path, evidence: Evidence, cleanup: ExitStack) -> None:
        self.proxies: list[Proxy] = []
        self.synced = 0.0  # a publisher's commit syncs the store, with every ACK that came before it
        self._scenario = scenario
        self._evidence = evidence
        self._readers: list[AckReader] = []
        self._brokers: list[Broker]  # the active one first
        if scenario.source in ("classic", "quorum"):
            rabbitmq = cleanup.enter_context(RabbitMQ(folder / "rabbitmq"))
            self._brokers = [rabbitmq]
            self._queue = rabbitmq.new_queue(
                quorum=scenario.source == "quorum",
                delivery_limit=DELIVERY_LIMIT if scenario.limited else None,
                dead_letters=scenario.limited,
            )
        else:
            tls = Certificates(folder / "tls") if scenario.source == "pair" else None
            active = cleanup.enter_context(ActiveMQ(folder / "activemq", tls=tls))
            self._brokers = [active]
            self._queue = active.new_queue()
            if tls:
                standby = ActiveMQ(folder / "standby", store=active.store, tls=tls)
                self._brokers.append(cleanup.enter_context(closing(standby)).start(wait=False))
        for broker in self._brokers:
            tap = cleanup.enter_context(TlsTap(broker.tls_port, broker.tls)) if broker.tls else None
            proxy = cleanup.enter_context(Proxy((tap or broker).port, record=not tap))
            self.proxies.append(proxy)
            self._readers.append(AckReader((tap or proxy).traffic))

    @property
    def broker(self) -> Broker:
        return self._brokers[0]

    @property
    def connected(self) -> bool:
        return any(proxy.open_connections for proxy in self.proxies)

    def settings(self) -> dict[str, Any]:
        addresses = [proxy.address for proxy in self.proxies]
        return self.broker.source(
            self._queue,
            brokers=addresses,
            heartbeat=HEARTBEAT,
            hold_limit=HOLD_LIMIT,
            connect_timeout=5,
            order_by="key" if self._scenario.keyed else None,
        )

    def produce(self, bodies: list[bytes]) -> None:
        self.synced = time.monotonic()
        self.broker.publish_many(self._queue, [self._note(body) for body in bodies])

    def produce_with_header(self, body: bytes, name: str, value: str) -> bytes:
        """Over STOMP, since AMQP limits a message's headers to one frame."""
        message = self._note(body)
        headers = {
            "destination": self._queue.destination,
            "persistent": "true",
            "content-length": str(len(body)),
            "amqp-message-id": str(message.id),
            name: value,
        }
        with self.broker.connect() as client:
            client.request("SEND", headers, body)
        return body

    def remove(self, body: bytes) -> None:
        self.broker.remove(self._queue, body)
        self._evidence.removed[body] = self._evidence.settled[body] = time.monotonic()

    @contextmanager
    def throttled(self, bytes_per_second: int) -> Iterator[None]:
        for proxy in self.proxies:
            proxy.throttle(bytes_per_second)
        yield
        for proxy in self.proxies:
            proxy.throttle(None)

    def replace_dead_broker(self) -> None:
        """A standby takes over, and the dead one comes back as the next standby. A lone one restarts."""
        dead = self._brokers.pop(0)
        if self._brokers:
            self.broker.wait_until_ready()
        dead.start(wait=not self._brokers)
        self._brokers.append(dead)

    def before_acceptance(self, body: bytes) -> None:
        """Nothing to do: the record of the traffic has each ACK's time."""

    def observe(self) -> None:
        settled = self._evidence.settled
        for reader in self._readers:
            for body, passed in reader.new_acks():
                settled[body] = min(passed, settled.get(body, passed))

    def take_stock(self) -> None:
        self._evidence.left = [abridged(body) for body in self.broker.drain(self._queue)]
        self.collect_dead_letters()

    def collect_dead_letters(self) -> None:
        if queue := self._queue.dead_letters:
            self._evidence.dead_letters.update(map(abridged, self.broker.drain(queue)))

    def _note(self, body: bytes) -> Message:
        number = len(self._evidence.produced) + 1
        identity, key = f"order-{number}" if self._scenario.ids else None, self._scenario.key_for(number)
        self._evidence.produced.append(Produced(abridged(body), identity, key))
        if self._scenario.splits:
            self._evidence.note_parts(abridged(body), parents.parts_in(body))
        content_type = "application/zip" if parents.is_zipped(body) else None
        return Message(body, identity, {"key": key} if key else {}, content_type)
