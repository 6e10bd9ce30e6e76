"""What the scripted door and the proxy share: a loopback server in this process, a thread per connection."""

import socket
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Self

from rig.ports import HOST, Ports


class Listener(ABC):
    """Keeps its port while stopped. As a context manager it starts, and closes."""

    def __init__(self) -> None:
        self._ports = Ports()
        self.port = self._ports.reserve()
        self.address = f"{HOST}:{self.port}"
        self.connections = 0  # ever accepted; also the number of the latest
        self._open: dict[int, socket.socket] = {}
        self._accepting = threading.Event()
        self._acceptor: threading.Thread | None = None

    @abstractmethod
    def _serve(self, client: socket.socket, number: int) -> None:
        """Handle one connection, which is closed on return."""

    @property
    def open_connections(self) -> int:
        return len(self._open)

    def start(self) -> Self:
        if not self._accepting.is_set():
            server = socket.create_server((HOST, self.port), backlog=512)
            self._accepting.set()
            self._acceptor = threading.Thread(target=self._accept, args=[server], daemon=True)
            self._acceptor.start()
        return self

    def refuse(self) -> None:
        """Refuse new connections until `start`. Open ones carry on."""
        self._accepting.clear()
        if self._acceptor:
            self._acceptor.join()

    def cut(self) -> None:
        """End every open connection."""
        for client in self._open.copy().values():
            hang_up(client)

    def stop(self) -> None:
        self.refuse()
        self.cut()

    def close(self) -> None:
        self.stop()
        self._ports.close()

    def _accept(self, server: socket.socket) -> None:
        with server:
            server.settimeout(0.02)
            while self._accepting.is_set():
                with suppress(TimeoutError, ConnectionAbortedError):
                    client, _ = server.accept()
                    self.connections += 1
                    self._open[self.connections] = client
                    threading.Thread(target=self._run, args=[client, self.connections], daemon=True).start()

    def _run(self, client: socket.socket, number: int) -> None:
        try:
            with client, suppress(OSError):  # a peer may leave at any moment
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._serve(client, number)
        finally:
            del self._open[number]

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.close()


def hang_up(connection: socket.socket) -> None:
    """End a connection, waking any thread that is blocked on it."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
