"""The HTTP side of a fake service: routes, faults on demand, a hidden rate limit and a clock of its own."""

import json
import re
import socket
import threading
import time
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from email.utils import formatdate
from functools import cached_property
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from rig.listener import Listener


@dataclass
class Response:
    body: Any = None
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Request:
    path: str
    query: dict[str, str]
    authorization: str
    time: float
    route: str = ""
    response: Response = field(default_factory=Response)

    def number(self, name: str, default: int = 0) -> int:
        return int(self.query.get(name, default))

    def listed(self, name: str) -> list[str]:
        return [item for item in self.query.get(name, "").split(",") if item]

    def again(self, **changes: object) -> str:
        return f"{self.path}?{urlencode(self.query | changes)}"


Routes = dict[str, Callable[..., Any]]
Fault = Callable[[Request], Response | None]


class Server(Listener):
    def __init__(self) -> None:
        super().__init__()
        self.url = f"http://{self.address}"
        self.lock = threading.RLock()
        self.requests: list[Request] = []
        self.keeps_bodies = True
        self.faults: list[Fault] = []
        self.limit: float | None = None  # requests a second, with a burst of as many
        self._full_at = 0.0
        self._offset = 0.0

    @abstractmethod
    def routes(self) -> Routes:
        """By path, as the vendor's specification has it. A handler gets the request and the path's parts."""

    @abstractmethod
    def refusal(self, request: Request) -> Response | None:
        """The answer to a wrong credential."""

    def throttled(self, seconds: float) -> Response:
        return Response({"message": "slow down"}, 429, {"Retry-After": f"{seconds:g}"})

    @property
    def now(self) -> float:
        return time.time() + self._offset

    def advance(self, seconds: float) -> None:
        self._offset += seconds

    def answer(self, part: str, response: Response, times: float = float("inf")) -> None:
        """So many requests whose path holds `part` get this answer."""

        def fault(request: Request) -> Response | None:
            nonlocal times
            times -= part in request.path
            return response if part in request.path and times >= 0 else None

        self.faults.append(fault)

    def throttle(self, times: int) -> None:
        self.answer("/", self.throttled(0.05), times)

    def _respond(self, request: Request) -> Response:
        if self.limit:
            if self._full_at - request.time > 1:
                return self.throttled(1)
            self._full_at = max(self._full_at, request.time) + 1 / self.limit
        if response := next(filter(None, (fault(request) for fault in self.faults)), None):
            return response
        for pattern, route, handler in self._table:
            if match := pattern.fullmatch(request.path):
                request.route = route
                try:
                    result = self.refusal(request) or handler(request, *match.groups())
                except KeyError:
                    break
                # The token may have been revoked meanwhile, between two pages.
                return self.refusal(request) or (result if isinstance(result, Response) else Response(result))
        return Response({"message": "Not Found"}, 404)

    @cached_property
    def _table(self) -> list[tuple[re.Pattern[str], str, Callable[..., Any]]]:
        return [(re.compile(re.sub(r"{\w+}", "([^/]+)", path)), path, h) for path, h in self.routes().items()]

    def _serve(self, client: socket.socket, number: int) -> None:
        _Handler(client, ("", 0), self)  # type: ignore[arg-type]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self) -> None:
        server: Any = self.server
        url, form = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        credential = self.headers["Authorization"] or f"Bearer {self.headers['Private-Token']}"
        request = Request(url.path, dict(parse_qsl(f"{url.query}&{form}")), credential, time.monotonic())
        with server.lock:
            response = server._respond(request)
            body = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
            request.response = response if server.keeps_bodies else Response(None, response.status)
            server.requests.append(request)
        self.send_response_only(response.status)
        usual = {"Date": formatdate(server.now, usegmt=True), "Content-Type": "application/json"}
        for name, value in (usual | {"Content-Length": str(len(body))} | response.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET  # noqa: N815
