"""A small HTTP/1.1 client on httptools and Python's ssl, for the requests that carry messages."""

import asyncio
import math
import re
import ssl
import time
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import cast

import httptools
import httpx

from gateway_client._transport import (
    CHUNK,
    LARGE_BODY,
    BrokenError,
    Origin,
    Reply,
    Request,
    UnreachableError,
    UnreadBodyError,
    failure,
    is_received,
    until,
)

_HEAD_LIMIT = 100 * 1024
_IDLE_LIMIT = 30.0
"""A firewall may silently drop a connection that is idle for longer."""
_HTTPX_REPLY_LIMIT = 128 * 1024 * 1024
_FITS_A_HEAD = re.compile(rb"[^\0\r\n]*")


class KeepAliveTransport(httpx.AsyncBaseTransport):
    """Uses one connection per request in flight, and reuses it. Has no proxy support.

        async with httpx.AsyncClient(transport=KeepAliveTransport()) as client:
            await client.post("https://erp.example/orders", content=b"{}")

    As an httpx transport, it keeps bodies in memory, limits a reply to 128 MiB, and uses the read timeout as
    the deadline for the request.
    """

    def __init__(self, tls: Callable[[], ssl.SSLContext] = ssl.create_default_context) -> None:
        self._tls = cache(tls)
        self._idle: defaultdict[Origin, list[_Connection]] = defaultdict(list)

    async def round_trip(self, request: Request, deadline: float) -> Reply:
        idle, now = self._idle[request.origin], time.monotonic()
        while idle and not idle[-1].is_usable(now):
            idle.pop().close()
        connection = idle.pop() if idle else await self.connect(request.origin, deadline)
        try:
            return await connection.exchange(request, deadline, now)
        finally:
            idle.append(connection) if connection.reusable else connection.close()

    async def connect(self, origin: Origin, deadline: float) -> "_Connection":
        tls = self._tls() if origin.scheme == "https" else None
        try:
            async with asyncio.timeout(deadline):
                loop = asyncio.get_running_loop()
                return (await loop.create_connection(_Connection, origin.host, origin.port, ssl=tls))[1]
        except TimeoutError:
            raise
        except OSError as error:
            raise failure(error, connecting=True) from None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if not all(_FITS_A_HEAD.fullmatch(part) for pair in request.headers.raw for part in pair):
            raise httpx.LocalProtocolError("a header has a line break or a NUL")
        headers: dict[str, str] = {}
        for name, value in request.headers.raw:
            if name.lower() not in (b"content-length", b"transfer-encoding"):
                key, text = name.decode("latin-1"), value.decode("latin-1")
                headers[key] = f"{headers[key]}, {text}" if key in headers else text
        origin, target, body = Origin.of(request.url), request.url.raw_path.decode(), await request.aread()
        deadline = request.extensions.get("timeout", {}).get("read") or 86400
        try:
            reply = await self.round_trip(
                Request(request.method, origin, target, headers, body, _HTTPX_REPLY_LIMIT), deadline
            )
        except TimeoutError:
            raise httpx.ReadTimeout(f"no answer within {deadline:g} s") from None
        except BrokenError as error:
            kind = httpx.ConnectError if isinstance(error, UnreachableError) else httpx.ReadError
            raise kind(str(error)) from None
        if not reply.complete:
            raise httpx.ReadError("the reply broke off, or passed its limit or deadline")
        return httpx.Response(reply.status, headers=reply.headers, stream=httpx.ByteStream(reply.body))

    async def aclose(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop().close()


class _Connection(asyncio.Protocol):
    """The `on_` methods are the parser's callbacks."""

    def __init__(self) -> None:
        self.reusable = False
        self._loop = asyncio.get_running_loop()
        self._parser = self._new_parser()
        self._ended: asyncio.Future[BaseException | None] | None = None
        """Resolved when the reply ends: with None if it had a status, otherwise with the error."""
        self._unwritten = memoryview(b"")
        self._writable = self.is_open = True
        self._used_at = self._give_up_at = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = math.inf

    def is_usable(self, now: float) -> bool:
        return self.is_open and now - self._used_at < _IDLE_LIMIT

    def close(self) -> None:
        self.is_open = False
        self._transport.abort()  # Skip the TLS shutdown: a silent peer would never answer it.

    async def exchange(self, request: Request, deadline: float, began: float) -> Reply:
        method, _, target, headers, body, _ = request
        self._request, self._deadline, self._used_at = request, deadline, began
        self._status, self._head_size, self._complete, self._keeps_alive = 0, 0, False, False
        self._headers: list[tuple[bytes, bytes]] = []
        self._body = bytearray()
        self._body_taken, self.reusable = len(body) < LARGE_BODY, False
        self._ended = ended = self._loop.create_future()
        if not self.is_open:
            raise BrokenError("the connection was closed")
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        length = f"Content-Length: {len(body)}\r\n" if body or method not in ("GET", "HEAD") else ""
        head = f"{method} {target} HTTP/1.1\r\n{lines}{length}\r\n".encode("latin-1")
        self._set_deadline(began + deadline)
        try:
            self._transport.write(head + body if self._body_taken else head)
            if not self._body_taken:
                self._unwritten = memoryview(body)
                self.resume_writing()
            if error := await ended:
                raise error
            if 200 <= self._status < 300 and not self._is_body_received():
                await self._finish_upload(began + deadline)
        finally:
            self._ended, self._unwritten = None, memoryview(b"")
            del self._request
        self.reusable = self._keeps_alive and self._body_taken and self.is_open
        return Reply(self._status, self._headers, bytes(self._body), self._complete)

    async def _finish_upload(self, give_up_at: float) -> None:
        """A 2xx that arrives during the upload counts only once the door has received the whole body."""
        await until(lambda: self._is_body_received() or not self.is_open or time.monotonic() > give_up_at)
        if not self._body_taken:
            raise UnreadBodyError(self._status)

    def _is_body_received(self) -> bool:
        if not self._body_taken and self.is_open and not self._transport.is_closing():
            written = not (self._unwritten or self._transport.get_write_buffer_size())
            self._body_taken = written and is_received(self._transport.get_extra_info("socket"))
        return self._body_taken

    def _set_deadline(self, at: float) -> None:
        """Reuses one timer across requests. If it fires before the current deadline, it is set again."""
        self._give_up_at = at
        if at < self._timer_due:
            self._stop_timer()
            self._timer, self._timer_due = self._loop.call_later(at - time.monotonic(), self._on_timer), at

    def _on_timer(self) -> None:
        is_early = self._timer_due < self._give_up_at
        self._stop_timer()
        if not is_early:
            self._end(TimeoutError())
        elif self._ended:
            self._set_deadline(self._give_up_at)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_due = None, math.inf

    def _end(self, error: BaseException | None = None) -> None:
        if self._ended and not self._ended.done():
            self._ended.set_result(None if self._status else error)

    def _new_parser(self) -> httptools.HttpResponseParser:
        parser = httptools.HttpResponseParser(self)
        # Tolerate the same malformed replies as curl and httpx do.
        parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_chunked_length=True, lenient_optional_cr_before_lf=True
        )
        return parser

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def pause_writing(self) -> None:
        self._writable = False

    def resume_writing(self) -> None:
        """Writes the body in chunks, or the transport would copy all of it."""
        self._writable = True
        while self._unwritten and self._writable and not self._transport.is_closing():
            piece, self._unwritten = self._unwritten[:CHUNK], self._unwritten[CHUNK:]
            self._transport.write(piece)

    def data_received(self, data: bytes) -> None:
        if not self._ended or self._complete:
            return self.close()  # Unrequested bytes must not be taken for the next request's reply.
        if self._ended.done():
            return None
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._keeps_alive = False
            # A flaw in a later header does not undo the status line.
            if not self._status and self._headers and (status := self._parser.get_status_code()) >= 200:
                self._status = status
            self._end(BrokenError(f"its reply is not HTTP ({error})", "Check the port, and http or https."))
        if not self._status:
            self._head_size += len(data)
            if self._head_size > _HEAD_LIMIT:
                self._end(BrokenError(f"its reply has over {_HEAD_LIMIT // 1024} KiB of headers"))
        elif not self._ended.done() and self._deadline < math.inf:
            self._set_deadline(time.monotonic() + self._request.reply_bounds(self._deadline)[1])
            self._deadline = math.inf
        return None

    def eof_received(self) -> None:
        if self._ended:
            self._is_body_received()
            if self._status and not self._ended.done():
                names = {name.lower() for name, _ in self._headers}
                self._complete = names.isdisjoint((b"content-length", b"transfer-encoding"))
        self.is_open = False

    def connection_lost(self, error: Exception | None) -> None:
        self.is_open = False
        self._stop_timer()
        self._end(failure(error or EOFError(), connecting=False))

    def on_message_begin(self) -> None:
        if self._complete:
            raise ValueError("a second reply")
        self._headers.clear()

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._status:  # Ignore trailers: they are unused, and unlimited in size.
            self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self._status = status
            self._is_body_received()
            if self._request.method == "HEAD":  # The parser cannot be told that no body follows.
                self._complete = True
                self._end()

    def on_body(self, piece: bytes) -> None:
        limit, _ = self._request.reply_bounds(0)
        if self._ended and not self._ended.done():
            self._body += piece
            if len(self._body) > limit:
                del self._body[limit:]
                self._end()

    def on_message_complete(self) -> None:
        if self._status and self._ended and not self._ended.done():
            self._complete, self._keeps_alive = True, self._parser.should_keep_alive()
            self._end()
