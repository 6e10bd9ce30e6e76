"""What the two transports share. Both follow no redirect, ignore proxy variables and unpack nothing.

A request is a plain tuple, since httpx's own models would add half as much again to the cost of sending one.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import NamedTuple, Protocol

REPLY_LIMIT = 32 * 1024
REPLY_DEADLINE = 2.0
"""Once the status is known, the rest of the reply is only worth this long."""


class Request(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes = b""


class Reply(NamedTuple):
    status: int
    body: bytes
    retry_after: str | None
    location: str | None


class BrokenError(Exception):
    """The connection failed before there was a status."""


class UnreachableError(BrokenError):
    """No connection was made, so nothing was sent."""


class Transport(Protocol):
    async def round_trip(self, request: Request, deadline: float) -> Reply:
        """Raises `TimeoutError` if there is no status within `deadline` seconds."""

    async def aclose(self) -> None: ...


async def bounded_body(chunks: AsyncIterator[bytes], failure: type[Exception]) -> bytes:
    """The status stands, whatever becomes of the rest."""
    body = b""
    with suppress(failure, OSError):
        async with asyncio.timeout(REPLY_DEADLINE):
            async for chunk in chunks:
                body += chunk
                if len(body) >= REPLY_LIMIT:
                    break
    return body[:REPLY_LIMIT]
