"""Where items go."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from connectors.contract._items import Item
from connectors.contract._stages import Stage
from gateway_client import MEMORY_GUARD, Answer, Ceiling, Door, Message


class Destination(NamedTuple):
    """Where one message goes, for a sink at which that differs between messages."""

    url: str | None = None
    """Only compared, never shown: it may hold a secret."""
    flow: str | None = None
    ceiling: Ceiling | None = None
    """Its own, in place of the sink's."""
    family: str | None = None
    """The URL without the parts that name this very message, if it has any."""
    family_is_all: bool = False
    """Every message has that family."""


class Sink(ABC):
    accepts: ClassVar[tuple[type, ...]] = (Message,)
    """The kinds of item that it takes."""

    window: int = 1
    """How many items it may hold unresolved: requests in flight, or the size of a batch."""

    is_concurrent = False
    """Its window is of requests side by side, not a batch, so `in_flight = "auto"` may use a part of it."""

    placeholders: frozenset[str] = frozenset()
    """Those that its templates use. If there are any, each message comes with its `picked_at`."""

    url_varies = False
    """Whether it can be unavailable for one message, and take another."""

    platform: Door | None = None
    """The platform's door, if this sink posts to one. The journal goes there."""

    flow: str | None = None
    """The flow that its events name, if that is the same for every message."""

    def describe(self, message: Message, correlation: str) -> str:
        """Where the message would go, for `--dry-run`. Raises `TemplateError` if it could not be sent."""
        return type(self).__name__

    def destination(self, message: Message, correlation: str) -> Destination:
        """Asked only if it has `placeholders`."""
        return Destination()

    @property
    def ceiling(self) -> int:
        """The largest item that it takes now, in bytes."""
        return MEMORY_GUARD

    async def is_new(self) -> bool:
        """Whether it is known to have nothing yet. Asked before `open`."""
        return False

    async def open(self) -> None:  # noqa: B027
        """Runs before anything is taken from the source. Raises `CredentialError` to stop the start.

        A replay while no daemon runs delivers without it.
        """

    @abstractmethod
    async def deliver(self, item: Item, correlation: str) -> Answer:
        """Resolves as accepted only once the item is durable. A `STOP` carries its remedy as the detail."""

    def flush(self) -> None:  # noqa: B027
        """Nothing more is coming for now: resolve what is held, without waiting to fill the window."""

    async def aclose(self) -> None:  # noqa: B027
        """Runs last."""

    @abstractmethod
    async def check_connection(self) -> list[Stage]:
        """Probes stage by stage, and delivers nothing."""
