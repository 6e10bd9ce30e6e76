"""Lists the folder, examines its files, and adds those that are to be sent to the backlog."""

import asyncio
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice

from connectors.contract import Context, FileInfo, Found, Subfolder, Unusable, Version
from connectors.folders._access import Access, cause_of
from connectors.folders._archive import Archive
from connectors.folders._backlog import CLOCK_TICK
from connectors.folders._entry import Entry
from connectors.folders._inventory import Inventory
from connectors.folders._ledger import Ledger
from connectors.folders._listing import Listing
from connectors.folders._markers import Markers
from connectors.folders._names import Names
from connectors.folders._private import PrivateNames, is_private
from connectors.folders._settings import FolderSettings

AT_ONCE = 3200
"""How many names are looked at between two turns of the event loop."""

_TOO_OLD = "older than source.ignore_before"
_LONGEST_SHARED_PATH = 2000
"""In bytes. The ledger's index in PostgreSQL takes no entry over 2,704."""


class Scanner:
    def __init__(
        self,
        settings: FolderSettings,
        context: Context,
        access: Access,
        inventory: Inventory,
        ledger: Ledger,
        names: Names,
        private: PrivateNames,
        markers: Markers,
        archive: Archive,
        is_ours: Callable[[str], bool] | None,
    ) -> None:
        self.stray_markers: set[str] = set()
        """Markers that a crash left under a private name."""
        self.too_new: dict[str, Version] = {}
        """The files that this scan leaves for the next."""
        self._settings = settings
        self._context = context
        self._access = access
        self._inventory = inventory
        self._ledger = ledger
        self._names = names
        self._private = private
        self._markers = markers
        self._archive = archive
        self._is_ours = is_ours
        self._horizon_ns = settings.ignore_before and settings.ignore_before.timestamp() * 1e9
        self._began_ns: float | None = None
        self._left_before: dict[str, Version] = {}
        self._former: dict[str, Entry | None] = {}
        self._lasting = "", time.monotonic()
        """A name that every listing since this time has had, or "" if all of them were empty."""

    def begin(self, *, postpone_newest: bool) -> None:
        """Starts a scan. The files that it finds are not read until `end`, when their order is known.

        A listing may show a new file and miss one made just before it. With `postpone_newest`, files changed
        since the scan began are left for the next scan, so that the order holds.
        """
        self._inventory.let_go = set()
        self._began_ns = time.time_ns() - CLOCK_TICK * 1e9 if postpone_newest else None
        self._left_before, self.too_new = self.too_new, {}

    def end(self) -> None:
        self._inventory.backlog.close_round()
        self._inventory.let_go = None
        self._inventory.changed.set()

    async def list(self) -> Listing:
        listing = Listing(
            self._access, self._settings, self._ledger.present, self._why_not_entered, self._step
        )
        await listing.walk()
        return listing

    async def scan(self) -> Listing:
        """Lists, and looks at the names that are new, or that the listing shows to have changed."""
        inventory, began = self._inventory, time.time() - CLOCK_TICK
        listing = await self.list()
        noted = listing.not_entered.keys() | listing.failed.keys()
        inventory.forget(
            listing.names, lambda n: not (n.startswith("/") or n in noted) and listing.shows_gone(n)
        )
        for name, reason in listing.not_entered.items():
            inventory.ignore(name, reason)
        for name, error in listing.failed.items():
            inventory.pass_over(name, f"a folder that cannot be read ({cause_of(error)}); the others go on")
        self._markers.note_listing(began, listing)
        if self._is_ours:
            self._report_contents(listing)
        new = self._to_look_at(listing)
        # A change in a waiting file shows when it is read. Without `look`, only the listing shows it.
        for name in () if self._access.can_look else listing.told.keys() & inventory.backlog.entries.keys():
            entry, told = inventory.backlog.get(name), listing.told[name]
            if entry and isinstance(told, FileInfo) and told != entry.info:
                inventory.look_again(name, entry)
                inventory.backlog.drop([name])
        await self.examine(new, listing)
        return listing

    async def examine(self, names: Iterable[str], listing: Listing | None = None) -> None:
        """Examines `names`, and every file in `inventory.altered`."""
        inventory = self._inventory
        self._former = dict(inventory.altered)
        inventory.altered.clear()
        try:
            await self._examine_batches(iter(self._former), None)
            await self._examine_batches(iter(names), listing)
        except BaseException:
            inventory.altered |= self._former
            raise

    async def unsent(self, before: float) -> dict[str, Version]:
        """Every wanted file older than `before` that is not in the ledger, whatever it waits for."""
        listing = await self.list()
        names = listing.told if listing.tells_all else listing.names
        wanted = [
            n for n in names if not (is_private(n) or self._names.is_marker(n) or self._names.why_ignored(n))
        ]
        files = {}
        for at in range(0, len(wanted), AT_ONCE):
            for name, found in (await self._details(wanted[at : at + AT_ONCE], listing.told)).items():
                if isinstance(found, FileInfo) and found.mtime_ns < before * 1e9:
                    files[name] = found.version
        return {name: version for name, version in files.items() if not self._ledger.knows(name, version)}

    def _report_contents(self, listing: Listing) -> None:
        """Tells the other replicas once the folder has stayed empty, or kept one name, for a whole lease."""
        (name, since), now = self._lasting, time.monotonic()
        if name not in listing.names and (name or listing.names):
            name, since = self._lasting = next(iter(listing.names), ""), now
        has_lasted = now - since > (self._context.share.lease or 0) + 2 * self._settings.poll_interval
        self._context.status.folder = ("has files" if name else "empty") if has_lasted else ""

    def _to_look_at(self, listing: Listing) -> Sequence[str]:
        """A list, since a set would take four times the memory while the files are examined."""
        new = listing.names.difference(self._ledger.present).difference(self._inventory.backlog.entries)
        return [*new.difference(self._inventory.ignored).union(listing.told)]

    async def _examine_batches(self, names: Iterable[str], listing: Listing | None) -> None:
        while batch := [*islice(names, AT_ONCE)]:
            found = await self._details([*filter(self._is_wanted, batch)], listing.told if listing else {})
            for name in [name for name in found if name.startswith("/")]:
                self._admit_from_archive(name, found.pop(name))
            files = {name: info for name, info in found.items() if self._is_unsent(name, info)}
            needed = {self._names.marker_for(name) for name in files if not is_private(name)}
            there = [marker for marker in needed if marker and (not listing or marker in listing.names)]
            markers = await self._details(there, listing.told if listing else {})
            for name, info in files.items():
                if isinstance(info, FileInfo) and self._is_free(name):
                    self._admit(name, info, markers)
            self._step()
            await asyncio.sleep(0)

    async def _details(self, names: Sequence[str], told: Mapping[str, Found]) -> dict[str, Found | Exception]:
        untold = [name for name in names if name not in told]
        looked = await self._access.look_all([*map(self._settings.path_of, untold)])
        return {name: told[name] for name in names if name in told} | dict(zip(untold, looked, strict=True))

    def _is_free(self, name: str) -> bool:
        inventory = self._inventory
        is_stale = name in (inventory.let_go or ()) and name not in self._former
        return not (is_stale or name in inventory.taken or name in inventory.backlog.entries)

    def _is_wanted(self, name: str) -> bool:
        if not self._is_free(name):
            return False
        if name.startswith("/"):
            return True
        if self._is_ours and not self._is_ours(name):
            return False
        public_name = self._private.public_name(name)
        if self._names.is_marker(public_name):
            if public_name != name:
                self.stray_markers.add(name)
            return False
        if reason := self._names.why_ignored(public_name):
            self._inventory.ignored[name] = reason
        return not reason

    def _is_unsent(self, name: str, found: Found | Exception) -> bool:
        """Whether this is a file that has yet to be sent. Records any reason to ignore it or pass it over."""
        inventory = self._inventory
        if isinstance(found, FileInfo):
            try:
                is_known = self._ledger.knows(name, found.version)
            except Exception as error:
                inventory.cannot_read(name, error)
                return False
            is_too_old = self._horizon_ns and found.mtime_ns < self._horizon_ns and not is_private(name)
            if is_too_old and not is_known:
                inventory.ignored[name] = _TOO_OLD
            else:
                inventory.ignored.pop(name, None)
            if not (is_known or is_too_old):
                return True
            inventory.passed_over.pop(name, None)
        elif isinstance(found, Unusable):
            inventory.ignore(name, found.reason)
        elif not isinstance(found, Subfolder | FileNotFoundError | NotADirectoryError):
            inventory.cannot_read(name, found)
        return False

    def _admit(self, name: str, found: FileInfo, markers: Mapping[str, Found | Exception]) -> None:
        inventory = self._inventory
        reason = inventory.why_deferred(name, found)
        if not (reason or found.size or self._settings.send_empty):
            reason = "empty, so taken for a placeholder; set source.send_empty to send it"
        if self._context.share.group and self._settings.after != "delete":
            reason = reason or _too_long_to_share(f"{self._settings.root}/{name}")
        if reason := reason or (
            None if is_private(name) else self._markers.why_waiting(name, found, markers)
        ):
            return inventory.pass_over(name, reason)
        inventory.is_sendable(name)
        # Postpone each version only once, or a file that is chmodded all the time would never be queued.
        is_newest = self._began_ns and self._began_ns <= found.ctime_ns <= time.time_ns()
        if is_newest and self._left_before.get(name) != found.version:
            self.too_new[name] = found.version
            return inventory.look_again(name, self._former.get(name))
        return None if name in self.too_new else inventory.backlog.add(name, found, self._former.get(name))

    def _admit_from_archive(self, name: str, found: Found | Exception) -> None:
        """Queues an archived file to resend, without a new file's checks. Reading it reports any error."""
        if not (self._archive.is_wanted(name) and self._is_free(name)):
            return  # It was sent while this scan looked at it.
        info = found if isinstance(found, FileInfo) else FileInfo(0, 0)
        if info is found and info.version != self._archive.wanted[name].version:
            self._archive.is_lost(name, "has been changed since it was moved there")
        elif not self._inventory.why_deferred(name, info):
            self._inventory.backlog.add(name, info)

    def _why_not_entered(self, folder: str) -> str | None:
        if not self._settings.recursive:
            return "a subfolder; set source.recursive to read it"
        return self._names.why_not_entered(folder)

    def _step(self) -> None:
        self._context.status.progress += 1


def _too_long_to_share(path: str) -> str | None:
    if len(os.fsencode(path)) <= _LONGEST_SHARED_PATH:
        return None
    return f"its path has over {_LONGEST_SHARED_PATH:,} bytes, which replicas cannot record; shorten it"
