"""What a source can tell of a run without making it."""

from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple, Protocol, runtime_checkable

from gateway_client import Message


class Planned(NamedTuple):
    """One message that would be taken. Its body is left out."""

    name: str
    message: Message
    size: int
    afterwards: str
    """What would become of it at the source."""
    objection: str | None = None


class Unknown(NamedTuple):
    """A part of the source whose messages cannot be seen without taking them."""

    name: str
    values: Mapping[str, str]
    """The placeholders that are the same for all of them."""
    why: str


@runtime_checkable
class Plans(Protocol):
    """A source that supports `--dry-run`."""

    def plan(self, connector: str) -> AsyncIterator[Planned | Unknown]:
        """In the order of delivery. It changes nothing, and leaves the rest in `context.status`."""
