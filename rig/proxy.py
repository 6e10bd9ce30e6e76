"""A loopback TCP proxy with a network's faults on demand."""

import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from rig.listener import Listener, hang_up
from rig.ports import HOST

Direction = Literal["to_server", "to_client"]
_BOTH: tuple[Direction, ...] = ("to_server", "to_client")


@dataclass(frozen=True)
class Chunk:
    connection: int
    direction: Direction
    time: float  # time.monotonic(), just before it was passed on
    data: bytes


@dataclass
class _Link:
    number: int
    client: socket.socket
    server: socket.socket
    half_open: bool = False
    ended: threading.Event = field(default_factory=threading.Event)

    def end(self) -> None:
        self.ended.set()
        hang_up(self.client)
        hang_up(self.server)


class Proxy(Listener):
    """Forwards to `target_port`. With `record`, `traffic` keeps all that it passes on."""

    def __init__(self, target_port: int, *, record: bool = False) -> None:
        super().__init__()
        self.target_port = target_port
        self.traffic: list[Chunk] = []
        self._record = record
        self._links: dict[int, _Link] = {}
        self._stalled: tuple[Direction, ...] = ()
        self._rate: int | None = None
        self._fatal: tuple[bytes, int] | None = None

    def passed(self, direction: Direction, connection: int | None = None) -> bytes:
        """The recorded bytes of one direction, on one connection or on all."""
        chunks = [chunk for chunk in self.traffic if chunk.direction == direction]
        return b"".join(chunk.data for chunk in chunks if connection in (None, chunk.connection))

    def cut(self) -> None:
        """End every open connection. Bytes that a stall held back are lost."""
        for link in self._links.copy().values():
            link.end()
        super().cut()

    def cut_at(self, marker: bytes | None, *, after: int = 0) -> None:
        """End each connection on which the server sends a STOMP message with `marker` in its headers.

        The first `after` bytes of that message get through. `None` ends this.
        """
        self._fatal = (marker, after) if marker else None

    def stall(self, direction: Direction | None = None) -> None:
        """Hold back bytes and closes, on new connections too, until `resume`."""
        self._stalled = (direction,) if direction else _BOTH

    def resume(self) -> None:
        self._stalled = ()

    def half_open(self) -> None:
        """Open connections drop everything from now on, even a close. New ones work."""
        for link in self._links.copy().values():
            link.half_open = True

    def throttle(self, bytes_per_second: int | None) -> None:
        """Limit each direction of each connection. `None` lifts the limit."""
        self._rate = bytes_per_second

    def _serve(self, client: socket.socket, number: int) -> None:
        with socket.create_connection((HOST, self.target_port)) as server:
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link = self._links[number] = _Link(number, client, server)
            replies = threading.Thread(target=self._carry, args=[link, "to_client"], daemon=True)
            replies.start()
            self._carry(link, "to_server")
            replies.join()
            del self._links[number]

    def _carry(self, link: _Link, direction: Direction) -> None:
        origin, target = (
            (link.client, link.server) if direction == "to_server" else (link.server, link.client)
        )
        left: int | None = None
        with suppress(OSError):
            while left != 0 and (data := origin.recv(65536)):
                if left is None and self._fatal and (found := data.find(self._fatal[0])) >= 0:
                    left = max(0, data.rfind(b"MESSAGE\n", 0, found)) + self._fatal[1]
                self._pass_on(link, direction, target, data[:left])
                left = left and max(0, left - len(data))
        self._wait_out_stall(link, direction)
        if not link.half_open:
            link.end()

    def _pass_on(self, link: _Link, direction: Direction, target: socket.socket, data: bytes) -> None:
        while data:
            size = len(data)
            if rate := self._rate:
                size = min(size, max(1, rate // 50))
                link.ended.wait(size / rate)
            self._wait_out_stall(link, direction)
            if link.half_open or link.ended.is_set():
                return
            piece, data = data[:size], data[size:]
            if self._record:
                self.traffic.append(Chunk(link.number, direction, time.monotonic(), piece))
            target.sendall(piece)

    def _wait_out_stall(self, link: _Link, direction: Direction) -> None:
        while direction in self._stalled and not link.ended.wait(0.005):
            pass
