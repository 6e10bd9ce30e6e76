"""One message, or one part of it, on its way to one sink."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from connectors.contract import Answer, Message, Outcome, Oversize
from connectors.runtime.relayed import Relayed
from connectors.runtime.store import Record


@dataclass(slots=True, eq=False)
class Piece:
    """A whole message or one part of it, shared by its deliveries to each sink."""

    message: Message
    correlation: str
    start: int = 0
    end: int = 1
    """The piece holds its parent's records from `start` up to `end`."""
    open: int = 0
    """How many of its deliveries have yet to end."""


class DeliveryOwner(Protocol):
    """What a delivery reports to: the `Division` of its lease."""

    def on_answer(self, delivery: "Delivery", answer: Answer, record: Record) -> None: ...

    def on_end(self, delivery: "Delivery", *, is_safe: bool) -> None: ...

    def save_progress(self) -> bool: ...


class Delivery(Relayed):
    def __init__(self, lease: DeliveryOwner, piece: Piece, sink: str, picked_at: float | None) -> None:
        message = piece.message
        super().__init__(message.identity, message.size, piece.correlation, picked_at)
        self.piece = piece
        self.sink = sink
        self.is_parked = False
        self._is_accepted = False
        self._lease = lease

    def finish(self) -> None:
        """Ends the delivery as safe: accepted, parked or buffered."""
        self._lease.on_end(self, is_safe=True)

    async def settle_at_source(self) -> None:
        self.is_parked = not self._is_accepted
        self.finish()

    def confirm_settling(self, callback: Callable[[bool], None]) -> None:
        callback(self._lease.save_progress())

    def on_answer(self, answer: Answer, record: Record) -> None:
        self._is_accepted = answer.outcome is Outcome.ACCEPTED
        self._lease.on_answer(self, answer, record)

    def too_large(self) -> Oversize:
        if self.oversize is Oversize.PASS_OVER:
            self._lease.on_end(self, is_safe=False)
        return self.oversize
