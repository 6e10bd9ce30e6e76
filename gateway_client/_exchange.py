"""One request and its reply, within a deadline and bounded memory."""

from contextlib import suppress
from functools import cached_property

from gateway_client._native import NativeTransport
from gateway_client._settings import DoorSettings
from gateway_client._transport import REPLY_DEADLINE, BrokenError, Reply, Request, Transport, UnreachableError

_SLOWEST_UPLOAD = 256 * 1024  # bytes a second
_OUTLASTS_SOCKET_BUFFER = 32 * 1024


class NoReplyError(Exception):
    """Nothing answered. Its text says why."""


class Exchange:
    def __init__(self, settings: DoorSettings) -> None:
        self._settings = settings
        self._kept_alive = False
        self._transport: Transport
        if settings.transport == "native":
            self._transport = self._native
        else:
            from gateway_client._stock import StockTransport  # httpx weighs 4 MB.

            self._transport = StockTransport(settings.tls, settings.secret("proxy"))

    @cached_property
    def _native(self) -> NativeTransport:
        settings, proxy = self._settings, self._settings.secret("proxy")
        urls = (settings.queue_url, proxy, settings.oauth2 and settings.oauth2.token_url)
        secure = any(str(url).lower().startswith("https") for url in urls)
        return NativeTransport(settings.tls, proxy, secure=secure)

    async def send(self, request: Request) -> Reply:
        deadline = self._settings.timeout + len(request.body) // _SLOWEST_UPLOAD
        may_be_stale = self._kept_alive
        try:
            reply = await self._transport.round_trip(request, deadline)
        except TimeoutError:
            raise NoReplyError(f"no answer within {deadline:g} s") from None
        except BrokenError as error:
            self._kept_alive = False
            if not isinstance(error, UnreachableError):
                if may_be_stale:
                    return await self.send(request)
                if verdict := await self._hidden_verdict(request):
                    return verdict
            raise NoReplyError(str(error)) from None
        self._kept_alive = True
        return reply

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def _hidden_verdict(self, request: Request) -> Reply | None:
        """A door that answers early and closes hides its status from a large upload: ask without the body."""
        if len(request.body) < _OUTLASTS_SOCKET_BUFFER:
            return None
        with suppress(BrokenError, TimeoutError, ValueError):
            # Always native: the stock transport does not listen until it has sent the body.
            reply = await self._native.announce(request, min(self._settings.timeout, REPLY_DEADLINE))
            if reply.status in (401, 403, 413):
                return reply
        return None
