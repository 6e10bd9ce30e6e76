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
    """A message that stays on disk, for a connector that takes it apart. No sink ever gets one."""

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
    """Keep it, and its place in the order."""
    HOLD_OR_PARK = auto()
    """The same, unless the connector parks refused items."""
    PASS_OVER = auto()
    """The source keeps it unsettled, and will offer it again when it might fit."""


class RawItem(ABC):
    """A lease on one thing at a source. The pump settles it, or the source withdraws it."""

    key: str | None = None
    """Items with the same key are delivered one after another."""
    is_key_nominal = False
    """Its key only spares it a lane, which the source's lines would share. It stands for no order."""
    line: str | None = None
    """Which of the source's several queues it is from. What one of them offers says nothing of the others."""
    labels: Mapping[str, str] = MappingProxyType({})
    """Further fields for its events."""
    returned: bool | None = None
    """Whether the source has handed it out before, if the source knows."""
    has_templates = False
    """Whether it wants `on_pickup` called."""
    perishable = False
    """The source may destroy it after taking it back, so the pump keeps a safety copy when in trouble."""
    endangered = False
    """The source counts its returns, and may drop it by itself.

    So its copy is written before anything else is done, and is sent if the source does not return it.
    """
    oversize = Oversize.HOLD_OR_PARK
    """What `too_large` would answer."""
    serial: str | None = None
    """The source's own name for this very item, if that lasts and no look-alike can share it."""
    deliveries: int | None = None
    """How often the source has handed it out before, if the source counts."""

    def __init__(self, identity: str, size: int) -> None:
        self.identity = identity
        self.size = size
        self.withdrawn: str | None = None
        self.on_withdrawal: Callable[[], None] | None = None

    @property
    def fingerprint(self) -> str:
        """How the pump knows this item again, when it is offered a second time."""
        return self.identity

    @property
    def former_fingerprint(self) -> str | None:
        """The one under which an earlier release may have recorded it."""
        return None

    def is_same_as_accepted(self, deliveries: int | None) -> bool:
        """An item with this fingerprint was accepted after its lease had ended, at that many `deliveries`.

        True if this is surely that item and no look-alike: it is then settled without being sent again.
        """
        return False

    def is_same_as_removed(self, deliveries: int | None) -> bool:
        """The same question, for an item that an operator has dropped or replayed from the parked list."""
        return True

    def confirm_settling(self, callback: Callable[[bool], None]) -> None:
        """After `settle`. Calls back once: with False if that may have been lost, so the item may return."""
        callback(True)

    @abstractmethod
    async def settle_at_source(self) -> None:
        """Ack, move or advance. If it raises, it is called again later."""

    def on_pickup(self, message: Message, correlation: str, connector: str) -> str | None:
        """Fills the source's own templates. Returns why the message must be refused, if it must."""
        return None

    def put_off(self, reason: str) -> Callable[[], None] | None:
        """Too many wait for a URL. If the source takes this one back for now, it returns how to recall it."""
        return None

    def too_large(self) -> Oversize:
        return self.oversize

    def takes_back(self, answer: Answer) -> bool:
        """The sink refused it. True if the source will offer it again by itself, so that it is not held."""
        return False

    def set_aside(self) -> bool:
        """An operator wants it out of the way, and it cannot be parked. True if the source agrees."""
        return False

    def leave(self, reason: str) -> bool:
        """It will not be delivered as it is. True if the source keeps it, and reports it as passed over."""
        return False

    def salvage(self) -> BinaryIO | None:
        """The bytes as they came, to park when `normalize` fails."""
        return None

    async def settle(self) -> None:
        if not self.withdrawn:
            await self.settle_at_source()

    def withdraw(self, reason: str) -> None:
        """End the lease: its retries stop, and settling it does nothing."""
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
    """This one could not be made into an item. The manifest's `error_class` says what follows."""

    raw: RawItem
    error: Exception


@dataclass(frozen=True, slots=True)
class CaughtUp:
    """Nothing more is coming for now, so a sink should not wait to fill a batch."""

    complete: bool = True
    """The source has offered all that it has. False while it may be holding something back."""
    line: str | None = None
    """Set if this is true of only one of its lines."""


StreamEvent: TypeAlias = Lease | Failed | CaughtUp
