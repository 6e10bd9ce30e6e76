"""What a source hands to the pump."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from types import MappingProxyType
from typing import BinaryIO, TypeAlias

from connectors.contract._table import Table
from gateway_client import Answer, Message


@dataclass(frozen=True, slots=True)
class Bulk:
    """A message whose body stays on disk, to be unpacked or split. No sink ever gets one."""

    head: Message
    """The message without its body."""
    size: int
    read: Callable[[int, int], bytes]
    """Takes an offset and a length, and runs in a thread. Raises `OSError` once the bytes have changed."""

    @property
    def identity(self) -> str:
        return self.head.identity


Item: TypeAlias = Message | Table
"""What `normalize` returns and a sink takes."""


class Oversize(Enum):
    """A source's answer when one of its items is too large."""

    HOLD = auto()
    """Hold the item: it keeps its place in the order, and blocks what is behind it."""
    HOLD_OR_PARK = auto()
    """Hold the item, or park it if the connector parks refused items."""
    PASS_OVER = auto()
    """Pass the item over: the source keeps it unsettled, and offers it again when it might fit."""


class RawItem(ABC):
    """A lease on one thing at a source. The pump settles it, or the source withdraws it."""

    key: str | None = None
    """Items with the same key are delivered one after another."""
    is_key_nominal = False
    """True if `key` is no real ordering key, and only keeps the item out of the lanes that queues share."""
    line: str | None = None
    """The item's queue, if the source reads several. Each queue is ordered and held independently."""
    labels: Mapping[str, str] = MappingProxyType({})
    """Extra fields for this item's events."""
    returned: bool | None = None
    """Whether this is a redelivery. None if the source cannot tell."""
    has_templates = False
    """Whether the pump should call `on_pickup`."""
    perishable = False
    """The source may drop the item after withdrawing it, so the pump saves a safety copy when in trouble."""
    endangered = False
    """The source counts this item's redeliveries, and may drop it at a limit.

    So the pump saves a safety copy on receipt, and sends the copy if the item is not redelivered.
    """
    oversize = Oversize.HOLD_OR_PARK
    """What `too_large` would answer."""
    serial: str | None = None
    """The source's own id for this item, if that id survives redelivery and is unique."""
    deliveries: int | None = None
    """How many times the source has delivered the item before, if it counts."""

    def __init__(self, identity: str, size: int) -> None:
        self.identity = identity
        self.size = size
        self.withdrawn: str | None = None
        self.on_withdrawal: Callable[[], None] | None = None

    @property
    def fingerprint(self) -> str:
        """The value by which the pump recognises this item when it is offered again."""
        return self.identity

    @property
    def former_fingerprint(self) -> str | None:
        """The fingerprint that an earlier version of Doorstep may have recorded for this item."""
        return None

    def is_same_as_accepted(self, deliveries: int | None) -> bool:
        """Whether this is surely the item that the sink accepted after its withdrawal, and not a twin.

        The two have the same fingerprint, and the accepted one had the count `deliveries`. If True, the item
        is settled without being sent again.
        """
        return False

    def is_same_as_removed(self, deliveries: int | None) -> bool:
        """As `is_same_as_accepted`, for a parked item that an operator has dropped or replayed."""
        return True

    def confirm_settling(self, callback: Callable[[bool], None]) -> None:
        """Called after `settle`. Calls back once, with False if the source may have missed the settling."""
        callback(True)

    @abstractmethod
    async def settle_at_source(self) -> None:
        """Ack, move or advance. If it raises, it is called again later."""

    def on_pickup(self, message: Message, correlation: str, connector: str) -> str | None:
        """Fills the source's own templates. Returns a reason to refuse the message, or None."""
        return None

    def put_off(self, reason: str) -> Callable[[], None] | None:
        """Asks the source to withdraw the item for now, since too many wait for an unavailable URL.

        Returns a function that has the item offered again, or None if the source declines.
        """
        return None

    def too_large(self) -> Oversize:
        return self.oversize

    def takes_back(self, answer: Answer) -> bool:
        """After a refusal: True if the source withdraws the item to offer it again, so it is not held."""
        return False

    def set_aside(self) -> bool:
        """Asks the source to pass over an item that an operator tried to park, in vain. True if it agrees."""
        return False

    def leave(self, reason: str) -> bool:
        """Asks the source to pass over an item that cannot be delivered as it is. True if it agrees."""
        return False

    def salvage(self) -> BinaryIO | None:
        """The item's raw bytes, to park when `normalize` fails."""
        return None

    async def settle(self) -> None:
        if not self.withdrawn:
            await self.settle_at_source()

    def withdraw(self, reason: str) -> None:
        """The source takes the item back: its retries stop, and settling it does nothing."""
        if not self.withdrawn:
            self.withdrawn = reason
            if self.on_withdrawal:
                self.on_withdrawal()


@dataclass(frozen=True, slots=True)
class Lease:
    raw: RawItem
    item: Item | Bulk


@dataclass(frozen=True, slots=True)
class Failed:
    """A raw item that could not be normalized. The manifest's `error_class` says what follows."""

    raw: RawItem
    error: Exception


@dataclass(frozen=True, slots=True)
class CaughtUp:
    """Nothing more is coming for now, so a sink should not wait to fill a batch."""

    complete: bool = True
    """True if the source has offered all that it has; False if more may be waiting."""
    line: str | None = None
    """Set if only this one of the source's queues has caught up."""


StreamEvent: TypeAlias = Lease | Failed | CaughtUp
