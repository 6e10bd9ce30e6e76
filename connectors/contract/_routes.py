"""A request that reaches a source through the daemon's listener."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, slots=True)
class Call:
    """A POST."""

    below: str
    """The rest of the path, after the route's own part."""
    headers: Mapping[str, str]
    """Names are found in any case."""
    body: AsyncIterator[bytes]


Route: TypeAlias = Callable[[Call], Awaitable[tuple[int, str]]]
"""Gives the status and the text to answer with."""
