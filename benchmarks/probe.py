"""The least that Python can do to send a folder to a door: a yardstick for Doorstep's own overhead.

It makes the same system calls to keep a replaced file safe, sends the same headers, and logs two events.
It has no retry, state, history or journal, and imports nothing of Doorstep's.
"""

import asyncio
import os
import ssl
import sys
import threading
import time
from collections import deque
from queue import SimpleQueue
from typing import NamedTuple, cast
from urllib.parse import urlsplit

import httptools
import orjson
import uvloop

_DEADLINE = 30
_MOST_UNSETTLED = 256
"""Each holds a descriptor."""


class _File(NamedTuple):
    name: str
    descriptor: int
    body: bytes


class _Connection(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._parser = httptools.HttpResponseParser(self)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_message_complete(self) -> None:
        self._status.set_result(self._parser.get_status_code())

    async def post(self, headers: dict[str, object], body: bytes) -> int:
        loop = asyncio.get_running_loop()
        self._status: asyncio.Future[int] = loop.create_future()
        timer = loop.call_later(_DEADLINE, self._status.set_exception, TimeoutError())
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        self._transport.write(f"POST /queues/orders HTTP/1.1\r\n{lines}\r\n".encode() + body)
        status = await self._status
        timer.cancel()
        return status


class _Probe:
    def __init__(self, folder: str, url: str, ca_file: str | None) -> None:
        self._folder = folder
        self._door = urlsplit(url)
        self._tls = ssl.create_default_context(cafile=ca_file) if ca_file else None
        self._log = open(sys.stderr.fileno(), "wb", closefd=False)  # noqa: SIM115
        self._accepted: SimpleQueue[_File | None] = SimpleQueue()

    async def run(self, in_flight: int) -> None:
        by_age = sorted((entry.stat().st_mtime_ns, entry.name) for entry in os.scandir(self._folder))
        names = deque(name for _, name in by_age)
        settler = threading.Thread(target=self._settle)
        settler.start()
        try:
            await asyncio.gather(*(self._lane(names) for _ in range(in_flight)))
        finally:
            self._accepted.put(None)
            settler.join()
            self._log.flush()

    async def _lane(self, names: deque[str]) -> None:
        loop, door = asyncio.get_running_loop(), self._door
        _, connection = await loop.create_connection(
            _Connection, str(door.hostname), door.port or 0, ssl=self._tls
        )
        while names:
            await self._send(names.popleft(), connection)
            while self._accepted.qsize() > _MOST_UNSETTLED:
                await asyncio.sleep(0.001)

    async def _send(self, name: str, connection: _Connection) -> None:
        path = f"{self._folder}/{name}"
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        found = os.fstat(descriptor)
        body = os.pread(descriptor, found.st_size, 0)
        os.fstat(descriptor)
        identity, correlation = f"{path}:{int(found.st_mtime)}:{found.st_size}", os.urandom(16).hex()
        self._event("picked_up", identity=identity, correlation=correlation)
        headers = {
            "Host": self._door.netloc,
            "User-Agent": "probe",
            "X-Connector": "probe",
            "Content-Type": "application/octet-stream",
            "Idempotency-Key": identity,
            "X-Correlation-Id": correlation,
            "traceparent": f"00-{correlation}-{correlation[:16]}-01",
            "Content-Disposition": f'attachment; filename="{name}"',
            "Authorization": "Bearer probe",
            "Content-Length": len(body),
        }
        if (status := await connection.post(headers, body)) != 200:
            raise SystemExit(f"The door answered {status}.")
        self._event("delivered", identity=identity, correlation=correlation, status=status)
        self._accepted.put(_File(name, descriptor, body))

    def _event(self, event: str, **fields: object) -> None:
        entry = {"event": event, "time": time.time(), **fields}
        self._log.write(orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE))

    def _settle(self) -> None:
        for name, descriptor, body in iter(self._accepted.get, None):
            path, private = f"{self._folder}/{name}", f"{self._folder}/.probe-{name}"
            os.stat(path)
            os.rename(path, private)
            before = os.fstat(descriptor)
            if os.pread(descriptor, len(body), 0) == body and os.path.samestat(before, os.stat(private)):
                os.unlink(private)
            os.close(descriptor)


if __name__ == "__main__":
    folder, url, in_flight, ca_file = sys.argv[1:]
    uvloop.run(_Probe(folder, url, ca_file or None).run(int(in_flight)))
