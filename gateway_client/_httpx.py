"""Requests through httpx. Messages use it only with a proxy, or with `transport = "httpx"`."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress

import httpx

from gateway_client._transport import (
    CHUNK,
    LARGE_BODY,
    ProxyLoginError,
    Reply,
    Request,
    UnreachableError,
    UnreadBodyError,
    failure,
    is_received,
    until,
)


class HttpxTransport:
    """Keeps one httpx transport per request in flight, since httpx rescans a shared pool at every request."""

    def __init__(self, tls: Callable[[], ssl.SSLContext], proxy: str | None) -> None:
        self._tls = tls
        self._proxy = proxy
        self._idle: dict[str, list[httpx.AsyncHTTPTransport]] = {"http": [], "https": []}

    async def round_trip(self, request: Request, deadline: float) -> Reply:
        if len(request.body) < LARGE_BODY:
            return await self._send(request, request.body, deadline)
        return await self._send(request, _Upload(request.body), deadline)

    async def announce(self, request: Request, deadline: float) -> Reply:
        """Sends the headers, and withholds the body."""
        headers = {**request.headers, "Expect": "100-continue"}
        return await self._send(request._replace(headers=headers), _withheld(), deadline)

    async def aclose(self) -> None:
        for idle in self._idle.values():
            while idle:
                await idle.pop().aclose()

    async def _send(
        self, request: Request, content: "bytes | AsyncIterator[bytes]", deadline: float
    ) -> Reply:
        method, origin, target, headers, body, _ = request
        idle = self._idle[origin.scheme]
        lane = idle.pop() if idle else self._new_lane(origin.scheme)
        length = {} if method == "HEAD" else {"Content-Length": str(len(body))}
        url = f"{origin.scheme}://{origin.authority}{target}"
        give_up_at = asyncio.get_running_loop().time() + deadline
        try:
            async with asyncio.timeout_at(give_up_at):
                response = await lane.handle_async_request(
                    httpx.Request(method, url, headers={**headers, **length}, content=content)
                )
            assert isinstance(response.stream, httpx.AsyncByteStream)
            async with aclosing(response.stream) as stream:
                if response.is_success and isinstance(content, _Upload):
                    await content.confirm(response, give_up_at)
                words = await _bounded(aiter(stream), *request.reply_bounds(deadline))
        except TimeoutError:
            raise
        except httpx.ProxyError as error:
            if str(error).startswith(("401", "407")):
                raise ProxyLoginError(str(error)) from None
            remedy = "Have it allow that host and port, or check that it can reach them."
            raise UnreachableError(f"the proxy refused a tunnel ({error})", remedy) from None
        except (httpx.TransportError, OSError) as error:
            raise failure(error, connecting=isinstance(error, httpx.ConnectError)) from None
        finally:
            idle.append(lane)
        return Reply(response.status_code, response.headers.raw, *words)

    def _new_lane(self, scheme: str) -> httpx.AsyncHTTPTransport:
        proxy = None
        if self._proxy:
            secure = self._proxy.lower().startswith("https")
            proxy = httpx.Proxy(self._proxy, ssl_context=self._tls() if secure else None)
        # Loading the system's CAs is costly, so plain HTTP gets an empty context, which trusts nobody.
        tls = self._tls() if scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return httpx.AsyncHTTPTransport(verify=tls, proxy=proxy, trust_env=False)


class _Upload(AsyncIterator[bytes]):
    """A body that records whether it was fully sent: httpx ignores a failed write, and reads the reply."""

    def __init__(self, body: bytes) -> None:
        self._pieces = (body[start : start + CHUNK] for start in range(0, len(body), CHUNK))
        self._written = False

    async def __anext__(self) -> bytes:
        if piece := next(self._pieces, None):
            return piece
        self._written = True
        raise StopAsyncIteration

    async def confirm(self, response: httpx.Response, give_up_at: float) -> None:
        socket = response.extensions["network_stream"].get_extra_info("socket")
        with suppress(TimeoutError):
            async with asyncio.timeout_at(give_up_at):
                if self._written:
                    was_pending = not is_received(socket)
                    await until(lambda: is_received(socket))
                    if not (was_pending and socket.fileno() < 0):
                        return
        raise UnreadBodyError(response.status_code)


async def _withheld() -> AsyncIterator[bytes]:
    import httpcore  # Imported late, as httpx does, since it is slow to load.

    yield b""
    raise httpcore.WriteError  # Makes httpx stop sending and wait for a reply.


async def _bounded(pieces: AsyncIterator[bytes], limit: int, deadline: float) -> tuple[bytes, bool]:
    """The body, and whether it is complete."""
    body = bytearray()
    with suppress(httpx.TransportError, OSError):
        async with asyncio.timeout(deadline):
            async for piece in pieces:
                body += piece
                if len(body) > limit:
                    return bytes(body[:limit]), False
            return bytes(body), True
    return bytes(body), False
