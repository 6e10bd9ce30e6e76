"""A journal whose unsent events outlast the process.

Each event is in the history under a sequence number, and a bookmark file holds the last number that was sent.
The events after the bookmark are queued again at the next start.
"""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import orjson

from connectors.contract import Answer, Log
from connectors.runtime.history import FILE_LIMIT, History
from connectors.runtime.history.lines import LARGEST_SEQ, journal_line, journal_part
from connectors.runtime.small_files import rewrite
from gateway_client import Door, Journal


class Bookmark(NamedTuple):
    done: int
    """Every event up to this number is sent or dropped."""
    dropped: int = 0
    """How many dropped events no daemon has yet reported in its log."""
    gaps: int = 0
    """How many later numbers are missing from the history, and were already counted as dropped."""


class DamagedBookmarkError(Exception):
    pass


class _Unsent(NamedTuple):
    seq: int
    line: bytes


def read_bookmark(state_dir: Path) -> Bookmark | None:
    path = _bookmark_file(state_dir)
    with suppress(OSError, orjson.JSONDecodeError):
        if not path.exists():
            return None
        match orjson.loads(path.read_bytes()):
            case {"done": int(done), "dropped": int(dropped), "gaps": int(gaps)}:
                if all(0 <= number < LARGEST_SEQ for number in (done, dropped, gaps)):
                    return Bookmark(done, dropped, gaps)
    raise DamagedBookmarkError(
        f"{path} is damaged. A start writes it anew, and sends the latest events to the journal once more."
    )


class DurableJournal(Journal):
    """With `silent` nobody reads the log, so the count of dropped events is left for the next daemon."""

    def __init__(self, door: Door, history: History, state_dir: Path, log: Log, *, silent: bool) -> None:
        super().__init__(door, self._report_trouble)
        self._history = history
        self._file = _bookmark_file(state_dir)
        self._log = log
        self._silent = silent
        self._last = 0
        """The number of the newest event."""
        self._inherited: list[int] = []
        """The numbers of the events that earlier runs left unsent."""
        self._resume(state_dir)

    def add(self, line: bytes) -> int:
        """Queues an event for sending, and returns its sequence number, which the history must store."""
        self.enqueue(line)
        self._last += 1
        return self._last

    def on_progress(self, unsent: int) -> None:
        done = self._done(unsent)
        self._save(Bookmark(done, self.dropped, _gaps(done, self._last, unsent)))

    def on_close(self, unsent: int) -> None:
        self._history.flush()
        kept = self._unsent_after(self._done(unsent)) if unsent else []
        self.dropped += max(0, unsent - len(kept))
        if kept:
            self._log.warning("journal_behind", unsent=len(kept), detail="They are sent at the next start.")
        if self.dropped:
            self._log.warning("journal_dropped", dropped=self.dropped)
        done, last = (kept[0].seq - 1, kept[-1].seq) if kept else (self._last, self._last)
        self._save(Bookmark(done, self.dropped if self._silent else 0, _gaps(done, last, len(kept))))

    def _resume(self, state_dir: Path) -> None:
        damage = []
        try:
            bookmark = read_bookmark(state_dir)
        except DamagedBookmarkError as error:
            bookmark, damage = None, [str(error)]
        unsent = self._unsent_after(bookmark.done if bookmark else 0)
        for line in [*damage, *self._history.damage]:
            self._log.warning("history_damaged", detail=line)
        done, dropped, known_gaps = bookmark or Bookmark(unsent[0].seq - 1 if unsent else 0)
        self._inherited = [event.seq for event in unsent]
        self._last = unsent[-1].seq if unsent else done
        self.dropped = dropped + max(0, _gaps(done, self._last, len(unsent)) - known_gaps)
        for event in unsent:
            self.enqueue(event.line)
        if not bookmark:
            self._save(Bookmark(done))  # Create the file now: a disk that fills later has no room.

    def _done(self, unsent: int) -> int:
        """The sequence number before the oldest unsent event. Only an earlier run's numbers have gaps."""
        inherited = unsent - (self._last - self._inherited[-1]) if self._inherited else 0
        return self._inherited[-inherited] - 1 if inherited > 0 else self._last - unsent

    def _unsent_after(self, done: int) -> list[_Unsent]:
        """The events after `done`, oldest first. One history file has more than the queue can take."""
        unsent = []
        with suppress(OSError):
            for entry in self._history.latest(FILE_LIMIT):
                seq = entry.get("seq", 0)
                if seq > done:
                    unsent.append(_Unsent(seq, journal_line(journal_part(entry))))
                elif done and seq == done:
                    break
        return unsent[::-1]

    def _save(self, bookmark: Bookmark) -> None:
        rewrite(self._file, bookmark._asdict())

    def _report_trouble(self, answer: Answer) -> None:
        self._log.warning("journal_unavailable", detail=f"{answer}. Delivery goes on.", dropped=self.dropped)


def _gaps(done: int, last: int, present: int) -> int:
    """Counts missing sequence numbers: events that were damaged, never written, or rotated away."""
    return max(0, last - done - present)


def _bookmark_file(state_dir: Path) -> Path:
    return state_dir / "journal.json"
