"""A server that is also its client's proxy. It answers for every host itself, and forwards nothing."""

import json
import shutil
import socket
import ssl
import threading
import time
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from rig.listener import Listener


@dataclass
class Request:
    method: str
    host: str
    path: str
    """Still escaped."""
    query: dict[str, str]
    headers: dict[str, str]
    """By lower-case name."""
    body: bytes


@dataclass
class Response:
    body: Any = None
    """Bytes, a file to stream, or what becomes JSON."""
    status: int = 200
    headers: dict[str, str | None] = field(default_factory=dict)
    """None leaves out a usual one."""
    hangs_up: bool = False


Fault = Callable[[Request, Response], Response | None]
"""Sees the answer that a request would get, and may give another."""


class Server(Listener):
    def __init__(self, tls: ssl.SSLContext) -> None:
        super().__init__()
        self.url = f"http://{self.address}"
        self.tls = tls
        self.lock = threading.RLock()
        self.requests: list[Request] = []
        self.faults: list[Fault] = []
        self._offset = 0.0

    @abstractmethod
    def answer(self, request: Request) -> Response: ...

    @property
    def now(self) -> float:
        return time.time() + self._offset

    def advance(self, seconds: float) -> None:
        self._offset += seconds

    def spoil(self, part: str, change: Callable[[Response], Response], times: float = float("inf")) -> None:
        """Changes the answers to so many requests whose path holds `part`."""

        def fault(request: Request, response: Response) -> Response | None:
            nonlocal times
            times -= part in request.path
            return change(response) if part in request.path and times >= 0 else None

        self.faults.append(fault)

    def respond(self, request: Request) -> Response:
        with self.lock:
            self.requests.append(request)
            response = self.answer(request)
            for fault in self.faults:
                response = fault(request, response) or response
            return response

    def _serve(self, client: socket.socket, number: int) -> None:
        if _Handler(client, ("", 0), self).is_tunnel:  # type: ignore[arg-type]
            with self.tls.wrap_socket(client.dup(), server_side=True) as tunnel:
                _Handler(tunnel, ("", 0), self)  # type: ignore[arg-type]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1
    is_tunnel = False

    def do_CONNECT(self) -> None:
        self.send_response_only(200)
        self.end_headers()
        self.is_tunnel = self.close_connection = True

    def do_GET(self) -> None:
        server: Any = self.server
        url, headers = urlsplit(self.path), {name.lower(): value for name, value in self.headers.items()}
        sent = self.rfile.read(int(headers.get("content-length", 0)))
        response = server.respond(
            Request(self.command, headers["host"], url.path, dict(parse_qsl(url.query)), headers, sent)
        )
        body = (
            response.body if isinstance(response.body, bytes | Path) else json.dumps(response.body).encode()
        )
        size = body.stat().st_size if isinstance(body, Path) else len(body)
        self.send_response_only(response.status)
        usual = {"Date": formatdate(server.now, usegmt=True), "Content-Length": str(size)}
        for name, value in (usual | response.headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.close_connection |= response.hangs_up
        if self.command == "HEAD":
            return
        if isinstance(body, Path):
            with body.open("rb") as file:
                shutil.copyfileobj(file, self.wfile, 1024 * 1024)
        else:
            self.wfile.write(body)

    do_POST = do_HEAD = do_GET  # noqa: N815
