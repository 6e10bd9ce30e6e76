"""A connector: one class, with a manifest and four methods."""

import builtins
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection
from dataclasses import KW_ONLY, dataclass, replace
from datetime import datetime
from typing import Any, ClassVar, Generic, TypeVar

from connectors.contract._context import Context
from connectors.contract._entity import Entity, Visibility
from connectors.contract._errors import ErrorClass, UnsupportedError, classify
from connectors.contract._items import Bulk, CaughtUp, Failed, Item, Lease, RawItem, StreamEvent
from connectors.contract._secret_files import WithSecretFiles
from connectors.contract._share import Sharing
from connectors.contract._stages import Stage
from connectors.contract._storage import Schema
from connectors.contract._table import Table
from gateway_client import Message
from gateway_client.config import SettingError

LOOKAHEAD = 256
"""How many messages may wait, for their ordering key or for their URL, before all others wait too."""


class SourceSettings(WithSecretFiles):
    """The `[source]` table. Each source adds its own fields."""

    type: str
    """Which source this is."""

    @property
    def needs_listener(self) -> bool:
        return False

    @property
    def table_names(self) -> Collection[str]:
        """Names of the tables that this source exports."""
        return ()

    @property
    def placeholders(self) -> Collection[str] | None:
        """The placeholders that this source adds to the common ones, or None if it cannot tell.

        `header` stands for every `{header.NAME}`.
        """
        return None

    def values_in(self, filename: str) -> dict[str, str]:
        """The placeholder values that this source extracts from a file's name."""
        return {}

    def templates(self) -> dict[str, str]:
        """This source's settings that contain placeholders, by key."""
        return {}


@dataclass(frozen=True, slots=True)
class Manifest:
    type: str
    title: str
    config: builtins.type[SourceSettings]
    error_class: Callable[[Exception], ErrorClass] = classify
    _: KW_ONLY
    yields: builtins.type[Message | Entity | Table] = Message
    """What `normalize` returns. This decides an extract's tables; a door cannot take a `Table`."""
    kinds: tuple[str, ...] = ()
    """The source's entity kinds, so that an extract has a table for each from the start."""
    prefixed: bool = True
    """Whether those tables are prefixed with the connector's name by default."""


@dataclass(frozen=True, slots=True)
class CatalogEntry:
    """Something that an operator can choose to read: a directory, a queue, a project."""

    kind: str
    name: str
    id: str = ""
    """An id that survives a rename, if the source has one."""
    title: str = ""
    visibility: Visibility = "unknown"
    restricted: bool = False
    """Everything in this entry counts as restricted."""
    obstacle: str = ""
    """Why it cannot be read, with the remedy."""


SettingsT = TypeVar("SettingsT", bound=SourceSettings)
RawT = TypeVar("RawT", bound=RawItem)


