"""Remembers each unsettled message's progress, so that a sink does not get again what it has accepted.

Most writes are not synced, since lost progress only causes repeats. Stale progress is the danger: a new
message with the same fingerprint (a look-alike) could claim it, and never reach a sink. So progress is reused
only for a message that is shown to be the same.
"""

import asyncio
import time
from collections.abc import Callable, Collection

from connectors.contract import Log, RawItem, is_milestone
from connectors.runtime.errors import ExitError
from connectors.runtime.fanout.progress import Progress, ProgressStore

KEPT_FOR = 7 * 24 * 3600
"""Seconds for which progress is kept after the source has stopped offering its message."""


class Ledger:
    def __init__(self, store: ProgressStore, log: Log, write_every: int) -> None:
        """Writes after `write_every` marks, which bounds the repeats after a crash beyond those in flight."""
        self.trouble: str | None = None
        self._store = store
        self._log = log
        self._write_every = write_every
        self._all: dict[str, Progress] = {}
        self._awaited: dict[str, list[Progress]] = {}
        """The progress of messages that are back at their source, by fingerprint."""
        self._in_use: dict[Progress, Callable[[], None]] = {}
        """Progress being worked on, with a callback that fills in its fingerprint. That is too costly to do
        for every message, so it waits until the progress has to be kept.
        """
        self._changed: dict[Progress, int] = {}
        self._marks = 0
        self._finishing: set[Progress] = set()
        self._obsolete: set[str] = set()
        self._is_write_due = False
        self._failures = 0
        for progress in store.open():
            self._all[progress.correlation] = progress
            self._await(progress)

    def close(self) -> None:
        self._store.close(is_complete=self.write())

    def find(self, raw: RawItem) -> Progress | None:
        """The progress of an item that was picked up before, if there is any."""
        if not self._awaited:
            return None
        if raw.returned is False and not raw.serial:
            self._stop_awaiting_look_alikes(raw.line)  # Redeliveries precede new messages, so none is left.
            return None
        return next(
            (known for known in self._awaited.get(raw.fingerprint, ()) if _belongs_to(known, raw)), None
        )

    def reserve(self, progress: Progress) -> None:
        """Keeps a look-alike from claiming the progress of a message that is back and waits for its turn."""
        self._stop_awaiting(progress)

    def unreserve(self, correlation: str, *, is_settled: bool) -> None:
        """Undoes `reserve`, for a message whose job ended before it was divided."""
        if (progress := self._all.get(correlation)) and progress not in self._in_use:
            self.discard(progress) if is_settled else self._await(progress)

    def begin(self, correlation: str, raw: RawItem | None, stamp: Callable[[], None]) -> Progress:
        """The message's earlier progress, or a new one if `raw` may be a look-alike.

        `await_return` or `discard` must follow.
        """
        progress = self._all.get(correlation)
        if progress in self._in_use or (progress and raw and not _belongs_to(progress, raw)):
            self.discard(progress)
            progress = None
        if progress:
            self._stop_awaiting(progress)
        else:
            progress = self._all[correlation] = Progress(correlation)
        self._in_use[progress] = stamp
        return progress

    def mark(self, progress: Progress, sink: str, start: int, end: int) -> None:
        if not progress.has(sink, start, end):
            progress.add(sink, start, end)
            self.touch(progress)
            if self._marks >= self._write_every:
                self._write_soon()

    def touch(self, progress: Progress) -> None:
        if self._is_current(progress):
            self._changed[progress] = self._changed.get(progress, 0) + 1
            self._marks += 1

    def finishing(self, progress: Progress, *, perishable: bool = True) -> None:
        """Call before settling. Saved progress that a look-alike could claim is deleted first."""
        self._finishing.add(progress)
        progress.perishable = perishable
        if progress.saved_at and progress.perishable and not progress.serial:
            self._obsolete.add(progress.correlation)
            self._write_soon()

    def await_return(self, progress: Progress) -> None:
        """Keeps the progress of a message that is back at its source, or parked."""
        self._finishing.discard(progress)
        if stamp := self._in_use.pop(progress, None):
            stamp()
            self.restore(progress)

    def restore(self, progress: Progress) -> None:
        """Makes progress claimable again, even discarded progress whose message may not have been settled."""
        if self._all.setdefault(progress.correlation, progress) is progress:
            self._await(progress)
            if progress.done:
                self.touch(progress)
                self._write_soon()

    def discard(self, progress: Progress) -> None:
        self._finishing.discard(progress)
        self._in_use.pop(progress, None)
        self._marks -= self._changed.pop(progress, 0)
        if self._is_current(progress):
            self._stop_awaiting(progress)
            del self._all[progress.correlation]
            if progress.saved_at:
                self._obsolete.add(progress.correlation)

    def keep_for_replay(self, correlation: str) -> None:
        """Keeps a parked message's progress for a replay only. If the source resends it, that starts over."""
        if (progress := self._all.get(correlation)) and progress not in self._in_use:
            self._make_unclaimable(progress)

    def forget_sink(self, sink: str) -> None:
        """Forgets what a sink has accepted, because the sink has lost it."""
        for progress in self._all.values():
            if progress.done.pop(sink, None):
                self.touch(progress)

    def source_moved_on(self, line: str | None, still_stored: Callable[[], Collection[str]]) -> None:
        """Expires old progress, once the source has redelivered all that it will.

        `still_stored` gives the correlations of parked messages and safety copies, whose progress stays.
        """
        self._stop_awaiting_look_alikes(line)
        idle = [
            known for known in self._all.values() if known not in self._in_use and line in (None, known.line)
        ]
        if old := [
            known for known in idle if known.saved_at < time.time() - KEPT_FOR and known not in self._changed
        ]:
            stored = still_stored()
            for progress in old:
                self.touch(progress) if progress.correlation in stored else self.discard(progress)

    def write(self, *, synced: bool = False) -> bool:
        """Writes all changes. False if the disk refused: delivery goes on, and the next call tries again."""
        self._is_write_due = False
        # Leave out a broker's message that is being acknowledged, which is quick. Removing a file may be
        # slow.
        changed = [each for each in self._changed if not (each.perishable and each in self._finishing)]
        if not (changed or self._obsolete):
            return True
        now = time.time()
        for progress in changed:
            if stamp := self._in_use.get(progress):
                stamp()
            progress.saved_at = now
        try:
            self._store.write(changed, self._obsolete, synced=synced)
        except ExitError as error:
            self.trouble, self._failures = str(error), self._failures + 1
            if is_milestone(self._failures):
                self._log.warning("state_unwritable", detail=self.trouble)
            return False
        self.trouble, self._failures = None, 0
        self._obsolete.clear()
        self._marks -= sum(map(self._changed.pop, changed))
        return True

    def pin(self, progress: Progress) -> bool:
        """Writes and syncs now, so that a message's split limits are on disk before any part is sent."""
        self.touch(progress)
        return self.write(synced=True)

    def _write_soon(self) -> None:
        """Schedules a write that runs before any task created later, such as the next attempt or a settle."""
        if not self._is_write_due:
            self._is_write_due = True
            asyncio.get_running_loop().call_soon(lambda: self._is_write_due and self.write())

    def _is_current(self, progress: Progress) -> bool:
        return self._all.get(progress.correlation) is progress

    def _stop_awaiting_look_alikes(self, line: str | None) -> None:
        for progress in [known for alike in self._awaited.values() for known in alike]:
            if progress.perishable and not progress.serial and line in (None, progress.line):
                self._make_unclaimable(progress)

    def _make_unclaimable(self, progress: Progress) -> None:
        self._stop_awaiting(progress)
        progress.fingerprint = ""
        if progress.saved_at:
            self.touch(progress)

    def _await(self, progress: Progress) -> None:
        if progress.fingerprint and progress not in self._awaited.get(progress.fingerprint, ()):
            self._awaited.setdefault(progress.fingerprint, []).append(progress)

    def _stop_awaiting(self, progress: Progress) -> None:
        alike = self._awaited.get(progress.fingerprint, [])
        if progress in alike:
            alike.remove(progress)
            if not alike:
                del self._awaited[progress.fingerprint]


def _belongs_to(progress: Progress, raw: RawItem) -> bool:
    if progress.fingerprint != raw.fingerprint or progress.line != raw.line:
        return False
    if progress.serial and raw.serial:
        return progress.serial == raw.serial
    count = progress.deliveries
    return raw.returned is not False and (raw.is_same_as_accepted(count) or raw.is_same_as_removed(count))
