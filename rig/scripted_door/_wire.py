"""HTTP/1.1 on one connection, written by hand so that it can be wrong on purpose."""

import socket
import threading
import time
from http.client import responses

from rig.scripted_door._answers import Answer, Early, Endless, Gate, HangUp, Reply, Request, Silence


class Wire:
    def __init__(self, connection: socket.socket, number: int, stopped: threading.Event) -> None:
        self._socket = connection
        self._stream = connection.makefile("rb")
        self._number = number
        self._stopped = stopped

    def read_head(self) -> Request | None:
        lines = []
        while (line := self._stream.readline()) != b"\r\n":
            if not line:
                return None
            lines.append(line)
        method, path, _ = lines[0].decode("latin-1").split(" ")
        headers: dict[str, str] = {}
        for line in lines[1:]:
            name, _, value = line.decode("latin-1").partition(":")
            name, value = name.lower(), value.strip(" \t\r\n")
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        return Request(method, path, headers, b"".join(lines), self._number, time.monotonic())

    def read_body(self, request: Request) -> None:
        if request.headers.get("expect", "").lower() == "100-continue":
            self._socket.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.body = self._stream.read(request.size)
        # A connector never sends chunks, so such a request is left unread and unanswered.
        request.complete = len(request.body) == request.size and "transfer-encoding" not in request.headers

    def respond(self, request: Request, answer: Answer) -> bool:
        """Give the answer, and say whether the connection stays open."""
        match answer:
            case int():
                return self.respond(request, Reply(answer))
            case Reply():
                self._reply(request, answer)
                return not answer.close
            case Gate():
                while not answer.released.wait(0.05):
                    if self._stopped.is_set():
                        return False
                return self.respond(request, answer.answer)
            case Silence():
                while self._stream.read(65536):
                    pass
            case HangUp():
                _record(request, answer.status)
            case Endless():
                self._babble(request, answer)
            case Early():
                raise TypeError("the body has been read: pass Early straight to the door")
            case _:
                return self.respond(request, answer(request))
        return False

    def _reply(self, request: Request, reply: Reply) -> None:
        headers = {"Content-Length": str(len(reply.body)), **reply.headers}
        head = _status_line(reply.status) + "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        _record(request, reply.status)
        self._socket.sendall(
            f"{head}\r\n".encode("latin-1") + (b"" if request.method == "HEAD" else reply.body)
        )

    def _babble(self, request: Request, endless: Endless) -> None:
        # With no length announced, a body lasts as long as the connection.
        rest = "X-Endless: " if endless.in_headers else "Content-Type: text/plain\r\n\r\n"
        _record(request, None if endless.in_headers else endless.status)
        self._socket.sendall((_status_line(endless.status) + rest).encode())
        while not self._stopped.wait(endless.drip or 0):
            self._socket.sendall(b"x" if endless.drip else b"x" * 65536)

    def close(self) -> None:
        self._stream.close()
        self._socket.close()


def _status_line(status: int) -> str:
    return f"HTTP/1.1 {status} {responses.get(status, 'Unknown')}\r\n"


def _record(request: Request, status: int | None) -> None:
    if status is not None:
        request.answered_at, request.status = time.monotonic(), status
