"""What a source reports for `--dry-run`."""

from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple, Protocol, runtime_checkable

from gateway_client import Message


class Planned(NamedTuple):
    """One message that would be taken. Its body is left out."""

    name: str
    message: Message
    size: int
    afterwards: str
    """What would become of the message at its source, such as "deleted"."""
    objection: str | None = None


class Unknown(NamedTuple):
    """A part of the source whose messages cannot be seen without taking them."""

    name: str
    values: Mapping[str, str]
    """The placeholder values that all those messages share."""
    why: str


@runtime_checkable
class Plans(Protocol):
    """A source that supports `--dry-run`."""

    def plan(self, connector: str) -> AsyncIterator[Planned | Unknown]:
        """Yields in delivery order, and changes nothing. What would not be sent goes in `context.status`."""
