"""Requests on httpx's own transport."""

import asyncio
from contextlib import aclosing

import httpx

from gateway_client._transport import BrokenError, Reply, Request, UnreachableError, bounded_body
from gateway_client.config import TlsSettings


class StockTransport:
    """One of httpx's for each request in flight: a shared pool is rescanned at every request."""

    def __init__(self, tls: TlsSettings, proxy: str | None) -> None:
        self._context = tls.context()
        self._proxy = proxy
        self._idle: list[httpx.AsyncHTTPTransport] = []

    async def round_trip(self, request: Request, deadline: float) -> Reply:
        method, url, headers, body = request
        lane = self._idle.pop() if self._idle else self._new_lane()
        try:
            async with asyncio.timeout(deadline):
                response = await lane.handle_async_request(
                    httpx.Request(method, url, headers=headers, content=body)
                )
            assert isinstance(response.stream, httpx.AsyncByteStream)
            async with aclosing(response.stream) as stream:
                body = await bounded_body(aiter(stream), httpx.TransportError)
        except TimeoutError:
            raise
        except (httpx.TransportError, OSError) as error:
            kind = UnreachableError if isinstance(error, httpx.ConnectError) else BrokenError
            raise kind(_reason(error)) from None
        finally:
            self._idle.append(lane)
        return Reply(response.status_code, body, *map(response.headers.get, ("retry-after", "location")))

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()

    def _new_lane(self) -> httpx.AsyncHTTPTransport:
        return httpx.AsyncHTTPTransport(verify=self._context, proxy=self._proxy, trust_env=False)


def _reason(error: BaseException) -> str:
    """The deepest cause that says anything: the layers above it only say that something failed."""
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return _reason(cause) if cause and str(cause) else str(error) or "the connection was closed"
