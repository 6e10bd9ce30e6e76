"""RabbitMQ, driven over AMQP as its publishers and operators drive it."""

import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pika

from rig.brokers._broker import START_TIMEOUT, Broker, Message, Queue, unique_name
from rig.brokers._install import find_rabbitmq
from rig.ports import HOST, is_listening
from rig.process import Process
from rig.waiting import TIMEOUT

_NODE = "rig@localhost"


class RabbitMQ(Broker):
    """`config` adds to rabbitmq.conf, for instance `{"consumer_timeout": 3000}`."""

    def __init__(self, folder: Path, *, config: Mapping[str, object] | None = None, **options: Any) -> None:
        self._sbin = find_rabbitmq()
        super().__init__(folder, **options)
        self.config = dict(config or {})
        self.amqp_port = self._ports.reserve()
        self._epmd_port, self._node_port, self._ctl_port = (self._ports.reserve() for _ in range(3))
        self._epmd: Process | None = None

    def new_queue(
        self,
        *,
        quorum: bool = False,
        delivery_limit: int | None = None,
        dead_letters: bool = False,
        arguments: Mapping[str, object] | None = None,
    ) -> Queue:
        """With `dead_letters`, what the broker discards goes to the queue of that name on the result."""
        name = unique_name()
        graveyard = self.new_queue() if dead_letters else None
        declared: dict[str, object] = {"x-queue-type": "quorum" if quorum else "classic", **(arguments or {})}
        if delivery_limit is not None:
            declared["x-delivery-limit"] = delivery_limit
        if graveyard:
            declared |= {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": graveyard.name}
        with self.channel() as channel:
            channel.queue_declare(name, durable=True, arguments=declared)
        return Queue(name, f"/amq/queue/{name}", graveyard)

    def delete_queue(self, queue: Queue) -> None:
        with self.channel() as channel:
            channel.queue_delete(queue.name)

    def consumers(self, queue: Queue) -> int:
        with self.channel() as channel:
            return int(channel.queue_declare(queue.name, passive=True).method.consumer_count)

    def ready(self, queue: Queue) -> int:
        """How many messages wait, not counting those that a consumer holds."""
        with self.channel() as channel:
            return int(channel.queue_declare(queue.name, passive=True).method.message_count)

    def remove(self, queue: Queue, body: bytes, timeout: float = TIMEOUT) -> None:
        with self.channel() as channel:
            for delivery, _, found in channel.consume(queue.name, inactivity_timeout=timeout):
                if delivery is None:
                    raise TimeoutError(f"waited {timeout:g} s for {body[:80]!r} to be free in {queue.name}")
                if found == body:
                    channel.basic_ack(delivery.delivery_tag)
                    return

    def _commit(self, queue: Queue, batches: Iterator[list[Message]]) -> None:
        with self.channel() as channel:
            channel.queue_declare(queue.name, passive=True)  # or a missing queue would swallow them
            channel.tx_select()
            for batch in batches:
                for message in batch:
                    properties = pika.BasicProperties(
                        delivery_mode=pika.DeliveryMode.Persistent,
                        message_id=message.id,
                        headers=dict(message.headers) or None,
                        content_type=message.content_type,
                    )
                    channel.basic_publish("", queue.name, message.body, properties)
                channel.tx_commit()

    def _take_all(self, queue: Queue) -> list[bytes]:
        # A quorum queue with a single active consumer refuses basic.get.
        count = self.ready(queue)
        with self.channel() as channel:
            deliveries = channel.consume(queue.name, auto_ack=True, inactivity_timeout=TIMEOUT)
            return [body for _, _, body in islice(deliveries, count)]

    @contextmanager
    def channel(self) -> Iterator[Any]:
        """A pika channel on a connection of its own."""
        parameters = pika.ConnectionParameters(
            HOST,
            self.amqp_port,
            credentials=pika.PlainCredentials(*(self.login or ("guest", "guest"))),
            heartbeat=0,
            blocked_connection_timeout=TIMEOUT,
        )
        with pika.BlockingConnection(parameters) as connection:
            yield connection.channel()

    def ctl(self, *arguments: str) -> str:
        """Run `rabbitmqctl`, which takes about a second, and return what it prints."""
        return subprocess.run(
            [self._sbin / "rabbitmqctl", "--quiet", *arguments],
            env=self._environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            check=True,
            timeout=START_TIMEOUT,
        ).stdout

    def close(self) -> None:
        super().close()
        if self._epmd:
            self._epmd.kill()

    def _listening_ports(self) -> list[int]:
        return [*super()._listening_ports(), self.amqp_port]

    def _launch(self) -> Process:
        (self.folder / "enabled_plugins").write_text("[rabbitmq_stomp].\n")
        settings = "".join(f"{key} = {value}\n" for key, value in self._settings().items())
        (self.folder / "rabbitmq.conf").write_text(settings)
        environment = self._environment()
        if self._epmd is None:  # Erlang would start one that listens everywhere and outlives the broker
            self._epmd = Process(["epmd"], log_file=self.log_file, env=environment)
            self._epmd.wait_until(lambda: is_listening(self._epmd_port), "epmd to listen")
        # Naming the node here skips a probe for a free port, which listens on every interface.
        port = self._node_port
        node = f"-sname {_NODE} -kernel inet_dist_listen_min {port} inet_dist_listen_max {port}"
        argv = [str(self._sbin / "rabbitmq-server"), "-noinput", "+Bd", *node.split()]
        return Process(argv, log_file=self.log_file, env=environment)

    def _settings(self) -> dict[str, object]:
        settings: dict[str, object] = {
            "stomp.listeners.tcp.1": self.address,
            "listeners.tcp.1": f"{HOST}:{self.amqp_port}",
            "distribution.listener.interface": HOST,
            "log.console": "true",
            "log.console.use_colors": "off",
            "log.file": "false",
        }
        if self.login:
            settings |= {"default_user": self.login[0], "default_pass": self.login[1]}
        if self.tls:
            settings |= {
                "stomp.listeners.ssl.1": self.tls_address,
                "ssl_options.cacertfile": self.tls.ca_file,
                "ssl_options.certfile": self.tls.server_cert_file,
                "ssl_options.keyfile": self.tls.server_key_file,
                "ssl_options.verify": "verify_peer",
                "ssl_options.fail_if_no_peer_cert": str(self.require_client_cert).lower(),
            }
        return settings | self.config

    def _environment(self) -> dict[str, str]:
        conda_bin = (self._sbin / "../../../bin").resolve()  # where a conda installation has its Erlang
        return {
            "PATH": f"{conda_bin}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.folder),
            "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": HOST,
            "ERL_EPMD_PORT": str(self._epmd_port),
            "ERL_FLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_ALLOW_INPUT": "1",  # the stock script then becomes the broker instead of forking it
            "RABBITMQ_NODENAME": _NODE,
            "RABBITMQ_DIST_PORT": str(self._node_port),
            "RABBITMQ_CTL_DIST_PORT_MIN": str(self._ctl_port),
            "RABBITMQ_CTL_DIST_PORT_MAX": str(self._ctl_port),
            "RABBITMQ_CONF_ENV_FILE": str(self.folder / "rabbitmq-env.conf"),
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(self.folder / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "enabled_plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder / "log"),
        }
