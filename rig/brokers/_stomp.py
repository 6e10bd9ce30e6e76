"""A bare STOMP 1.2 client. It shares no code with the product, so it can bear witness against it."""

import re
import socket
import ssl
import uuid
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from rig.ports import HOST
from rig.waiting import TIMEOUT

_ESCAPES = {"\\": r"\\", "\n": r"\n", "\r": r"\r", ":": r"\c"}
_ESCAPING = str.maketrans(_ESCAPES)
_UNESCAPES = {escaped: plain for plain, escaped in _ESCAPES.items()}


@dataclass(frozen=True)
class Frame:
    command: str
    headers: dict[str, str]
    body: bytes


class StompClient:
    """Connects at once. An ERROR frame, or the end of the connection, raises `ConnectionError`."""

    def __init__(
        self,
        port: int,
        login: tuple[str, str] | None = None,
        *,
        tls: ssl.SSLContext | None = None,
        timeout: float = TIMEOUT,
    ) -> None:
        self._socket = socket.create_connection((HOST, port), timeout)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self._socket = tls.wrap_socket(self._socket, server_hostname=HOST)
        self._stream = self._socket.makefile("rb")
        self._early: deque[Frame] = deque()
        credentials = {"login": login[0], "passcode": login[1]} if login else {}
        try:
            self.send("CONNECT", {"accept-version": "1.2", "host": "/", **credentials})
            self.receive()
        except OSError:
            self.close()
            raise

    def send(self, command: str, headers: Mapping[str, str], body: bytes = b"") -> None:
        escaping = {} if command == "CONNECT" else _ESCAPING
        lines = [
            f"{name.translate(escaping)}:{value.translate(escaping)}\n" for name, value in headers.items()
        ]
        self._socket.sendall(f"{command}\n{''.join(lines)}\n".encode() + body + b"\0")

    def request(self, command: str, headers: Mapping[str, str], body: bytes = b"") -> None:
        """Send a frame and wait for its receipt."""
        receipt = uuid.uuid4().hex
        self.send(command, {**headers, "receipt": receipt}, body)
        while (frame := self._read_frame()).headers.get("receipt-id") != receipt:
            self._early.append(frame)

    def receive(self) -> Frame:
        return self._early.popleft() if self._early else self._read_frame()

    def _read_frame(self) -> Frame:
        while not (command := self._read_line()):
            pass
        headers: dict[str, str] = {}
        while line := self._read_line():
            name, _, value = line.partition(":")
            headers.setdefault(_unescape(name), _unescape(value))
        body = bytearray(self._stream.read(int(headers.get("content-length", 0))))
        while (byte := self._stream.read(1)) != b"\0":
            if not byte:
                raise ConnectionError("the broker closed the connection within a frame")
            body += byte
        if command == "ERROR":
            raise ConnectionError(f"the broker sent ERROR: {headers.get('message')}: {bytes(body[:300])!r}")
        return Frame(command, headers, bytes(body))

    def _read_line(self) -> str:
        if not (line := self._stream.readline()):
            raise ConnectionError("the broker closed the connection")
        return line.removesuffix(b"\n").decode(errors="replace")

    def close(self) -> None:
        self._stream.close()
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                self.request("DISCONNECT", {})  # its receipt shows that every ACK was taken
        finally:
            self.close()


def _unescape(text: str) -> str:
    return re.sub(r"\\[\\nrc]", lambda escape: _UNESCAPES[escape[0]], text)
