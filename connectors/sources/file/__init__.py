"""The file source: polls one directory, and offers each file once it stands still."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import cached_property

from connectors.contract import (
    LOOKAHEAD,
    BaseConnector,
    CatalogEntry,
    CaughtUp,
    Context,
    Manifest,
    Message,
    Planned,
    SettingError,
    Stage,
    TooLargeError,
    Verdict,
    register,
)
from connectors.folders._backlog import Entry
from connectors.folders._ledger import Version
from connectors.folders._reach import Reach
from connectors.sources.file._directory import Directory, unreadable
from connectors.sources.file._item import FileItem, identity_of, over_ceiling
from connectors.sources.file._neighbours import Neighbours
from connectors.sources.file._poller import Poller
from connectors.sources.file._settings import FileSettings
from gateway_client import TemplateError

_WATCH_INTERVAL = 0.5
"""However rare the polls, a held file that is removed ends its retries this soon."""


@register
class FileConnector(BaseConnector[FileSettings, FileItem]):
    manifest = Manifest(type="file", title="Directory", config=FileSettings)

    def __init__(self, settings: FileSettings, context: Context) -> None:
        super().__init__(settings, context)
        # Each keeps a file open, and a process may be allowed only 1,024.
        self.lookahead = LOOKAHEAD if settings.order_by else 0
        self._items: dict[FileItem, None] = {}
        self._by_reference: set[tuple[str, Version]] = set()
        self._watcher: asyncio.Task[None] | None = None
        self._neighbours = Neighbours(settings, context)

    @staticmethod
    def clash(ours: FileSettings, theirs: FileSettings, whose: str) -> SettingError | None:
        with suppress(OSError):
            if ours.path.samefile(theirs.path):
                return Reach.of(ours).clash(Reach.of(theirs), whose)
        return None

    @cached_property
    def _directory(self) -> Directory:
        return Directory(self.settings, self.context)

    async def open(self) -> None:
        if self.settings.archive:
            with suppress(OSError):
                self.settings.archive.base.mkdir(exist_ok=True)
        self._check_rights()
        with suppress(OSError):  # The first poll reports it.
            self._neighbours.join()

    async def aclose(self) -> None:
        if self._watcher:
            self._watcher.cancel()
        for item in list(self._items):
            item.close()
        if self._watcher:
            await self._directory.closer.aclose()
        self._neighbours.leave()

    async def fetch(self, since: datetime | None) -> AsyncIterator[FileItem | CaughtUp]:
        directory, poller = self._directory, Poller(self._directory, self._neighbours)
        if self._watcher:
            self._watcher.cancel()
        watcher = self._watcher = asyncio.create_task(self._watch(poller))
        watcher.add_done_callback(lambda _: directory.changed.set())
        while not watcher.done():
            now = time.monotonic()  # First, so that what is ripe by this time has joined the line.
            head = directory.backlog.head() if poller.ready else None
            wait = head.ripe_at - now if head else None
            if wait is None or wait > 0:
                directory.changed.clear()
                yield CaughtUp(complete=poller.ready and not (directory.backlog.entries or directory.altered))
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait):
                        await directory.changed.wait()
            elif item := await self._open(directory.backlog.pop()):
                yield item
                del item  # Its body must not stay in memory while the next is read.
            else:
                await asyncio.sleep(0)
        watcher.result()

    def normalize(self, raw: FileItem) -> Message:
        if raw.body is None:
            raise TooLargeError
        message = self._message(raw.identity, raw.body, raw.public_name)
        return replace(message, content_type="application/json") if raw.is_reference else message

    async def list_catalog(self) -> list[CatalogEntry]:
        return [CatalogEntry("directory", str(self.settings.path))]

    async def check_connection(self) -> list[Stage]:
        stages = [Stage("reachable", Verdict.PASSED, str(self.settings.path))]
        try:
            self._check_rights()
            stages.append(Stage("rights", Verdict.PASSED, f"enough to {self.settings.after} files"))
        except SettingError as error:
            stages.append(Stage("rights", Verdict.FAILED, error.cause, error.remedy))
        stages += self._neighbours.stages()
        await self.survey()
        if damage := self._directory.damage:
            stages.append(Stage("ledger", Verdict.WARNING, damage))
        return [*stages, Stage("files", Verdict.PASSED, self._summary())]

    async def survey(self) -> None:
        directory = self._directory
        await directory.scan(thorough=True)
        ceiling = self.context.sink.ceiling
        for name, entry in list(directory.backlog.entries.items()):
            if entry.size > ceiling and self.settings.oversize == "skip":
                directory.passed_over[name] = over_ceiling(entry.size, ceiling)
            elif not os.access(directory.prefix + name, os.R_OK):
                directory.passed_over[name] = "cannot be read by this user"
        directory.backlog.retain(directory.backlog.entries.keys() - directory.passed_over)
        self._report()
        self.context.status.trouble = directory.damage

    async def plan(self, connector: str) -> AsyncIterator[Planned]:
        await self.survey()
        directory, settings = self._directory, self.settings
        for entry in sorted(directory.backlog.entries.values()):
            name = directory.disposal.public_name(entry.name)
            message = self._message(identity_of(settings, name, entry), b"", name)
            size, objection = entry.size, None
            afterwards = {"keep": "kept", "delete": "deleted", "move": ""}[settings.after]
            if size > self.context.sink.ceiling and settings.oversize == "reference":
                size, afterwards = 0, "kept, since only a reference to it goes"
            elif settings.archive:
                try:
                    folder = directory.disposal.folder_for(message, "{correlation}", connector)
                    afterwards = f"moved to {folder}"
                except TemplateError as error:
                    objection = f"source.move_to: {error}"
            yield Planned(name, message, size, afterwards, objection)

    def offers(self, identity: str) -> bool:
        name = os.path.basename(identity).rsplit(":", 2)[0]
        entry = self._directory.backlog.entries.get(name)
        return entry is not None and identity_of(self.settings, name, entry) == identity

    def whereabouts(self, name: str) -> str | None:
        directory = self._directory
        if name in directory.taken:
            return "on its way, or held"
        if name in directory.backlog.entries or name in directory.altered:
            return "waiting its turn"
        kept = "delivered or skipped, and kept" if name in directory.ledger.present else None
        return super().whereabouts(name) or kept

    def retry(self) -> None:
        self._directory.end_asides()

    async def resend(self, pattern: str) -> int:
        directory = self._directory
        names = [name for name in directory.ledger.names() if fnmatchcase(name, pattern) or name == pattern]
        directory.ledger.forget(names)
        for name in names:
            if name not in directory.taken:
                directory.consider(name)
        return len(names)

    async def skip(self, before: datetime) -> int:
        directory = self._directory
        files = directory.unsent(before.timestamp())
        directory.ledger.remember_all(files)
        directory.backlog.retain(directory.backlog.entries.keys() - files)
        for name in files:
            directory.passed_over.pop(name, None)
        for item in [item for item in self._items if item.entry.name in files]:
            item.drop("an operator skipped the file")
        self._report()
        return len(files)

    async def _watch(self, poller: Poller) -> None:
        next_poll = 0.0
        while True:
            due = time.monotonic() >= next_poll or self._directory.altered
            if due and not (self.context.once and poller.ready):
                await poller.poll()
                next_poll = time.monotonic() + self.settings.poll_interval
            for item in list(self._items):
                item.watch()
            self._report()
            await asyncio.sleep(min(_WATCH_INTERVAL, max(next_poll - time.monotonic(), 0) or _WATCH_INTERVAL))

    async def _open(self, entry: Entry) -> FileItem | None:
        directory = self._directory
        self.context.status.backlog = len(directory.backlog.entries)
        as_reference = (entry.name, entry.version) in self._by_reference
        self._by_reference.discard((entry.name, entry.version))
        item = None
        try:
            item = FileItem(directory, entry, self._closed)
            if not (changed := await item.load(as_reference=as_reference)):
                directory.passed_over.pop(entry.name, None)
                self._items[item] = None
                return item
            item.close()
            await directory.wait_again(entry, changed)
        except Exception as error:
            if item:
                item.close()
            if not isinstance(error, FileNotFoundError):
                directory.pass_over(entry.name, unreadable(error))
        return None

    def _message(self, identity: str, body: bytes, name: str) -> Message:
        content_type = self._directory.names.content_type(name)
        return Message(identity, body, content_type, name, values=self.settings.values_in(name))

    def _closed(self, item: FileItem) -> None:
        self._items.pop(item, None)
        if item.wants_reference:
            self._by_reference.add((item.entry.name, item.entry.version))
        self._directory.changed.set()

    def _report(self) -> None:
        backlog, status = self._directory.backlog, self.context.status
        first = [entry for entry in (backlog.head(), *(item.entry for item in self._items)) if entry]
        status.backlog = len(backlog.entries)
        status.oldest = min(entry.mtime_ns for entry in first) / 1e9 if first else None

    def _summary(self) -> str:
        status = self.context.status
        parts = [f"{status.backlog} would go"]
        if head := self._directory.backlog.head():
            with suppress(OSError, OverflowError, ValueError):
                modified = datetime.fromtimestamp(head.mtime_ns // 10**9, UTC)
                parts.append(f"the oldest is {head.name}, from {modified:%Y-%m-%d %H:%M:%S} UTC")
        for label, names in (("passed over", status.passed_over), ("ignored", status.ignored)):
            if names:
                parts.append(f"{len(names)} {label}, such as {min(names)} ({names[min(names)]})")
        return "; ".join(parts)

    def _check_rights(self) -> None:
        settings = self.settings
        if os.path.realpath(self.context.scratch.parent) == os.path.realpath(settings.path):
            raise SettingError("is also the state directory", "Give state_dir its own.", key="source.path")
        target = settings.archive and settings.archive.base
        for key, folder in (("path", settings.path), ("move_to", target)):
            if folder and not folder.exists():
                folder = folder.parent
            if folder and settings.after != "keep" and not os.access(folder, os.W_OK | os.X_OK):
                raise SettingError(
                    f"this user may not write in {folder}, so it cannot {settings.after} files",
                    'Grant that (under systemd, also in ReadWritePaths=), or set after = "keep".',
                    key=f"source.{key}",
                )
