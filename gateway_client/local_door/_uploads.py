"""Reading bodies, each within a size and a deadline, and all within one budget of memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.requests import ClientDisconnect, Request

from gateway_client.flow import MEMORY_GUARD
from gateway_client.local_door._rejection import RejectionError

BUDGET = 2 * MEMORY_GUARD

_CLOSE = {"Connection": "close"}


def announced_size(request: Request) -> int | None:
    length = request.headers.get("content-length")
    # The parser has checked that it is digits and fits 64 bits, but lets any number of zeros lead.
    return None if length is None else int(length.lstrip("0") or 0)


def require_size(size: int | None, ceiling: int, remedy: str) -> int:
    if size is None:
        raise RejectionError(411, "The request has no Content-Length. Send one; do not chunk.", _CLOSE)
    if size > ceiling:
        raise RejectionError(413, f"The body has {size} bytes, over the ceiling of {ceiling}. {remedy}")
    return size


class Uploads:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._reserved = 0

    @asynccontextmanager
    async def body(self, request: Request, size: int) -> AsyncIterator[bytearray]:
        """The whole body, which counts against the budget until the block ends."""
        if self._reserved + size > BUDGET:
            raise RejectionError(
                503,
                f"The door holds at most {BUDGET} bytes of uploads at once. Try again.",
                {"Retry-After": "1"},
            )
        self._reserved += size
        try:
            yield await self._read(request)
        finally:
            self._reserved -= size

    async def _read(self, request: Request) -> bytearray:
        body = bytearray()
        try:
            async with asyncio.timeout(self._timeout):
                async for chunk in request.stream():
                    body += chunk
        except TimeoutError:
            raise RejectionError(
                408,
                f"The body did not arrive within {self._timeout:g} s. "
                "Send it again, or raise request_timeout in the door's config.",
                _CLOSE,
            ) from None
        except ClientDisconnect:
            raise RejectionError(408, "The connection ended before the body did.") from None
        return body
