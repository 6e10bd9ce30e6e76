"""What is known of the folder: which files wait, and which are passed over or ignored, and why. No I/O."""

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
_KEEPS_CHANGING = (
    "never stands still for min_age: its ctime keeps moving under a fixed size and mtime; let its writer "
    "finish, stop whatever keeps changing its mode, owner or attributes, or lower source.min_age"
)


class Deferral(NamedTuple):
    """A passed-over file is not tried again until it changes, the ceiling changes, or `until` comes."""

    reason: str
    version: Version
    ceiling: int
    until: float


class Inventory:
    """Files are known by name: their path below the root."""

    def __init__(self, backlog: Backlog, context: Context) -> None:
        self.backlog = backlog
        self.taken: set[str] = set()
        """The names of the files that are being read, sent or settled."""
        self.let_go: set[str] | None = None
        """The names that left `taken` during the current scan, whose details in that scan are stale."""
        self.altered: dict[str, Entry | None] = {}
        """Files for the next scan to examine again, each with its former backlog entry, if any."""
        self.passed_over: dict[str, str] = {}
        self.ignored: dict[str, str] = {}
        self.changed = asyncio.Event()
        """Set when a file may be ready to read."""
        self.scan_wanted = asyncio.Event()
        self._deferred: dict[str, Deferral] = {}
        self._context = context
        context.status.passed_over, context.status.ignored = self.passed_over, self.ignored

    def free(self, names: set[str]) -> None:
        self.taken -= names
        if self.let_go is not None:
            self.let_go |= names
        self.changed.set()

    def look_again(self, name: str, before: Entry | None = None) -> None:
        """Leaves the file to the next scan: queued now, it could overtake older files that are yet unseen."""
        self.altered[name] = before

    def wait_again(self, entry: Entry, found: FileInfo) -> bool:
        """Restarts the wait of a file that had changed when it was read. True if it keeps its place."""
        if self.backlog.wait_in_place(entry, found):
            return True
        if found.version == entry.version and entry.restarts >= _RESTARTS_TO_REPORT:
            self.pass_over(entry.name, _KEEPS_CHANGING)
        self.look_again(entry.name, entry)
        return False

    def defer(self, entry: Entry, version: Version, reason: str, seconds: float = math.inf) -> None:
        self._deferred[entry.name] = Deferral(
            reason, version, self._context.sink.ceiling, time.monotonic() + seconds
        )
        self.passed_over[entry.name] = reason

    def why_deferred(self, name: str, found: FileInfo) -> str | None:
        if deferral := self._deferred.get(name):
            unchanged = (deferral.version, deferral.ceiling) == (found.version, self._context.sink.ceiling)
            if unchanged and time.monotonic() < deferral.until:
                return deferral.reason
            del self._deferred[name]
        return None

    def retry_deferred(self) -> None:
        self.altered |= dict.fromkeys(self._deferred)
        self._deferred.clear()
        self.scan_wanted.set()

    def pass_over(self, name: str, reason: str) -> None:
        if self.passed_over.get(name) != reason:
            self.passed_over[name] = reason
            self._context.log.info("passed_over", file=name, detail=reason)

    def cannot_read(self, name: str, error: Exception) -> None:
        self.pass_over(name, f"{_UNREADABLE} ({cause_of(error)}); it is tried again at each poll")

    def is_sendable(self, name: str) -> None:
        """Clears the file's passed-over reason, unless only a successful read can disprove that reason."""
        if not self.passed_over.get(name, _UNREADABLE).startswith((_UNREADABLE, _KEEPS_CHANGING)):
            del self.passed_over[name]

    def ignore(self, name: str, reason: str) -> None:
        """Marks a name as ignored, and logs that once. Names that only fail a glob are not logged."""
        if self.ignored.get(name) != reason:
            self.ignored[name] = reason
            self._context.log.info("ignored", file=name, detail=reason)

    def forget(self, listed: set[str], is_gone: Callable[[str], bool]) -> None:
        self.backlog.drop(list(filter(is_gone, self.backlog.entries.keys() - listed)))
        for known in (self.passed_over, self.ignored, self._deferred):
            for name in filter(is_gone, known.keys() - listed):
                del known[name]
