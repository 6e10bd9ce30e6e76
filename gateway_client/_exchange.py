"""One request and its reply, within a deadline and bounded memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import httpx

from gateway_client._settings import DoorSettings
from gateway_client._transports import NativeTransport, StockTransport

REPLY_LIMIT = 32 * 1024
REPLY_DEADLINE = 2.0
"""Once the status is known, the rest of the reply is only worth this long."""

_SLOWEST_UPLOAD = 256 * 1024  # bytes a second
_OUTLASTS_SOCKET_BUFFER = 32 * 1024


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: httpx.Headers
    body: bytes


class NoReplyError(Exception):
    """Nothing answered. Its text says why."""


class Exchange:
    def __init__(self, settings: DoorSettings) -> None:
        self._settings = settings
        self._kept_alive = False
        self._transport: httpx.AsyncBaseTransport = (
            self._native
            if settings.transport == "native"
            else StockTransport(settings.tls, settings.secret("proxy"))
        )

    @cached_property
    def _native(self) -> NativeTransport:
        settings, proxy = self._settings, self._settings.secret("proxy")
        urls = (settings.queue_url, proxy, settings.oauth2 and settings.oauth2.token_url)
        secure = any(str(url).lower().startswith("https") for url in urls)
        return NativeTransport(settings.tls, proxy, secure=secure)

    async def send(self, request: httpx.Request) -> Reply:
        deadline = self._settings.timeout + len(request.content) // _SLOWEST_UPLOAD
        may_be_stale = self._kept_alive
        try:
            reply = await _round_trip(self._transport, request, deadline)
        except TimeoutError:
            raise NoReplyError(f"no answer within {deadline:g} s") from None
        except (httpx.TransportError, OSError) as error:
            self._kept_alive = False
            if not isinstance(error, httpx.ConnectError):
                if may_be_stale:
                    return await self.send(request)
                if verdict := await self._hidden_verdict(request):
                    return verdict
            raise NoReplyError(_reason(error)) from None
        self._kept_alive = True
        return reply

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def _hidden_verdict(self, request: httpx.Request) -> Reply | None:
        """A door that answers early and closes hides its status from a large upload: ask without the body."""
        if len(request.content) < _OUTLASTS_SOCKET_BUFFER:
            return None
        headers = [*request.headers.multi_items(), ("Expect", "100-continue")]
        question = httpx.Request(request.method, request.url, headers=headers, stream=_WithheldBody())
        with suppress(httpx.TransportError, TimeoutError, ValueError):
            # Always native: the stock transport does not listen until it has sent the body.
            reply = await _round_trip(self._native, question, min(self._settings.timeout, REPLY_DEADLINE))
            if reply.status in (401, 403, 413):
                return reply
        return None


class _WithheldBody(httpx.AsyncByteStream):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        await asyncio.sleep(REPLY_DEADLINE)
        yield b""


async def _round_trip(transport: httpx.AsyncBaseTransport, request: httpx.Request, deadline: float) -> Reply:
    request.extensions["lifetime"] = deadline + REPLY_DEADLINE
    async with asyncio.timeout(deadline):
        response = await transport.handle_async_request(request)
    assert isinstance(response.stream, httpx.AsyncByteStream)
    body = b""
    try:
        async with asyncio.timeout(REPLY_DEADLINE):
            async for chunk in response.stream:
                body += chunk
                if len(body) >= REPLY_LIMIT:
                    break
    except (httpx.TransportError, OSError):
        pass  # The status stands, whatever becomes of the rest.
    finally:
        await response.stream.aclose()
    return Reply(response.status_code, response.headers, body[:REPLY_LIMIT])


def _reason(error: BaseException) -> str:
    """The deepest cause that says anything: the layers above it only say that something failed."""
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return _reason(cause) if cause and str(cause) else str(error) or "the connection was closed"
