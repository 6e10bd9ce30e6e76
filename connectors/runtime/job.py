"""One message in the pump's care."""

import asyncio
import time
from dataclasses import dataclass
from enum import Enum, auto

from connectors.contract import Bulk, Destination, Item, Message, RawItem
from connectors.runtime.store import Record


class Origin(Enum):
    SOURCE = auto()
    SCOUT = auto()
    """A safety copy, sent to learn whether the sink is back."""
    ORPHAN = auto()
    """A safety copy of a message that its source did not return."""
    REPLAY = auto()


class Phase(Enum):
    """What a job is doing. Only the pump changes it."""

    IN_LINE = auto()
    """Waiting for a lane, or for its ordering key."""
    DUE = auto()
    """Waiting for the window, the outage's backoff or the pacer to allow an attempt."""
    SENDING = auto()
    DIVIDED = auto()
    """Its deliveries are with the sinks' own pumps."""
    RELOADING = auto()
    """Asking the source again for an item that it failed to load."""
    SETTLING = auto()
    BACKING_OFF = auto()
    """Waiting for its own retry timer."""
    AWAITING_URL = auto()
    """Its URL is unavailable, though other URLs may work. `Routes` decides when to retry."""
    SUSPENDED = auto()
    """Idle until an operator's command or a stop decides what comes next."""
    ENDED = auto()


_WORKING = (Phase.SENDING, Phase.RELOADING, Phase.SETTLING)


@dataclass(slots=True, eq=False)
class Job:
    record: Record
    origin: Origin = Origin.SOURCE
    phase: Phase = Phase.IN_LINE
    raw: RawItem | None = None
    item: Item | Bulk | None = None
    """None if the source failed to load it, or if the body to send is in the store."""
    error: Exception | None = None
    objection: str | None = None
    """Why the message cannot be split, or settled as configured. It is refused without being sent."""
    destination: Destination | None = None
    url_works: bool = False
    """Its URL has accepted another message while this one waited."""
    key: object = None
    """Jobs with the same key go one after another."""
    weight: int = 0
    """The bytes that this job counts against the memory bound."""
    safe: bool = False
    """Accepted or parked: only settling remains."""
    leased: bool = False
    """The source's item is still ours, and counts against the window."""
    settle_failures: int = 0
    settle_error: str = ""
    too_large_for: int | None = None
    """The ceiling that was in force when the message was found too large."""
    task: asyncio.Task[None] | None = None
    """Set while the job is sending, reloading or settling."""
    timer: asyncio.TimerHandle | None = None
    """Set while the job is backing off."""

    @property
    def working(self) -> bool:
        return self.phase in _WORKING

    @property
    def ended(self) -> bool:
        return self.phase is Phase.ENDED

    @property
    def size(self) -> int:
        return self.item.size if self.item else self.record.size

    @property
    def withdrawn(self) -> bool:
        return self.raw is not None and self.raw.withdrawn is not None

    @property
    def perishable(self) -> bool:
        return self.raw is not None and self.raw.perishable

    @property
    def names(self) -> tuple[str | None, ...]:
        """The names that `[[expect]]` can match: a file's path below its folder, the queue, the identity."""
        item, record = self.item.head if isinstance(self.item, Bulk) else self.item, self.record
        message = item if isinstance(item, Message) else record.message(b"")
        queue = (record.labels or {}).get("queue", record.line)
        return message.values.get("path", message.filename), queue, record.identity

    def stamp_record(self) -> None:
        """Fills in what a record needs only once it is stored."""
        record = self.record
        record.since = record.since or time.time()
        if self.raw and not record.fingerprint:
            record.fingerprint = self.raw.fingerprint
