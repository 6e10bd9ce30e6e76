"""The base of every folder source: it offers each file once the file has stopped changing."""

import asyncio
import posixpath
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import TypeVar

from connectors.contract import (
    LOOKAHEAD,
    BaseConnector,
    Bulk,
    CatalogEntry,
    CaughtUp,
    Context,
    CredentialError,
    FileInfo,
    Folder,
    Message,
    Planned,
    Removal,
    SettingError,
    Sharing,
    Stage,
    TooLargeError,
    UnavailableError,
    Verdict,
    Version,
)
from connectors.folders import _probe
from connectors.folders._access import Access, cause_of
from connectors.folders._entry import Entry
from connectors.folders._item import FileItem, over_ceiling
from connectors.folders._ledger import SCHEMA
from connectors.folders._open_file import OpenFile
from connectors.folders._parts import Parts
from connectors.folders._reach import Reach
from connectors.folders._remote_file import RemoteFile
from connectors.folders._settings import FolderSettings
from gateway_client import TemplateError

SettingsT = TypeVar("SettingsT", bound=FolderSettings)

_TICK = 0.5
"""A held file's removal is noticed within this time, however long `poll_interval` is."""
_LONGEST_WATCH_GAP = 5.0
"""As `_TICK`, for a folder on a server, where each check is a request."""


