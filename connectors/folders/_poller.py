"""When to scan. A small folder is scanned whole at every poll; a huge one less often, to bound the CPU."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from math import inf

from connectors.contract import (
    STORAGE_ERRORS,
    Context,
    CredentialError,
    SettingError,
    Subfolder,
    is_milestone,
)
from connectors.folders._access import OUTAGES, Access, cause_of
from connectors.folders._backlog import CLOCK_TICK
from connectors.folders._inventory import Inventory
from connectors.folders._ledger import Ledger
from connectors.folders._listing import LimitError, Listing
from connectors.folders._ration import Ration
from connectors.folders._scanner import Scanner
from connectors.folders._settings import FolderSettings

_TICK = 0.5
_LISTING_SHARE = 1 / 20
_LISTING_SAVES = 30.0
"""Idle time of up to this many seconds is credited, so that the next few listings need not wait."""
_SWEEP_SHARE = 1 / 40
_SWEEP_SLICE = 0.1
"""For how many seconds a sweep may keep a new file waiting."""
_SWEEP_STEP = 3200
_COARSEST_MTIME = 2.0


class Poller:
    """A listing finds new names. If it gives no details, a sweep checks the known files, in slices."""

    def __init__(
        self,
        settings: FolderSettings,
        context: Context,
        access: Access,
        inventory: Inventory,
        scanner: Scanner,
        ledger: Ledger,
        prepare: Callable[[], Awaitable[None]],
        tidy: Callable[[], Awaitable[None]],
    ) -> None:
        self.ready = False
        """False until a scan has ended, and while the folder cannot be read."""
        self.is_scanning = False
        self._settings = settings
        self._context = context
        self._access = access
        self._inventory = inventory
        self._scanner = scanner
        self._ledger = ledger
        self._prepare = prepare
        self._tidy = tidy
        self._listings, self._sweeps = Ration(_LISTING_SHARE, _LISTING_SAVES), Ration(_SWEEP_SHARE)
        self._folders = [""]
        self._tells_all = False
        self._unswept: list[str] = []
        self._stamps: object = None
        self._stamps_seen = 0.0
        self._is_quiet = False
        self._failures = 0
        self._next_poll = 0.0

    async def run(self) -> None:
        inventory, wanted = self._inventory, self._inventory.scan_wanted
        while True:
            is_due = wanted.is_set() or time.monotonic() >= self._next_poll
            wanted.clear()
            if is_due:
                self._next_poll = float("inf")
            if is_due or (self.ready and (self._inventory.altered or self._unswept)):
                await self._poll(is_due)
            # Wake between polls only while there are files, since only a known file can need another look.
            is_busy = inventory.altered or inventory.taken or inventory.backlog.entries or self._unswept
            with suppress(TimeoutError):
                async with asyncio.timeout(
                    min(self._next_poll - time.monotonic(), _TICK if is_busy else inf)
                ):
                    await wanted.wait()

    async def survey(self) -> None:
        """One full scan, for commands that inspect the source without delivering."""
        self._scanner.begin(postpone_newest=False)
        if not (await self._scanner.scan()).tells_all:
            await self._scanner.examine([*self._ledger.present])
        self._scanner.end()

    async def look_at_folders(self) -> object:
        """The `Subfolder` details of the known folders, or None if this type of folder has no stamps."""
        if not self._settings.has_stamps:
            return None
        stamps = await self._access.look_all([*map(self._settings.path_of, self._folders)])
        if isinstance(root := stamps[0], Exception):
            raise root
        self._ledger.volume = root.volume if isinstance(root, Subfolder) else ""
        return stamps

    def fail(self, error: Exception) -> None:
        """Records a failure. No file is read until a scan succeeds again."""
        context = self._context
        if isinstance(error, CredentialError):
            context.stop(error)
        self.ready, self._stamps = False, None
        self._listings.end_rest()
        self._failures += 1
        wait = (
            context.backoff.delay(self._failures)
            if isinstance(error, OUTAGES)
            else self._settings.poll_interval
        )
        self._next_poll = time.monotonic() + wait
        context.status.trouble = self.explained(error)
        if is_milestone(self._failures) and not isinstance(error, CredentialError):
            context.log.warning("source_unavailable", detail=context.status.trouble)

    async def _poll(self, is_due: bool) -> None:
        context, scanner, failures = self._context, self._scanner, self._failures
        self.is_scanning = True
        try:
            await self._prepare()
            scanner.begin(postpone_newest=not context.once)
            is_whole = await self._scan(is_due)
            scanner.end()
            if scanner.too_new and not self._inventory.backlog.entries:
                # Files left out for being a clock tick too new should not have to wait for the next poll.
                await asyncio.sleep(2 * CLOCK_TICK)
                scanner.begin(postpone_newest=True)
                await self._list() if self._listings.is_due else await scanner.examine(())
                scanner.end()
            await self._tidy()
        except Exception as error:
            self.fail(error)
        else:
            if is_whole and failures == self._failures:
                if failures:
                    context.log.info("source_available")
                self.ready, self._failures, context.status.trouble = True, 0, None
            if is_due:
                self._next_poll = min(self._next_poll, time.monotonic() + self._settings.poll_interval)
        self.is_scanning = False
        self._inventory.changed.set()

    async def _scan(self, is_due: bool) -> bool:
        """Returns True if it listed the folder, or the last listing is known to be current."""
        if self._context.once and self.ready:
            await self._scanner.examine(())
            return False
        begins_sweep = is_due and not self._unswept and self._sweeps.is_due
        if not (await self._may_have_new_names() or begins_sweep):
            await self._scanner.examine(())
        elif self._listings.is_due:
            await self._list()
        else:
            self._is_quiet = False
            if not self._inventory.backlog.entries:
                self._next_poll = min(self._next_poll, time.monotonic() + _TICK)
            return False
        if begins_sweep and not self._tells_all:
            inventory = self._inventory
            self._unswept = [*self._ledger.present, *inventory.ignored, *inventory.passed_over]
        # The first scan sweeps without a pause, so that `--once` misses no change.
        while self._unswept and (self._sweeps.is_due or not self.ready):
            await self._sweep_a_slice()
        return True

    async def _list(self) -> None:
        with self._listings.spending():
            listing = await self._scanner.scan()
            self._folders, self._tells_all = listing.folders, listing.tells_all
            self._is_quiet &= not (self._scanner.too_new or listing.failed)
            self._tidy_ledger(listing)

    async def _sweep_a_slice(self) -> None:
        with self._sweeps.spending():
            until = time.monotonic() + _SWEEP_SLICE
            while self._unswept and time.monotonic() < until:
                await self._scanner.examine(self._unswept[-_SWEEP_STEP:])
                del self._unswept[-_SWEEP_STEP:]

    async def _may_have_new_names(self) -> bool:
        """False if the folders' times have been unchanged for longer than their resolution."""
        now = time.monotonic()
        if (stamps := await self.look_at_folders()) is None:
            return True
        if stamps != self._stamps:
            self._stamps, self._stamps_seen, self._is_quiet = stamps, now, False
        was_quiet, self._is_quiet = self._is_quiet, now - self._stamps_seen > _COARSEST_MTIME
        return not was_quiet

    def _tidy_ledger(self, listing: Listing) -> None:
        # A failure only delays forgetting. Settling meets the same error, and reports it.
        with suppress(*STORAGE_ERRORS):
            self._ledger.reconcile(listing.names, listing.shows_gone, self._settings.forget_after)

    def explained(self, error: Exception) -> str:
        place = self._settings.location
        if isinstance(error, SettingError | CredentialError):
            return f"{place} {error}" if isinstance(error, SettingError) else str(error)
        remedy = "It is tried again at each poll"
        if isinstance(error, OSError) and not isinstance(error, LimitError):
            remedy = self._settings.outage_remedy
        return f"Cannot read {place} ({cause_of(error)}). {remedy}; nothing is forgotten meanwhile."
