"""A door that only checks and counts, in a process of its own, so that the daemon sets the pace."""

import asyncio
import json
import sys
from contextlib import closing
from dataclasses import asdict
from http.client import HTTPConnection
from pathlib import Path
from typing import cast

import httptools
import uvloop

from benchmarks.tally import Checker, Tally
from rig.commands import environment
from rig.ports import HOST, is_listening
from rig.process import Process
from rig.service import Service
from rig.waiting import TIMEOUT

_ACCEPTED = b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n"


class CountingDoor(Service):
    def __init__(self, folder: Path, count: int) -> None:
        super().__init__(folder, "door")
        self._count = count
        self._port = self._ports.reserve()
        self.url = f"http://{HOST}:{self._port}"

    def tally(self) -> Tally:
        with closing(HTTPConnection(HOST, self._port, timeout=TIMEOUT)) as connection:
            connection.request("GET", "/tally")
            return Tally(**json.load(connection.getresponse()))

    def wait_until_ready(self) -> None:
        self.process.wait_until(lambda: is_listening(self._port), "the counting door to listen")

    def _launch(self) -> Process:
        argv = [sys.executable, "-m", "benchmarks.door", str(self._port), str(self._count)]
        env = environment({"PYTHONPATH": str(Path(__file__).parents[1])})
        return Process(argv, log_file=self.log_file, env=env)


class _Connection(asyncio.Protocol):
    """The `on_` methods are the parser's callbacks."""

    def __init__(self, checker: Checker) -> None:
        self._checker = checker
        self._parser = httptools.HttpRequestParser(self)
        self._url = self._body = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._send = cast(asyncio.Transport, transport).write

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_url(self, piece: bytes) -> None:
        self._url += piece

    def on_body(self, piece: bytes) -> None:
        self._body += piece

    def on_message_complete(self) -> None:
        answer = _ACCEPTED
        if self._url == b"/tally":
            tally = json.dumps(asdict(self._checker.tally)).encode()
            answer = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(tally), tally)
        elif self._url == b"/journal":
            self._checker.tally.journal_events += self._body.count(b"\n")
        elif self._parser.get_method() == b"POST":
            self._checker.take(self._body)
        self._url = self._body = b""
        self._send(answer)


async def _serve(port: int, count: int) -> None:
    checker = Checker(count)
    server = await asyncio.get_running_loop().create_server(lambda: _Connection(checker), HOST, port)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(*map(int, sys.argv[1:])))
