"""The two httpx transports. Both follow no redirect, ignore proxy variables and unpack nothing."""

import asyncio
import atexit
import ssl
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

import certifi
import httpx
from pyreqwest.client import ClientBuilder
from pyreqwest.exceptions import BuilderError, DetailedPyreqwestError, PyreqwestError
from pyreqwest.proxy import ProxyBuilder
from pyreqwest.request import StreamRequest
from pyreqwest.response import Response

from gateway_client.config import SettingError, TlsSettings

T = TypeVar("T")


class NativeTransport(httpx.AsyncBaseTransport):
    """Requests on pyreqwest.

    Its own httpx transport withholds the status until 64 KiB of the reply has come, so a door that
    accepts and then dawdles would look unavailable for ever.
    """

    def __init__(self, tls: TlsSettings, proxy: str | None, *, secure: bool) -> None:
        builder = ClientBuilder().follow_redirects(False).no_proxy()
        builder = builder.gzip(False).brotli(False).zstd(False).deflate(False)
        if proxy:
            builder = builder.proxy(ProxyBuilder.all(proxy))
        # The client insists on some root even for plain HTTP, and a minimal host has none.
        if roots := tls.ca_file or (None if secure else Path(certifi.where())):
            builder = builder.add_root_certificate_pem(roots.read_bytes())
        try:
            if tls.cert_file:
                files = filter(None, (tls.cert_file, tls.key_file))
                builder = builder.identity_pem(b"\n".join(file.read_bytes() for file in files))
            self._client = builder.build()
        except BuilderError as error:
            raise SettingError(
                f"TLS cannot be set up ({_causes(error)[-1]})",
                'Install the system\'s CA certificates, set ca_file, or try transport = "httpx".',
                key="door.tls",
            ) from None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        builder = self._client.request(request.method, str(request.url))
        builder = builder.headers(request.headers.multi_items()).streamed_read_buffer_limit(0)
        # Cancelling the wait for a status leaves the request running, with its connection and its body.
        builder = builder.timeout(timedelta(seconds=request.extensions["lifetime"]))
        try:
            builder = builder.body_bytes(request.content)
        except httpx.RequestNotRead:
            builder = builder.body_stream(request.stream)
        exchange = builder.build_streamed()
        try:
            response = await _cancellable(exchange.__aenter__())
        except PyreqwestError as error:
            raise _translated(error) from None
        headers = {}
        for name in response.headers:
            with suppress(ValueError):  # pyreqwest cannot hand over a value outside ASCII.
                headers[name] = response.headers[name]
        return httpx.Response(response.status, headers=headers, stream=_NativeReply(exchange, response))

    async def aclose(self) -> None:
        await self._client.close()


class _NativeReply(httpx.AsyncByteStream):
    def __init__(self, exchange: StreamRequest, response: Response) -> None:
        self._exchange = exchange
        self._reader = response.body_reader

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            while (chunk := await _cancellable(self._reader.read_chunk())) is not None:
                yield bytes(chunk)
        except PyreqwestError as error:
            raise _translated(error) from None

    async def aclose(self) -> None:
        await self._exchange.__aexit__(None, None, None)


async def _cancellable(call: Awaitable[T]) -> T:
    """pyreqwest swallows a cancellation, and so a deadline, that coincides with its result."""
    task = asyncio.current_task()
    assert task
    before = task.cancelling()
    result = await call
    if task.cancelling() > before:
        raise asyncio.CancelledError
    return result


@atexit.register
def _let_native_thread_leave() -> None:
    """pyreqwest's thread cannot be joined, and aborts the process if it is inside Python when that ends."""
    known = {thread.ident for thread in threading.enumerate()}
    deadline = time.monotonic() + 1
    while sys._current_frames().keys() - known and time.monotonic() < deadline:
        time.sleep(0.001)


def _causes(error: PyreqwestError) -> list[str]:
    causes = error.details["causes"] if isinstance(error, DetailedPyreqwestError) else None
    return [error.message, *(cause["message"] for cause in causes or ())]


def _translated(error: PyreqwestError) -> httpx.TransportError:
    causes = _causes(error)
    # pyreqwest also calls a connection that broke later a ConnectError.
    kind = httpx.ConnectError if "client error (Connect)" in causes else httpx.ReadError
    return kind(causes[-1])


class StockTransport(httpx.AsyncBaseTransport):
    """httpx's own transport, one for each request in flight: a shared pool is rescanned at every request."""

    def __init__(self, tls: TlsSettings, proxy: str | None) -> None:
        self._context: ssl.SSLContext = tls.context()
        self._proxy = proxy
        self._idle: list[httpx.AsyncHTTPTransport] = []

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        lane = self._idle.pop() if self._idle else self._new_lane()
        try:
            response = await lane.handle_async_request(request)
        except BaseException:
            self._idle.append(lane)
            raise
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _StockReply(response.stream, lambda: self._idle.append(lane))
        return response

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()

    def _new_lane(self) -> httpx.AsyncHTTPTransport:
        return httpx.AsyncHTTPTransport(verify=self._context, proxy=self._proxy, trust_env=False)


class _StockReply(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream, release: Callable[[], None]) -> None:
        self._stream = stream
        self._release = release

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self._stream)

    async def aclose(self) -> None:
        try:
            await self._stream.aclose()
        finally:
            self._release()
