"""What a source is given to work with."""

import sqlite3
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any, Protocol

from connectors.contract._items import RawItem
from connectors.contract._routes import Route
from connectors.contract._share import Share
from connectors.contract._storage import Schema, Tables
from gateway_client import Backoff


class SinkState(Enum):
    FLOWING = auto()
    REFUSING = auto()
    """An item is held, or a held item has yet to be redelivered: take as few new items as possible."""
    UNAVAILABLE = auto()
    """Nothing can be delivered, and the pump needs no new item to detect the end of the outage."""


class SinkView(Protocol):
    """The sink as it is at this moment."""

    @property
    def ceiling(self) -> int: ...

    @property
    def window(self) -> int: ...

    @property
    def state(self) -> SinkState: ...

    def state_of(self, line: str | None) -> SinkState:
        """The state for the items of one queue (see `RawItem.line`)."""

    @property
    def url_varies(self) -> bool:
        """Whether URLs differ by message. If so, up to `LOOKAHEAD` extra items may wait for a failing URL."""

    @property
    def placeholders(self) -> frozenset[str]:
        """The placeholders that the sink's templates use, such as `header.customer`."""

    @property
    def runs_ahead(self) -> bool:
        """Whether `window` exceeds each sink's own, so that many items are unsettled even in order."""

    def takes_apart(self, name: str | None, content_type: str | None) -> bool:
        """Whether such a message is unpacked or split. If so, the ceiling applies to its parts, and a large
        message may come as a `Bulk`.
        """


class SafetyCopies(Protocol):
    """The pump's safety copies, for a source whose broker may drop a message that is given back."""

    def largest_missing(self, line: str | None) -> int | None:
        """The size of that queue's largest perishable item that reached the pump and has no safety copy."""

    def lack_of_room(self, size: int) -> str | None:
        """Why a copy of this size could not be written now, with the remedy."""

    def keep(self, raw: RawItem) -> None:
        """Copies an item that goes back to its source without having been yielded."""


class Log(Protocol):
    def info(self, event: str, **fields: Any) -> None: ...

    def warning(self, event: str, **fields: Any) -> None: ...


@dataclass(slots=True)
class SourceStatus:
    """A source's report on itself. The source keeps the fields current, and the runtime shows them."""

    backlog: int | None = None
    """Items that the pump has yet to take, if the source can tell."""
    oldest: float | None = None
    """When the oldest unsettled item was created, in seconds since the epoch."""
    passed_over: Mapping[str, str] = field(default_factory=dict)
    """Items that are meant to be sent but cannot be: the reason, by name."""
    ignored: Mapping[str, str] = field(default_factory=dict)
    """Items that are not meant to be sent: the reason, by name."""
    trouble: str | None = None
    """Why the source cannot be read, with the remedy."""
    standby: str | None = None
    """Set while the broker serves another consumer instead of this one: the evidence for that."""
    can_stand_by: bool = False
    """Whether this source can be a standby, so that its metrics include that state."""
    blind_spot: str = ""
    """What the source cannot tell, so that `idle` is not taken to mean that nothing waits."""
    folder: str = ""
    """For replicas to compare: "empty" or "has files", once their shared folder has stayed so for a while."""
    progress: int = 0
    """Rises while the source looks for items, so that `--once` waits for a long search."""
    webhooks: Counter[str] = field(default_factory=Counter)
    """How many webhook calls had each outcome."""


class Context(Protocol):
    @property
    def once(self) -> bool:
        """True under `--once`: only the items that are at the source now are wanted."""

    @property
    def sink(self) -> SinkView: ...

    @property
    def status(self) -> SourceStatus: ...

    @property
    def log(self) -> Log: ...

    @property
    def backoff(self) -> Backoff: ...

    @property
    def scratch(self) -> Path:
        """A folder on disk for temporary files."""

    @property
    def routes(self) -> dict[str, Route]:
        """What the source serves on the listener, by the first part of the path."""

    @property
    def copies(self) -> SafetyCopies: ...

    @property
    def share(self) -> Share: ...

    def tables(self, schema: Schema) -> Tables:
        """The source's own tables. Pass the same `schema` that the source's class declares."""

    def database(self, migrations: Sequence[str]) -> sqlite3.Connection:
        """The source's own tables in SQLite only, and so refused under `[cluster]`.

        `migrations[n]` upgrades version n to n + 1.
        """

    def cache(self, migrations: Sequence[str]) -> sqlite3.Connection:
        """As `database`, but for state local to this process. Each replica has its own, and may lose it."""

    def safeguard(self) -> bool:
        """Writes a safety copy of every perishable item not yet accepted. False if that failed."""

    def stop(self, error: Exception) -> None:
        """Ends the daemon as if `fetch` had raised `error`, even while the pump is not reading from it."""

    async def rest(self, seconds: float) -> bool:
        """Sleeps. Returns True, early, if an operator asks for a retry."""
