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
    """This destination's ceiling, which overrides the sink's."""
    family: str | None = None
    """The URL without the parts that are unique to this message, if it has such parts."""
    family_is_all: bool = False
    """True if all messages have the same `family`."""


class Sink(ABC):
    accepts: ClassVar[tuple[type, ...]] = (Message,)
    """The item types that this sink takes."""

    window: int = 1
    """How many items may be unresolved at once: requests in flight, or the size of a batch."""

    is_concurrent = False
    """True if `window` counts parallel requests, not a batch, so that `in_flight = "auto"` may use fewer."""

    placeholders: frozenset[str] = frozenset()
    """The placeholders that this sink's templates use. If there are any, each message has its `picked_at`."""

    url_varies = False
    """Whether the sink can be unavailable for one message's URL and still take other messages."""

    platform: Door | None = None
    """The platform's door, if this sink posts to one. The journal goes there."""

    flow: str | None = None
    """The flow to name in events, if that is the same for every message."""

    def describe(self, message: Message, correlation: str) -> str:
        """Where the message would go, for `--dry-run`. Raises `TemplateError` if it could not be sent."""
        return type(self).__name__

    def destination(self, message: Message, correlation: str) -> Destination:
        """Called only if the sink has `placeholders`."""
        return Destination()

    @property
    def ceiling(self) -> int:
        """The size of the largest item that the sink takes now, in bytes."""
        return MEMORY_GUARD

    async def is_new(self) -> bool:
        """Whether the sink is known to be empty. Called before `open`."""
        return False

    async def open(self) -> None:  # noqa: B027
        """Runs before anything is taken from the source. Raises `CredentialError` to stop the start.

        Not called for a replay while no daemon runs.
        """

    @abstractmethod
    async def deliver(self, item: Item, correlation: str) -> Answer:
        """Resolves as accepted only once the item is durable. A `STOP` carries its remedy as the detail."""

    def flush(self) -> None:  # noqa: B027
        """Nothing more is coming for now: write the pending items without waiting to fill the window."""

    async def aclose(self) -> None:  # noqa: B027
        """Runs last."""

    @abstractmethod
    async def check_connection(self) -> list[Stage]:
        """Probes stage by stage, and delivers nothing."""
