"""One request and its reply, within a deadline and bounded memory."""

import asyncio
from contextlib import closing
from functools import cache

from gateway_client import _transport
from gateway_client._httpx import HttpxTransport
from gateway_client._keepalive import KeepAliveTransport
from gateway_client._settings import DoorSettings
from gateway_client._transport import (
    CLIENT_CERTIFICATE_REMEDY,
    LARGE_BODY,
    BrokenError,
    Origin,
    Reply,
    Request,
    Transport,
    UnreachableError,
    UnreadBodyError,
)

_SLOWEST_UPLOAD = 256 * 1024  # bytes a second
_EXPECTATION_FAILED = 417
_CERTIFICATE_REJECTION_WAIT = 0.5
"""Under TLS 1.3, a server rejects a client certificate only after the handshake has ended."""


class Exchange:
    """Sends requests by the right transport. Raises `BrokenError`, with the cause, if nothing answers."""

    def __init__(self, settings: DoorSettings) -> None:
        self._timeout = settings.timeout
        self._has_answered = False
        self._kept_alive: set[Transport] = set()
        tls, proxy = cache(settings.tls.context), settings.secret("proxy")
        self.is_proxied = proxy is not None
        self._httpx = HttpxTransport(tls, proxy)
        self._native = KeepAliveTransport(tls)
        self._for_messages: Transport = (
            self._httpx if proxy or settings.transport == "httpx" else self._native
        )

    async def send(self, request: Request, *, is_message: bool = False) -> Reply:
        transport = self._for_messages if is_message else self._httpx
        deadline = self._timeout + len(request.body) // _SLOWEST_UPLOAD
        may_be_stale = transport in self._kept_alive
        try:
            reply = await transport.round_trip(request, deadline)
        except TimeoutError:
            if transport is self._httpx and (verdict := await self._early_reply(request)):
                return verdict
            raise BrokenError(f"no answer within {deadline:g} s") from None
        except BrokenError as error:
            self._kept_alive.discard(transport)
            if not isinstance(error, UnreachableError | UnreadBodyError):
                if may_be_stale:
                    return await self.send(request, is_message=is_message)
                if verdict := await self._early_reply(request):
                    return verdict
                if request.origin.scheme == "https" and not (error.remedy or self._has_answered):
                    error.remedy = CLIENT_CERTIFICATE_REMEDY
            raise
        self._has_answered = True
        self._kept_alive.add(transport)
        return reply

    async def connect(self, origin: Origin) -> None:
        """Makes a direct connection, with its TLS handshake, and sends nothing."""
        try:
            connection = await self._native.connect(origin, self._timeout)
        except TimeoutError:
            raise BrokenError(f"no answer within {self._timeout:g} s") from None
        with closing(connection):
            if origin.scheme == "https":
                await asyncio.sleep(_CERTIFICATE_REJECTION_WAIT)
                if not connection.is_open:
                    raise BrokenError("it hung up after the handshake", CLIENT_CERTIFICATE_REMEDY)

    async def aclose(self) -> None:
        await self._native.aclose()
        await self._httpx.aclose()

    async def _early_reply(self, request: Request) -> Reply | None:
        """Repeats a large upload without its body, to learn the status lost when the door closed early."""
        if len(request.body) < LARGE_BODY:
            return None
        try:
            reply = await self._httpx.announce(request, min(self._timeout, _transport.REPLY_DEADLINE))
        except (BrokenError, TimeoutError):
            return None
        if reply.status < 300:
            raise UnreadBodyError(reply.status)
        return None if reply.status == _EXPECTATION_FAILED else reply
