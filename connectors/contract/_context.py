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
    """An item is held, or one that was has yet to come back: take as few more as possible."""
    UNAVAILABLE = auto()
    """Nothing can be delivered, and the pump needs no new item to learn when that ends."""


class SinkView(Protocol):
    """The sink as it is at this moment."""

    @property
    def ceiling(self) -> int: ...

    @property
    def window(self) -> int: ...

    @property
    def state(self) -> SinkState: ...

    def state_of(self, line: str | None) -> SinkState:
        """As far as the items of that line go."""

    @property
    def url_varies(self) -> bool:
        """If so, up to `LOOKAHEAD` items beyond the window may wait for a URL while others pass them."""

    @property
    def placeholders(self) -> frozenset[str]:
        """Those that the sink's templates use, such as `header.customer`."""

    @property
    def runs_ahead(self) -> bool:
        """Its window is wider than a sink's own, so even a sink that keeps the order has many items open."""

    def takes_apart(self, name: str | None, content_type: str | None) -> bool:
        """If so, the ceiling applies to the parts of such a message, and a large one may come as a `Bulk`."""


class SafetyCopies(Protocol):
    """For a source that may drop what goes back to it, and must know what that would cost."""

    def largest_missing(self, line: str | None) -> int | None:
        """The size of the largest perishable item of that line that the pump has or had, with no copy."""

    def lack_of_room(self, size: int) -> str | None:
        """Why a copy of this size could not be written now, with the remedy."""

    def keep(self, raw: RawItem) -> None:
        """Copies an item that goes back to its source without having been yielded."""


class Log(Protocol):
    def info(self, event: str, **fields: Any) -> None: ...

    def warning(self, event: str, **fields: Any) -> None: ...


@dataclass(slots=True)
class SourceStatus:
    """A source's report on itself. It keeps the fields current; the runtime shows them."""

    backlog: int | None = None
    """Items that the pump has yet to take, if the source can tell."""
    oldest: float | None = None
    """When the oldest unsettled item came to be, in seconds since the epoch."""
    passed_over: Mapping[str, str] = field(default_factory=dict)
    """What should be delivered but is not being, each with the reason."""
    ignored: Mapping[str, str] = field(default_factory=dict)
    """What is not meant to be delivered, each with the reason."""
    trouble: str | None = None
    """Why the source cannot be read, with the remedy."""
    standby: str | None = None
    """How it knows that another consumer is being served in its place."""
    can_stand_by: bool = False
    """Whether `standby` is a state that its metrics should have."""
    blind_spot: str = ""
    """What the source cannot tell, so that `idle` is not taken to mean that nothing waits."""
    progress: int = 0
    """Rises while the source looks for items, so that `--once` waits for a long search."""
    webhooks: Counter[str] = field(default_factory=Counter)
    """How many calls had each outcome."""


class Context(Protocol):
    @property
    def once(self) -> bool:
        """Only what is at the source now is wanted."""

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
        """The source's own tables. Its class names the same `schema`."""

    def database(self, migrations: Sequence[str]) -> sqlite3.Connection:
        """The same in SQLite, and so refused under `[cluster]`. `migrations[n]` leads from version n on."""

    def cache(self, migrations: Sequence[str]) -> sqlite3.Connection:
        """That same file, for what concerns only this process. Each replica has its own, and may lose it."""

    def safeguard(self) -> bool:
        """Writes a safety copy of every perishable item not yet accepted. False if that failed."""

    def stop(self, error: Exception) -> None:
        """Ends the daemon now, as if `fetch` had raised this. The pump may not be asking for an item."""

    async def rest(self, seconds: float) -> bool:
        """Waits that long. Returns True, early, if an operator asks for another try now."""