class FolderConnector(BaseConnector[SettingsT, FileItem]):
    """A subclass has a manifest, and writes `make_folder`.

    @register
    class ShelfConnector(FolderConnector[ShelfSettings]):
        manifest = Manifest("shelf", "Shelf", ShelfSettings)

        def make_folder(self) -> Folder:
            return Shelf(self.settings)
    """

    tracks_its_items = True
    program = "file"
    schema = SCHEMA

    def __init__(self, settings: SettingsT, context: Context) -> None:
        super().__init__(settings, context)
        # Each item in the lookahead keeps a file open, and a process may be allowed only 1,024.
        self.lookahead = LOOKAHEAD if settings.order_by else 0
        self._removal: Removal | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._has_files = asyncio.Event()
        """Cleared while there are no files, so that an idle daemon does not wake between polls."""
        self._has_files.set()

    @abstractmethod
    def make_folder(self) -> Folder:
        """Builds the `Folder`, without connecting."""

    @staticmethod
    def clash(ours: FolderSettings, theirs: FolderSettings, whose: str) -> SettingError | None:
        is_one_login = all(
            getattr(ours, key, 0) == getattr(theirs, key, 0) for key in ("port", "username", "endpoint")
        )
        return (
            Reach.clash_between(ours, ours.location, theirs, theirs.location, whose) if is_one_login else None
        )

    @staticmethod
    def sharing(settings: FolderSettings) -> Sharing:
        return Sharing.BY_KEY

    @cached_property
    def access(self) -> Access:
        return Access(self.make_folder(), self.settings)

    @cached_property
    def parts(self) -> Parts:
        return Parts(
            self.settings, self.context, self.access, self.open_file, self.prepare, self.state_path()
        )

    # The local file source overrides the next four methods.

    def open_file(self, name: str, info: FileInfo) -> OpenFile:
        return RemoteFile(
            self.settings.path_of(name),
            info,
            self.access,
            self._removal or Removal.NEITHER,
            self.context,
        )

    def state_path(self) -> str | None:
        """The state directory, if the folder is on this machine and so could contain it."""
        return None

    async def prepare(self) -> None:
        """Runs before each poll. A `SettingError` stops the start; later, it makes the poll fail."""
        if self._removal is None and self.settings.after != "keep":
            self._removal = await _probe.safe_removal(
                self.access, self.settings, names_are_unique=self._names_are_unique
            )

    async def check_connection(self) -> list[Stage]:
        stages = await _probe.login_stages(self.access, self.settings)
        if stages[-1].verdict is not Verdict.PASSED:
            return stages
        stages += await self.listing_stages("list")
        if stages[-1].verdict is not Verdict.PASSED:
            return stages
        if head := self.parts.inventory.backlog.head():
            stages.append(
                await _probe.read_stage(self.access, head.name, self.settings.path_of(head.name), head.info)
            )
        else:
            stages.append(Stage("read", Verdict.SKIPPED, "no file waits"))
        removal = _probe.removal_stages(self.access, self.settings, names_are_unique=self._names_are_unique)
        return stages + [stage async for stage in removal]

    # The rest is the same for every folder.

    async def open(self) -> None:
        with suppress(OSError):  # The first poll reports it.
            await self.prepare()

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        if "parts" in vars(self):
            self.parts.reader.close()
        if "access" in vars(self):
            await self.access.folder.aclose()

    async def fetch(self, since: datetime | None) -> AsyncIterator[FileItem | CaughtUp]:
        inventory, poller, reader = self.parts.inventory, self.parts.poller, self.parts.reader
        for task in self._tasks:
            task.cancel()
        tasks = self._tasks = [
            asyncio.create_task(work) for work in (poller.run(), self._watch(), self._tick())
        ]
        for task in tasks:
            task.add_done_callback(lambda _: inventory.changed.set())
        while True:
            if inventory.backlog.entries:
                self._has_files.set()
            if item := await reader.next():
                yield item
                del item  # Free the body before the next file is read.
                continue
            for task in filter(asyncio.Task.done, tasks):
                task.result()
            inventory.changed.clear()
            head = inventory.backlog.head() if poller.ready else None
            is_owed = inventory.backlog.entries or inventory.altered or reader.readings
            if poller.ready and not (is_owed or reader.items or self.access.refusal):
                self._has_files.clear()
                self._report()
            else:
                self._has_files.set()
            yield CaughtUp(complete=poller.ready and not (poller.is_scanning or is_owed))
            if not reader.readings:
                with suppress(TimeoutError):
                    async with asyncio.timeout(head.ripe_at - time.monotonic() if head else None):
                        await inventory.changed.wait()

    def normalize(self, raw: FileItem) -> Message | Bulk:
        if raw.read:
            return Bulk(self._message(raw.identity, b"", raw.public_name), raw.size, raw.read)
        if raw.body is None:
            raise TooLargeError
        message = self._message(raw.identity, raw.body, raw.public_name)
        return replace(message, content_type="application/json") if raw.is_reference else message

    async def list_catalog(self) -> list[CatalogEntry]:
        return [CatalogEntry("directory", self.settings.location)]

    async def listing_stages(self, name: str) -> list[Stage]:
        try:
            await self._survey()
        except Exception as error:
            verdict = Verdict.DENIED if isinstance(error, CredentialError) else Verdict.FAILED
            detail = f"{self.settings.location}: {cause_of(error)}"
            return [Stage(name, verdict, detail, "Correct source.path, or let this account list it.")]
        damage = [Stage("ledger", Verdict.WARNING, self.parts.damage)] if self.parts.damage else []
        return [*damage, Stage(name, Verdict.PASSED, self._summary())]

    async def survey(self) -> None:
        try:
            await self._survey()
        except (OSError, CredentialError) as error:
            self.context.status.trouble = self.parts.poller.explained(error)
        else:
            self.context.status.trouble = self.parts.damage

    async def unreadable(self, names: list[str]) -> list[str]:
        """Which of these files this user may not read, if that is cheap to tell."""
        return []

    async def plan(self, connector: str) -> AsyncIterator[Planned]:
        with self._as_unavailable():
            await self._survey()
        parts, settings = self.parts, self.settings
        for entry in sorted(parts.inventory.backlog):
            name = parts.reader.public_name(entry.name)
            message = self._message(parts.reader.identity(entry, name), b"", name)
            size, objection = entry.size, None
            afterwards = {"keep": "kept", "delete": "deleted", "move": ""}[settings.after]
            if settings.oversize == "reference" and self._is_oversize(entry, self.context.sink.ceiling):
                size, afterwards = 0, "kept, since only a reference to it goes"
            elif parts.archive.is_wanted(entry.name):
                afterwards = "left in the archive"
            elif settings.archive:
                try:
                    afterwards = f"moved to {parts.disposal.folder_for(message, '{correlation}', connector)}"
                except TemplateError as error:
                    objection = f"source.move_to: {error}"
            yield Planned(name, message, size, afterwards, objection)

    def offers(self, identity: str) -> bool:
        rest = identity.removeprefix(f"{self.settings.root}/")
        names = (rest.rsplit(":", fields)[0] for fields in (2, 3))
        entries = filter(None, map(self.parts.inventory.backlog.get, names))
        return any(self.parts.reader.identity(entry, entry.name) == identity for entry in entries)

    def whereabouts(self, name: str) -> str | None:
        inventory = self.parts.inventory
        name = name.removeprefix(f"{self.settings.location.rstrip('/')}/")
        if name in inventory.taken:
            return "on its way, or held"
        if name in inventory.backlog.entries or name in inventory.altered:
            return "waiting its turn"
        if name in self.parts.ledger.present:
            fate = "skipped" if self.parts.ledger.was_skipped(name) else "settled"
            return super().whereabouts(name) or f"{fate}, and kept"
        place = self.parts.archive.place_of(name)
        return super().whereabouts(name) or (place and f"settled, and moved to {place}")

    def retry(self) -> None:
        self.parts.inventory.retry_deferred()

    async def would_resend(self, pattern: str) -> list[str]:
        parts, matches = self.parts, partial(_is_named_by, pattern)
        return [*filter(matches, parts.ledger.names()), *parts.archive.matching(matches).values()]

    async def resend(self, pattern: str) -> int:
        parts, matches = self.parts, partial(_is_named_by, pattern)
        parts.ledger.forget(names := [*filter(matches, parts.ledger.names())])
        archived = parts.archive.want(matches)
        parts.inventory.altered |= dict.fromkeys(names)
        parts.inventory.scan_wanted.set()
        return len(names) + archived

    async def would_skip(self, before: datetime) -> list[str]:
        return [*await self._unsent(before)]

    async def skip(self, before: datetime) -> int:
        parts, files = self.parts, await self._unsent(before)
        parts.ledger.remember_skipped(files)
        parts.reader.put_back()
        parts.inventory.backlog.drop(files)
        for name in files:
            parts.inventory.passed_over.pop(name, None)
        for item in [item for item in parts.reader.items if item.entry.name in files]:
            item.drop("an operator skipped the file")
        self._report()
        return len(files)

    async def _unsent(self, before: datetime) -> dict[str, Version]:
        with self._as_unavailable():
            await self.parts.poller.look_at_folders()
            return await self.parts.scanner.unsent(before.timestamp())

    @property
    def _names_are_unique(self) -> bool:
        return getattr(self.settings, "names_are_unique", False)

    @contextmanager
    def _as_unavailable(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UnavailableError(self.parts.poller.explained(error)) from None

    async def _survey(self) -> None:
        inventory, ceiling = self.parts.inventory, self.context.sink.ceiling
        await self.parts.poller.survey()
        for name in await self.unreadable([*inventory.backlog.entries]):
            inventory.passed_over[name] = "cannot be read by this user"
        for entry in inventory.backlog:
            if self.settings.oversize == "skip" and self._is_oversize(entry, ceiling):
                inventory.passed_over[entry.name] = over_ceiling(entry.size, ceiling)
        inventory.backlog.drop(inventory.passed_over)
        self._report()

    def _is_oversize(self, entry: Entry, ceiling: int) -> bool:
        return entry.size > ceiling and not self.parts.reader.is_taken_apart(entry.name)

    async def _watch(self) -> None:
        """Checks whether unsettled files have changed or gone. Less often on a server, to save requests."""
        settings = self.settings
        gap = min(settings.poll_interval, _TICK if settings.has_stamps else _LONGEST_WATCH_GAP)
        while True:
            await self._has_files.wait()
            await asyncio.sleep(gap)
            await self.parts.reader.watch()

    async def _tick(self) -> None:
        while True:
            await self._has_files.wait()
            if self.access.refusal:
                self.context.stop(self.access.refusal)
            self._report()
            await asyncio.sleep(min(_TICK, self.settings.poll_interval))

    def _message(self, identity: str, body: bytes, name: str) -> Message:
        folder, _, file = name.rpartition("/")
        values = self.settings.values_in(name) | ({"dir": folder, "path": name} if folder else {})
        return Message(identity, body, self.parts.names.content_type(name), file, values=values)

    def _report(self) -> None:
        backlog, reader, status = self.parts.inventory.backlog, self.parts.reader, self.context.status
        held = [item.entry for item in reader.items] + [reading.entry for reading in reader.readings]
        first = [entry for entry in (backlog.head(), *held) if entry]
        status.backlog = len(backlog.entries) + len(reader.readings)
        status.oldest = min(entry.mtime_ns for entry in first) / 1e9 if first else None

    def _summary(self) -> str:
        status = self.context.status
        parts = [f"{status.backlog} would go"]
        if head := self.parts.inventory.backlog.head():
            with suppress(OSError, OverflowError, ValueError):
                modified = datetime.fromtimestamp(head.mtime_ns // 10**9, UTC)
                parts.append(f"the oldest is {head.name}, from {modified:%Y-%m-%d %H:%M:%S} UTC")
        for label, names in (("passed over", status.passed_over), ("ignored", status.ignored)):
            if names:
                parts.append(f"{len(names)} {label}, such as {min(names)} ({names[min(names)]})")
        return "; ".join(parts)


def _is_named_by(pattern: str, name: str) -> bool:
    forms = (name, posixpath.basename(name)) if "/" not in pattern else (name,)
    return pattern in forms or fnmatchcase(forms[-1], pattern)
