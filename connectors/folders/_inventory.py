"""The folder as we know it: which files wait, which are passed over, and why. It makes no call."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import NamedTuple

from connectors.contract import Context, FileInfo, Version
from connectors.folders._access import cause_of
from connectors.folders._backlog import Backlog
from connectors.folders._entry import Entry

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
    until: float


class Inventory:
    """A name is a file's path below the root."""

    def __init__(self, backlog: Backlog, context: Context) -> None:
        self.backlog = backlog
        self.taken: set[str] = set()
        """The names of the files that are being read, sent or settled."""
        self.let_go: set[str] | None = None
        """During a scan, the names that have left `taken`. What the scan knows of them is out of date."""
        self.altered: dict[str, Entry | None] = {}
        """Files that wait for the next scan to look at them again, each with its former place."""
        self.passed_over: dict[str, str] = {}
        self.ignored: dict[str, str] = {}
        self.changed = asyncio.Event()
        """Something may be ready to read."""
        self.scan_wanted = asyncio.Event()
        self._aside: dict[str, Aside] = {}
        self._context = context
        context.status.passed_over, context.status.ignored = self.passed_over, self.ignored

    def release(self, names: set[str]) -> None:
        self.taken -= names
        if self.let_go is not None:
            self.let_go |= names
        self.changed.set()

    def look_again(self, name: str, before: Entry | None = None) -> None:
        """Not put in line now, since a file that has changed could pass older ones that no scan has seen."""
        self.altered[name] = before

    def wait_again(self, entry: Entry, found: FileInfo) -> bool:
        """For a file that had changed when its turn came. True if it keeps its place."""
        if self.backlog.wait_in_place(entry, found):
            return True
        if found.version == entry.version and entry.restarts >= _RESTARTS_TO_REPORT:
            self.pass_over(entry.name, _RESTLESS)
        self.look_again(entry.name, entry)
        return False

    def set_aside(self, entry: Entry, version: Version, reason: str, seconds: float = math.inf) -> None:
        self._aside[entry.name] = Aside(
            reason, version, self._context.sink.ceiling, time.monotonic() + seconds
        )
        self.passed_over[entry.name] = reason

    def why_aside(self, name: str, found: FileInfo) -> str | None:
        if aside := self._aside.get(name):
            unchanged = (aside.version, aside.ceiling) == (found.version, self._context.sink.ceiling)
            if unchanged and time.monotonic() < aside.until:
                return aside.reason
            del self._aside[name]
        return None

    def end_asides(self) -> None:
        self.altered |= dict.fromkeys(self._aside)
        self._aside.clear()
        self.scan_wanted.set()

    def pass_over(self, name: str, reason: str) -> None:
        if self.passed_over.get(name) != reason:
            self.passed_over[name] = reason
            self._context.log.info("passed_over", file=name, detail=reason)

    def cannot_read(self, name: str, error: Exception) -> None:
        self.pass_over(name, f"{_UNREADABLE} ({cause_of(error)}); it is tried again at each poll")

    def is_sendable(self, name: str) -> None:
        """Only reading it can show that it has become readable, or still."""
        if not self.passed_over.get(name, _UNREADABLE).startswith((_UNREADABLE, _RESTLESS)):
            del self.passed_over[name]

    def ignore(self, name: str, reason: str) -> None:
        """Unlike a name that the settings rule out, this is worth a line in the log."""
        if self.ignored.get(name) != reason:
            self.ignored[name] = reason
            self._context.log.info("passed_over", file=name, detail=reason)

    def forget(self, listed: set[str], is_gone: Callable[[str], bool]) -> None:
        self.backlog.drop(list(filter(is_gone, self.backlog.entries.keys() - listed)))
        for known in (self.passed_over, self.ignored, self._aside):
            for name in filter(is_gone, known.keys() - listed):
                del known[name]
