"""The polled directory as we know it: which files wait, which are passed over, and why."""

import asyncio
import math
import os
import stat
import time
from contextlib import suppress
from typing import NamedTuple

from connectors.contract import Context, described, discard_damaged_rows
from connectors.folders._backlog import CLOCK_TICK, Backlog, Entry
from connectors.folders._keyed_backlog import KeyedBacklog
from connectors.folders._ledger import MIGRATIONS, SOUND_ROW, Ledger, Version, version_of
from connectors.folders._markers import Markers
from connectors.folders._names import Names
from connectors.sources.file._closer import Closer
from connectors.sources.file._disposal import Disposal, is_private
from connectors.sources.file._settings import FileSettings

_SLICE = 0.02
"""How long a scan may keep the event loop to itself."""
_UNREADABLE = "cannot be read"
_RESTARTS_TO_REPORT = 3
_RESTLESS = (
    "never stands still for min_age: its ctime keeps moving under a fixed size and mtime; let its writer "
    "finish, stop whatever keeps changing its mode, owner or attributes, or lower source.min_age"
)


class Aside(NamedTuple):
    """A file that is left alone until it changes, the ceiling changes, or a time comes."""

    reason: str
    version: Version
    ceiling: int
    until: float = math.inf


class Directory:
    def __init__(self, settings: FileSettings, context: Context) -> None:
        db = context.database(MIGRATIONS)
        effect = "Their files are sent again, under the same identity."
        self.damage = discard_damaged_rows(db, "ledger", context.log, effect=effect, sound=SOUND_ROW)
        self.settings = settings
        self.context = context
        self.prefix = f"{settings.path}/"
        self.names = Names(settings)
        self.markers = Markers(self.prefix, self.names)
        self.ledger = Ledger(db, settings.root)
        self.disposal = Disposal(settings, db, context.scratch.parent)
        self.closer = Closer()
        self.backlog = KeyedBacklog(settings, self.key_of) if settings.order_by else Backlog(settings)
        self.taken: set[str] = set()
        """The names that items in the pump's care stand for."""
        self.altered: dict[str, Entry | None] = {}
        """Files that changed after their scan and wait for the next, each with its former place."""
        self.stray_markers: set[str] = set()
        """Markers that a crash left under a private name."""
        self.passed_over: dict[str, str] = {}
        self.ignored: dict[str, str] = {}
        self.changed = asyncio.Event()
        self._aside: dict[str, Aside] = {}
        self._too_new: dict[str, Version] = {}
        """The files that the last scan left for the next."""
        context.status.passed_over, context.status.ignored = self.passed_over, self.ignored

    async def scan(self, *, thorough: bool, skip_newest: bool = False) -> tuple[set[str], bool]:
        """Looks at new names; if `thorough`, at every file that is not in line. Returns all names.

        A listing may show a file and miss one made just before it. With `skip_newest`, such files are
        left for the next scan, so that the order holds; the second result says whether there were any.
        """
        began = time.time() - CLOCK_TICK
        self.ledger.volume = str(os.stat(self.prefix).st_ino)
        listed = set(os.listdir(self.prefix))
        self._drop_all_but(listed)
        self.markers.note_sharing(began, listed)
        self.backlog.begin_round()
        unknown = listed.difference(self.backlog.entries)
        if not thorough:
            unknown = unknown.difference(self.ledger.present).difference(self.ignored)
        altered, self.altered = self.altered, {}
        unknown |= altered.keys() & listed
        left_before, self._too_new = self._too_new, {}
        pause_at = time.monotonic() + _SLICE
        for name in unknown:
            if (
                name not in self.taken
                and name not in self.backlog.entries
                and (found := self._sendable(name))
            ):
                version = version_of(found)
                # Left only once for its ctime, or a file that is chmodded all the time would never be seen.
                if (
                    skip_newest
                    and began <= found.st_ctime <= time.time()
                    and left_before.get(name) != version
                ):
                    self._too_new[name] = version
                    if name in altered:
                        self.altered[name] = altered[name]
                else:
                    self.backlog.add(name, found, altered.get(name))
            if time.monotonic() > pause_at:
                await asyncio.sleep(0)
                pause_at = time.monotonic() + _SLICE
        return listed, bool(self._too_new)

    async def wait_again(self, entry: Entry, found: os.stat_result) -> None:
        """For a file that turned out to have changed when its turn came."""
        if self.backlog.wait_in_place(entry, found):
            if self.settings.min_age:
                await self._restart_changed_waits()
            return
        if version_of(found) == entry.version and entry.restarts >= _RESTARTS_TO_REPORT:
            self.pass_over(entry.name, _RESTLESS)
        self.consider_later(entry.name, before=entry)

    async def _restart_changed_waits(self) -> None:
        """After a `chmod -R`, all files wait side by side, rather than each when its turn comes."""
        pause_at = time.monotonic() + _SLICE
        for name in list(self.backlog.entries):
            if entry := self.backlog.entries.get(name):
                with suppress(OSError):
                    self.backlog.wait_in_place(entry, os.stat(self.prefix + name))
            if time.monotonic() > pause_at:
                await asyncio.sleep(0)
                pause_at = time.monotonic() + _SLICE

    def key_of(self, name: str) -> str | None:
        return self.names.key(self.disposal.public_name(name))

    def consider(self, name: str, before: Entry | None = None) -> None:
        """Puts one file in line, if it belongs there."""
        if found := self._sendable(name):
            self.backlog.add(name, found, before)
        self.changed.set()

    def consider_later(self, name: str, before: Entry | None = None) -> None:
        """Put in line now, a file that has changed could pass older ones that no scan has seen yet."""
        self.altered[name] = before
        if self.context.once:
            self.consider_altered()

    def consider_altered(self) -> None:
        self.backlog.begin_round()
        while self.altered:
            self.consider(*self.altered.popitem())

    def set_aside(self, name: str, aside: Aside) -> None:
        self._aside[name] = aside
        self.passed_over[name] = aside.reason

    def end_asides(self) -> None:
        for name in list(self._aside):
            del self._aside[name]
            self.consider(name)

    def pass_over(self, name: str, reason: str) -> None:
        if self.passed_over.get(name) != reason:
            self.passed_over[name] = reason
            self.context.log.info("passed_over", file=name, detail=reason)

    def unsent(self, before: float) -> dict[str, Version]:
        """Every wanted file older than `before` that is not in the ledger, whatever it waits for."""
        self.ledger.volume = str(os.stat(self.prefix).st_ino)
        files = {}
        for entry in os.scandir(self.prefix):
            name = entry.name
            if is_private(name) or self.names.is_marker(name) or self.names.why_ignored(name):
                continue
            with suppress(OSError):
                version = version_of(entry.stat())
                if entry.is_file() and version[0] < before * 1e9 and not self.ledger.knows(name, version):
                    files[name] = version
        return files

    def _drop_all_but(self, listed: set[str]) -> None:
        self.backlog.retain(listed)
        for known in (self.passed_over, self.ignored, self._aside):
            for name in known.keys() - listed:
                del known[name]

    def _sendable(self, name: str) -> os.stat_result | None:
        """The file's details if it should be sent. If not, the reason is noted."""
        try:
            return self._examine(name)
        except Exception as error:
            self.pass_over(name, unreadable(error))
            return None

    def _examine(self, name: str) -> os.stat_result | None:
        public_name = self.disposal.public_name(name)
        if self.names.is_marker(public_name):
            if public_name != name:
                self.stray_markers.add(name)
            return None
        if reason := self.names.why_ignored(public_name):
            self.ignored[name] = reason
            return None
        try:
            found = os.stat(self.prefix + name)
        except OSError as error:
            if os.path.islink(self.prefix + name):
                self._ignore(name, f"a link that leads nowhere ({error.strerror})")
            elif not isinstance(error, FileNotFoundError):
                self.pass_over(name, unreadable(error))
            return None
        if not stat.S_ISREG(found.st_mode):
            self._ignore(name, "not a regular file")
            return None
        self.ignored.pop(name, None)
        if self.ledger.knows(name, version_of(found)):
            self.passed_over.pop(name, None)
            return None
        if reason := self._why_not_yet(name, found):
            self.pass_over(name, reason)
            return None
        # Only opening it can show that it has become readable, or still.
        if not self.passed_over.get(name, "").startswith((_UNREADABLE, _RESTLESS)):
            self.passed_over.pop(name, None)
        return found

    def _why_not_yet(self, name: str, found: os.stat_result) -> str | None:
        if aside := self._aside.get(name):
            unchanged = (aside.version, aside.ceiling) == (version_of(found), self.context.sink.ceiling)
            if unchanged and time.monotonic() < aside.until:
                return aside.reason
            del self._aside[name]
        if not (found.st_size or self.settings.send_empty):
            return "empty, so taken for a placeholder; set source.send_empty to send it"
        return None if is_private(name) else self.markers.why_waiting(name, found)

    def _ignore(self, name: str, reason: str) -> None:
        if self.ignored.get(name) != reason:
            self.ignored[name] = reason
            self.context.log.info("passed_over", file=name, detail=reason)


def cause_of(error: Exception) -> str:
    return getattr(error, "strerror", None) or described(error)


def unreadable(error: Exception) -> str:
    return f"{_UNREADABLE} ({cause_of(error)}); it is tried again at each poll"
