"""When to scan. A small directory is read whole at every poll; a huge one, as often as is cheap."""

import asyncio
import os
import sqlite3
import time
from contextlib import suppress

from connectors.contract import SettingError, is_milestone
from connectors.folders._backlog import CLOCK_TICK
from connectors.sources.file._directory import Directory, cause_of
from connectors.sources.file._neighbours import Neighbours

_REST_FACTOR = 20
"""Scanning takes at most one part in this many of the time."""
_LONGEST_SWEEP_GAP = 20.0
_COARSEST_MTIME = 2.0


class Poller:
    def __init__(self, directory: Directory, neighbours: Neighbours) -> None:
        self.ready = False
        """False during a scan, when the backlog's order is not yet known, and while scans fail."""
        self._directory = directory
        self._neighbours = neighbours
        self._stamp: tuple[int, ...] | None = None
        self._stamp_seen = 0.0
        self._quiet = False
        self._swept_at = -float("inf")
        self._sweep_gap = 0.0
        self._failures = 0

    async def poll(self) -> None:
        directory, context = self._directory, self._directory.context
        try:
            self._neighbours.join()
            await self._scan_if_due()
        except Exception as error:
            self._stamp, self._swept_at = None, -float("inf")
            self._failures += 1
            self.ready &= not isinstance(error, SettingError)
            context.status.trouble = self._explained(error)
            if is_milestone(self._failures):
                context.log.warning("source_unavailable", detail=context.status.trouble)
        else:
            if self._failures:
                context.log.info("source_available")
            self.ready, self._failures, context.status.trouble = True, 0, None
        directory.changed.set()

    def _explained(self, error: Exception) -> str:
        path = self._directory.settings.path
        if isinstance(error, SettingError):
            return f"{path} {error}"
        remedy = "Mount it again, or let this user read it"
        if not isinstance(error, OSError):
            remedy = "It is tried again at each poll"
        return f"Cannot read {path} ({cause_of(error)}). {remedy}; nothing is forgotten meanwhile."

    async def _scan_if_due(self) -> None:
        directory = self._directory
        began = time.monotonic()
        if directory.backlog.head():
            # New files could not go yet anyway.
            sweep = began - self._swept_at >= self._sweep_gap
            if not sweep:
                return
        else:
            sweep = began - self._swept_at >= min(self._sweep_gap, _LONGEST_SWEEP_GAP)
        if not self._may_have_new_names(began) and not sweep:
            directory.consider_altered()
            return
        self.ready = False
        listed, skipped = await directory.scan(thorough=sweep, skip_newest=not directory.context.once)
        if sweep:
            self._tidy_ledger(listed)
            self._swept_at = time.monotonic()
            self._sweep_gap = (self._swept_at - began) * _REST_FACTOR
        if skipped and not directory.backlog.entries:
            # A file that was too new by a hair should not wait out a long poll_interval.
            await asyncio.sleep(2 * CLOCK_TICK)
            await directory.scan(thorough=False, skip_newest=True)
        self._quiet &= not skipped
        for marker in directory.stray_markers - directory.taken:
            if directory.settings.after != "keep":
                with suppress(OSError):
                    await directory.disposal.dispose(marker)
        directory.stray_markers.clear()

    def _may_have_new_names(self, now: float) -> bool:
        """The directory's own mtime tells, once it has stood for longer than its own resolution."""
        found = os.stat(self._directory.prefix)
        stamp = (found.st_ino, found.st_mtime_ns, found.st_ctime_ns)
        if stamp != self._stamp:
            self._stamp, self._stamp_seen, self._quiet = stamp, now, False
        was_quiet, self._quiet = self._quiet, now - self._stamp_seen > _COARSEST_MTIME
        return not was_quiet

    def _tidy_ledger(self, listed: set[str]) -> None:
        directory = self._directory
        # This only puts off forgetting. Settling meets the same error, and reports it.
        with suppress(sqlite3.Error):
            directory.ledger.reconcile(listed, directory.settings.forget_after)
