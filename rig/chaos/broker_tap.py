"""Seeing ACK frames on their way to a broker, over TLS too."""

import select
import socket
import ssl
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from rig.certificates import Certificates
from rig.chaos.evidence import abridged
from rig.listener import Listener
from rig.ports import HOST
from rig.proxy import Chunk, Direction


class TlsTap(Listener):
    """Speaks TLS to both sides, and keeps in `traffic` what it passes between them."""

    def __init__(self, target_port: int, tls: Certificates) -> None:
        super().__init__()
        self.traffic: list[Chunk] = []
        self._target_port = target_port
        self._as_server = tls.server_context(require_client_cert=True)
        self._as_client = tls.client_context()

    def _serve(self, client: socket.socket, number: int) -> None:
        with (
            socket.create_connection((HOST, self._target_port)) as plain,
            self._as_client.wrap_socket(plain, server_hostname=HOST) as broker,
            self._as_server.wrap_socket(client.dup(), server_side=True) as daemon,
        ):
            broker.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            routes: dict[ssl.SSLSocket, tuple[ssl.SSLSocket, Direction]] = {
                daemon: (broker, "to_server"),
                broker: (daemon, "to_client"),
            }
            # One thread for both directions, as a TLS socket cannot be shared.
            while True:
                for origin in select.select(list(routes), [], [])[0]:
                    target, direction = routes[origin]
                    origin.setblocking(False)
                    target.setblocking(True)
                    with suppress(ssl.SSLWantReadError):
                        if not (data := origin.recv(65536)):
                            return
                        self.traffic.append(Chunk(number, direction, time.monotonic(), data))
                        target.sendall(data)


class AckReader:
    """Follows a growing record of STOMP traffic, and removes from it what it has read."""

    def __init__(self, traffic: list[Chunk]) -> None:
        self._traffic = traffic
        self._streams: defaultdict[tuple[int, Direction], bytearray] = defaultdict(bytearray)
        self._bodies: dict[tuple[int, bytes], bytes] = {}

    def new_acks(self) -> Iterator[tuple[bytes, float]]:
        """The body behind each ACK since the last call, and when the ACK passed."""
        chunks = self._traffic.copy()
        del self._traffic[: len(chunks)]
        for chunk in chunks:
            stream = self._streams[chunk.connection, chunk.direction]
            stream += chunk.data
            while frame := _take_frame(stream):
                command, headers, body = frame
                if command == b"MESSAGE":
                    self._bodies[chunk.connection, headers[b"ack"]] = abridged(body)
                elif command in (b"ACK", b"NACK"):  # some brokers drop a message at a NACK
                    stray = b"a message that this connection never delivered"
                    yield self._bodies.get((chunk.connection, headers[b"id"]), stray), chunk.time


def _take_frame(stream: bytearray) -> tuple[bytes, dict[bytes, bytes], bytes] | None:
    while stream.startswith(b"\n"):
        del stream[0]
    if (head_end := stream.find(b"\n\n")) < 0:
        return None
    command, *lines = bytes(stream[:head_end]).split(b"\n")
    # Brokers differ on whether they escape a colon.
    headers = {
        name: value.replace(rb"\c", b":") for name, _, value in (line.partition(b":") for line in lines[::-1])
    }
    if (end := stream.find(b"\0", head_end + 2 + int(headers.get(b"content-length", 0)))) < 0:
        return None
    body = bytes(stream[head_end + 2 : end])
    del stream[: end + 1]
    return command, headers, body