class BaseConnector(ABC, Generic[SettingsT, RawT]):
    """The base of every source. Its constructor must do no I/O: that starts with `open` or `fetch`."""

    manifest: ClassVar[Manifest]

    program: ClassVar[str | None] = None
    """The NAME of the `doorstep-NAME` command that runs this source, if it is not the source's type."""

    schema: ClassVar[Schema | None] = None
    """The schema that this source passes to `Context.tables`."""

    lookahead = 0
    """How many items the pump takes beyond the sink's window, so that other keys can pass a held one."""

    tracks_its_items: ClassVar[bool] = False
    """True if the source tracks its unsettled items and yields `CaughtUp`. Otherwise the runtime infers both.
    """

    has_said_caught_up = False
    """Set by the runtime once the source has yielded `CaughtUp`."""

    def __init__(self, settings: SettingsT, context: Context) -> None:
        self.settings = settings
        self.context = context

    @abstractmethod
    def fetch(self, since: datetime | None, *args: Any, **kwargs: Any) -> AsyncIterator[RawT | CaughtUp]:
        """The source's items, in order. The pump asks for the next only when it has room.

        `fetch` may poll for ever, and should yield `CaughtUp()` after each poll. If it raises, or yields an
        item twice, it is called again once all its items are settled. While one is held, repeats are left
        out instead, and an error does not wait for that one. If `fetch` returns, the daemon ends.

        Only a source that overrides `stream` gets more arguments than `since`.
        """

    @abstractmethod
    def normalize(self, raw: RawT) -> Item | Entity | Bulk:
        """Turns a raw item into what the sink takes. Must be pure: no I/O, and the same result each time."""

    @abstractmethod
    async def list_catalog(self) -> list[CatalogEntry]: ...

    @abstractmethod
    async def check_connection(self) -> list[Stage]:
        """Probes stage by stage, and consumes nothing. `open` has not run. An error is a failed stage."""

    @staticmethod
    def clash(ours: Any, theirs: Any, whose: str) -> SettingError | None:
        """An error if either of two connectors could remove items that the other has yet to read."""
        return None

    @staticmethod
    def sharing(settings: Any) -> Sharing:
        """How replicas with these settings may divide the work."""
        return Sharing.ONE_AT_A_TIME

    async def open(self) -> None:
        """Runs once before `fetch`. An error stops the start: with exit code 78 for a `SettingError`."""

    async def start_over(self) -> None:
        """Called after `open` if the sink is new, and so has nothing of what was sent before."""

    async def survey(self) -> None:
        """Fills in `context.status` while no daemon runs, if that can be done without consuming."""

    async def aclose(self) -> None:
        """Runs last, after the pump has finished settling."""

    async def stream(self) -> AsyncIterator[StreamEvent]:
        """The one stream that the pump reads."""
        items = self.fetch(None)
        try:
            async for raw in items:
                event = raw if isinstance(raw, CaughtUp) else self.lease(raw)
                yield event
                del raw, event  # Free the body before the next item is read.
        finally:
            if isinstance(items, AsyncGenerator):  # Finish its clean-up before the next `fetch`.
                await items.aclose()

    def lease(self, raw: RawT) -> Lease | Failed:
        try:
            return Lease(raw, self._item(raw))
        except Exception as error:
            return Failed(raw, error)

    async def reload(self, raw: RawT) -> Item | Bulk:
        """Another try at an item that failed."""
        return self._item(raw)

    async def fetch_again(self, identity: str) -> Message | None:
        """A fresh copy to replay in place of the parked item, or None if the source cannot fetch one."""
        return None

    async def preview(self, count: int) -> list[Entity]:
        """The first `count` entities that a full run would send. Changes nothing."""
        raise UnsupportedError(f"The {self.manifest.type} source has no preview. Try `doorstep check`.")

    async def refresh_scope(self) -> list[CatalogEntry]:
        """Discovers again what there is to read, and returns the whole catalog."""
        return await self.list_catalog()

    def why_left_out(self, entry: CatalogEntry) -> str | None:
        """Why this config ignores the entry, or None if it reads it."""
        return None

    def offers(self, identity: str) -> bool:
        """Whether `survey` found this item waiting."""
        return False

    def whereabouts(self, name: str) -> str | None:
        """What the source knows of the item with this name, in a few words."""
        return self.context.status.passed_over.get(name) or self.context.status.ignored.get(name)

    def retry(self) -> None:
        """An operator asks for another try at whatever was passed over."""

    async def resend(self, pattern: str) -> int:
        """Marks delivered items whose names match for sending again. Returns how many."""
        raise UnsupportedError(f"The {self.manifest.type} source keeps nothing that could be sent again.")

    async def skip(self, before: datetime) -> int:
        """Marks items older than `before` as ignored: never delivered or settled. Returns how many."""
        raise UnsupportedError(f"The {self.manifest.type} source cannot skip. Remove messages at the source.")

    async def would_resend(self, pattern: str) -> list[str] | None:
        """A dry run of `resend`: the names that it would affect, or None if the source cannot tell."""
        return None

    async def would_skip(self, before: datetime) -> list[str] | None:
        """A dry run of `skip`: the names that it would affect, or None if the source cannot tell."""
        return None

    def _item(self, raw: RawT) -> Item | Bulk:
        item = self.normalize(raw)
        return replace(item, source=self.manifest.type).to_message() if isinstance(item, Entity) else item
