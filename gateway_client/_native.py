"""Requests on pyreqwest."""

import asyncio
import atexit
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

import certifi
from pyreqwest.client import ClientBuilder
from pyreqwest.exceptions import BuilderError, DetailedPyreqwestError, PyreqwestError, RequestTimeoutError
from pyreqwest.proxy import ProxyBuilder
from pyreqwest.request import RequestBuilder
from pyreqwest.response import Response

from gateway_client._transport import BrokenError, Reply, Request, UnreachableError, bounded_body
from gateway_client.config import SettingError, TlsSettings

T = TypeVar("T")


class NativeTransport:
    """pyreqwest's httpx transport would withhold the status until 64 KiB of the reply has come, so a door
    that accepts and then dawdles would look unavailable for ever.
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

    async def round_trip(self, request: Request, deadline: float) -> Reply:
        method, url, headers, body = request
        builder = self._client.request(method, url).headers(headers).body_bytes(body)
        if method == "POST" and not body:
            builder = builder.header("content-length", "0")  # Some servers answer 411 without it.
        return await _send(builder, deadline)

    async def announce(self, request: Request, deadline: float) -> Reply:
        """Sends the headers, and withholds the body."""

        async def withheld() -> AsyncIterator[bytes]:
            await asyncio.sleep(deadline)
            yield b""

        headers = request.headers | {"content-length": str(len(request.body)), "expect": "100-continue"}
        builder = self._client.request(request.method, request.url).headers(headers)
        return await _send(builder.body_stream(withheld()), deadline)

    async def aclose(self) -> None:
        await self._client.close()


async def _send(builder: RequestBuilder, deadline: float) -> Reply:
    # The deadline is pyreqwest's own: cancelling the wait would leave the request running, body and all.
    exchange = builder.timeout(timedelta(seconds=deadline)).streamed_read_buffer_limit(0).build_streamed()
    try:
        response = await _cancellable(exchange.__aenter__())
    except RequestTimeoutError:
        raise
    except PyreqwestError as error:
        causes = _causes(error)
        # pyreqwest also calls a connection that broke later a ConnectError.
        raise (UnreachableError if "client error (Connect)" in causes else BrokenError)(causes[-1]) from None
    try:
        status = response.status
        # Each read is a hop to pyreqwest's thread and back.
        empty = status == 204 or _header(response, "content-length") == "0"
        body = b"" if empty else await bounded_body(_chunks(response), PyreqwestError)
        return Reply(status, body, _header(response, "retry-after"), _header(response, "location"))
    finally:
        await exchange.__aexit__(None, None, None)


async def _chunks(response: Response) -> AsyncIterator[bytes]:
    reader = response.body_reader
    while (chunk := await _cancellable(reader.read_chunk())) is not None:
        yield bytes(chunk)


def _header(response: Response, name: str) -> str | None:
    try:
        return response.get_header(name)
    except ValueError:  # pyreqwest cannot hand over a value outside ASCII.
        return None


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
