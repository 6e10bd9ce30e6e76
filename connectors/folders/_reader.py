"""Reads the files at the head of the line concurrently, and hands them to the pump in order."""

import asyncio
import posixpath
import time
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from connectors.contract import LOOKAHEAD, Context, FileInfo, Version
from connectors.folders._access import OUTAGES, Access, cause_of, together
from connectors.folders._disposal import Disposal
from connectors.folders._entry import Entry
from connectors.folders._inventory import Inventory
from connectors.folders._item import FileItem, identity_of
from connectors.folders._names import Names
from connectors.folders._open_file import Load, OpenFile, ShortReadError
from connectors.folders._poller import Poller
from connectors.folders._scanner import AT_ONCE
from connectors.folders._settings import FolderSettings

_BYTES_AHEAD = 16 * 1024 * 1024
_LARGEST_PARENT_IN_MEMORY = 4 * 1024 * 1024
"""A larger file that is unpacked or split is streamed, and so cannot be parked."""
_READ_AHEAD_LASTS = 1.0
"""A file that was read ahead, and then waited longer than this for the pump, is read again."""
_OUTAGES_TO_PASS_OVER = 3
_PASSED_OVER_FOR = 300


class _Reading(NamedTuple):
    entry: Entry
    file: OpenFile
    loaded: asyncio.Future[FileInfo | None]


