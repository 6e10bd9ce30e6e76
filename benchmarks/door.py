"""A door that only checks and counts, in a process of its own, so that the sender sets the pace."""

import asyncio
import json
import ssl
import sys
import time
from dataclasses import asdict
from functools import partial
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from typing import cast

import httptools
import uvloop

from benchmarks.pace import Allowance, Pace, Workers
from benchmarks.tally import Checker, Tally, Upload
from rig.certificates import Certificates
from rig.commands import environment
from rig.ports import HOST, is_listening
from rig.process import Process
from rig.service import Service
from rig.waiting import TIMEOUT

_ACCEPTED = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"  # rclone takes no other 2xx.
_THROTTLED = b"HTTP/1.1 429 Too Many Requests\r\nRetry-After: 1\r\nContent-Length: 0\r\n\r\n"
_FULL = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n"
_CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"


class CountingDoor(Service):
    def __init__(self, folder: Path, count: int, size: int, pace: Pace, *, tls: bool = False) -> None:
        super().__init__(folder, "door")
        made = Certificates(folder / "certificates") if tls else None
        self.ca_file = made.ca_file if made else None
        identity = [str(made.server_cert_file), str(made.server_key_file)] if made else []
        self._orders = json.dumps([count, size, asdict(pace), identity])
        self._port = self._ports.reserve()
        self.url = f"{'https' if tls else 'http'}://{HOST}:{self._port}"
        self._connection = (
            HTTPSConnection(HOST, self._port, timeout=TIMEOUT, context=made.client_context())
            if made
            else HTTPConnection(HOST, self._port, timeout=TIMEOUT)
        )

    def tally(self) -> Tally:
        """On one connection, since a handshake for each look would take the sender's CPU."""
        self._connection.request("GET", "/tally")
        return Tally(**json.load(self._connection.getresponse()))

    def close(self) -> None:
        self._connection.close()
        super().close()

    def wait_until_ready(self) -> None:
        self.process.wait_until(lambda: is_listening(self._port), "the counting door to listen")

    def _launch(self) -> Process:
        argv = [sys.executable, "-m", "benchmarks.door", str(self._port), self._orders]
        env = environment({"PYTHONPATH": str(Path(__file__).parents[1])})
        return Process(argv, log_file=self.log_file, env=env)


class _Connection(asyncio.Protocol):
    """The `on_` methods are the parser's callbacks. Any POST or PUT is a message, but for the journal's."""

    def __init__(self, checker: Checker, workers: Workers | None, allowance: Allowance) -> None:
        self._checker = checker
        self._workers = workers
        self._allowance = allowance
        self._parser = httptools.HttpRequestParser(self)
        self._url = b""
        self._upload: Upload | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._send = cast(asyncio.Transport, transport).write

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_url(self, piece: bytes) -> None:
        self._url += piece

    def on_header(self, name: bytes, _: bytes) -> None:
        if name == b"Expect":  # Unanswered, it would cost rclone a second for each large file.
            self._send(_CONTINUE)

    def on_headers_complete(self) -> None:
        if self._url != b"/journal" and self._parser.get_method() in (b"POST", b"PUT"):
            self._upload = self._checker.begin()

    def on_body(self, piece: bytes) -> None:
        if self._upload:
            self._upload.add(piece)
        else:
            self._checker.tally.journal_events += piece.count(b"\n")

    def on_message_complete(self) -> None:
        if self._upload:
            self._answer(self._upload)
        elif self._url == b"/tally":
            tally = json.dumps(asdict(self._checker.tally)).encode()
            self._send(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(tally), tally))
        else:
            self._send(_ACCEPTED)
        self._url, self._upload = b"", None

    def _answer(self, upload: Upload) -> None:
        if not self._allowance.spend(time.monotonic()):
            self._checker.tally.throttled += 1
            self._send(_THROTTLED)
        elif not self._workers:
            self._accept(upload)
        elif not self._workers.take(partial(self._accept, upload)):
            self._send(_FULL)

    def _accept(self, upload: Upload) -> None:
        self._checker.accept(upload)
        self._send(_ACCEPTED)


async def _serve(port: int, checker: Checker, pace: Pace, identity: list[str]) -> None:
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH) if identity else None
    if tls:
        tls.load_cert_chain(*identity)
    allowance, workers = Allowance(pace), Workers(pace) if pace.delay else None
    checker.tally.by_phase = workers.served if workers else []
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: _Connection(checker, workers, allowance), HOST, port, ssl=tls)
    await server.serve_forever()


if __name__ == "__main__":
    count, size, pace, identity = json.loads(sys.argv[2])
    uvloop.run(_serve(int(sys.argv[1]), Checker(count, size), Pace(**pace), identity))