class Reader:
    """Reads only as many files as the pump has room for, not counting those being settled."""

    def __init__(
        self, context: Context, access: Access, names: Names, disposal: Disposal, poller: Poller
    ) -> None:
        self.settings: FolderSettings = disposal.settings
        self.context = context
        self.inventory: Inventory = disposal.inventory
        self.disposal = disposal
        self.items: dict[FileItem, None] = {}
        self.readings: deque[_Reading] = deque()
        self._unsettled: set[FileItem] = set()
        self._access = access
        self._names = names
        self._poller = poller
        self._lookahead = LOOKAHEAD if self.settings.order_by else 0
        self._bytes = 0
        self._given_at = 0.0
        self._is_asked = False
        self._by_reference: set[tuple[str, Version]] = set()
        self._last_outage: tuple[str, int] = ("", 0)
        """The last file whose read met an outage, and how many times in a row."""

    async def next(self) -> FileItem | None:
        """None if no file is ready."""
        if self.readings and time.monotonic() - self._given_at > _READ_AHEAD_LASTS:
            self.put_back()
        self._is_asked = True
        try:
            while self._begin_readings():
                if not (loaded := self.readings[0].loaded).done():
                    await _end_of(loaded)
                elif item := await self._finish(self.readings.popleft()):
                    return item
            return None
        finally:
            self._is_asked, self._given_at = False, time.monotonic()

    def put_back(self) -> None:
        """Cancels the read-ahead, and returns its files to their places in the line."""
        while self.readings:
            reading = self.readings.pop()
            self._bytes -= reading.entry.size
            if not (reading.loaded.cancel() or reading.loaded.cancelled()):
                reading.loaded.exception()  # Or else asyncio would log it.
            self.inventory.backlog.put(reading.entry)
            self._abandon(reading)

    async def watch(self) -> None:
        await together([item.watch() for item in self._unsettled])

    def on_settling(self, item: FileItem) -> None:
        self._unsettled.discard(item)
        if not self.readings:
            self._given_at = time.monotonic()
        self._begin_readings()

    def on_close(self, item: FileItem) -> None:
        del self.items[item]
        self._unsettled.discard(item)
        if item.wants_reference:
            self._by_reference.add((item.entry.name, item.entry.version))
        self._end_turn(item.entry)

    def public_name(self, name: str) -> str:
        wanted = self.disposal.archive.wanted.get(name)
        return wanted.name if wanted else self.disposal.private.public_name(name)

    def is_taken_apart(self, name: str) -> bool:
        public = self.public_name(name)
        return self.context.sink.takes_apart(posixpath.basename(public), self._names.content_type(public))

    def identity(self, entry: Entry, public_name: str) -> str:
        wanted = self.disposal.archive.wanted.get(entry.name)
        return wanted.identity if wanted else identity_of(self.settings, public_name, entry)

    def close(self) -> None:
        self.put_back()
        for item in list(self.items):
            item.close()

    def _begin_readings(self) -> bool:
        """Starts as many reads as there is room for. True if any read is pending."""
        readings, backlog = self.readings, self.inventory.backlog
        room = max(self.context.sink.window + self._lookahead - len(self._unsettled), self._is_asked)
        while len(readings) < room and self._poller.ready:
            now = time.monotonic()  # Before `head`, so that any file ripe by `now` has joined the line.
            if not (head := backlog.head()) or head.ripe_at > now:
                break
            if self._bytes + head.size > _BYTES_AHEAD and (readings or not self._is_asked):
                break
            readings.append(self._begin(backlog.pop()))
        return bool(readings)

    def _begin(self, entry: Entry) -> _Reading:
        self.inventory.taken.add(entry.name)
        self.inventory.backlog.begin_turn(entry)
        self._bytes += entry.size
        what = Load.BODY
        ceiling = self.context.sink.ceiling
        if entry.size > min(ceiling, _LARGEST_PARENT_IN_MEMORY) and self.is_taken_apart(entry.name):
            what = Load.STREAM if entry.size > _LARGEST_PARENT_IN_MEMORY else Load.BODY
        elif entry.size > ceiling:
            what = Load.DIGEST if self.settings.oversize == "reference" else Load.NOTHING
        elif self._by_reference and (entry.name, entry.version) in self._by_reference:
            what = Load.DIGEST
        file = self.disposal.open_file(entry.name, entry.info)
        return _Reading(entry, file, asyncio.ensure_future(file.load(what)))

    async def _finish(self, reading: _Reading) -> FileItem | None:
        entry, inventory = reading.entry, self.inventory
        self._bytes -= entry.size
        self.context.status.backlog = len(inventory.backlog.entries) + len(self.readings)
        try:
            if not (changed := reading.loaded.result()):
                return self._item(reading)
        except Exception as error:
            self._abandon(reading)
            self._could_not_read(entry, error)
            return None
        self._abandon(reading)
        if inventory.wait_again(entry, changed):
            self.put_back()
            if self.settings.min_age:
                await self._restart_changed_waits()
        return None

    def _item(self, reading: _Reading) -> FileItem:
        entry, file, _ = reading
        name = self.public_name(entry.name)
        item = FileItem(self, entry, file, name, self.identity(entry, name))
        item.key = self._names.key(name)
        self.inventory.passed_over.pop(entry.name, None)
        self._by_reference.discard((entry.name, entry.version))
        self.items[item] = None
        self._unsettled.add(item)
        return item

    def _could_not_read(self, entry: Entry, error: Exception) -> None:
        inventory = self.inventory
        if isinstance(error, OUTAGES):
            self._last_outage = (
                entry.name,
                self._last_outage[1] + 1 if self._last_outage[0] == entry.name else 1,
            )
            if self._last_outage[1] % _OUTAGES_TO_PASS_OVER:
                inventory.backlog.put(entry)
            else:
                reason = f"reading it keeps failing ({cause_of(error)}); it is tried again every five minutes"
                inventory.pass_over(entry.name, reason)
                inventory.defer(entry, entry.version, reason, _PASSED_OVER_FOR)
            self.put_back()
            self._poller.fail(error)
        elif not isinstance(error, FileNotFoundError):
            if isinstance(error, ShortReadError) and entry.name not in inventory.passed_over:
                self._poller.fail(OSError(f"{entry.name}: {error}"))
            inventory.cannot_read(entry.name, error)
        elif self.disposal.archive.is_wanted(entry.name):
            self.disposal.archive.is_lost(entry.name, "is no longer there")

    def _abandon(self, reading: _Reading) -> None:
        reading.file.close()
        self._end_turn(reading.entry)

    def _end_turn(self, entry: Entry) -> None:
        self.inventory.backlog.end_turn(entry)
        self.inventory.free({entry.name})

    async def _restart_changed_waits(self) -> None:
        """After a `chmod -R`, restart all files' waits at once, rather than each when it reaches the head."""
        backlog, names = self.inventory.backlog, list(self.inventory.backlog.entries)
        with suppress(OSError):
            for at in range(0, len(names), AT_ONCE):
                batch = names[at : at + AT_ONCE]
                looks = await self._access.look_all([*map(self.settings.path_of, batch)])
                for name, found in zip(batch, looks, strict=True):
                    if (entry := backlog.get(name)) and isinstance(found, FileInfo):
                        backlog.wait_in_place(entry, found)


async def _end_of(future: asyncio.Future[FileInfo | None]) -> None:
    """Waits until the future ends, even by an error or by `put_back`. Cheaper than `asyncio.wait`."""
    try:
        await future
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
    except Exception:
        pass
