"""Appends events to the current file, rotates the files, and reads them back."""

import asyncio
import errno
import os
import re
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from connectors.runtime.disk import size_of, space_at
from connectors.runtime.history.archive import Archive, segments_in
from connectors.runtime.history.index import matching, slices
from connectors.runtime.history.lines import Entry, is_torn, parse
from connectors.runtime.history.names import Glob, names_in
from connectors.runtime.history.sieve import Sieve

FILE_LIMIT = 8 * 1024 * 1024
"""The size of each of the two latest files. Older files go to the archive."""
_SMALLEST_FILE_LIMIT = 64 * 1024
_SHARE_OF_ROOM = 8
"""Where space is short, each file takes at most an eighth of what the disk has left for the history."""
_TIDY_EVERY = 60.0
_FILES_IN_AN_AGE = 8
_LINES_TRIED = 8
_CHUNK = 64 * 1024
_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class History:
    """Lines are written but never synced, so they survive the death of the process, not of the machine."""

    def __init__(self, state_dir: Path, archive: Archive | None = None) -> None:
        """A reader needs no `archive`. A writer without one keeps only the two latest files."""
        self._archive = archive
        self._tidy_at = 0.0
        self._current = state_dir / "history.jsonl"
        self._previous = state_dir / "history.1.jsonl"
        self._unwritten: list[bytes] = []
        self._file: int | None = None
        self._size = 0
        self._limit = FILE_LIMIT
        self._damaged_lines: Counter[Path] = Counter()
        self._damaged_files: list[Path] = []

    def write(self, line: bytes) -> None:
        self._unwritten.append(line)
        self.flush()

    def write_soon(self, line: bytes) -> None:
        """Queues a line. The lines of one turn of the event loop share a write, before any later task."""
        if not self._unwritten:
            asyncio.get_running_loop().call_soon(self.flush)
        self._unwritten.append(line)

    def flush(self) -> None:
        """Writes the queued lines. If the disk refuses they are discarded, since deliveries must go on."""
        if not self._unwritten:
            return
        lines = b"".join(self._unwritten)
        self._unwritten.clear()
        try:
            self._append(lines)
        except OSError as error:
            # The history itself may be what takes the space, as under a quota.
            with suppress(OSError):
                if error.errno in _NO_SPACE and self._free_space():
                    self._append(lines)

    def tidy(self) -> None:
        """Removes events that are too old or over the size limit. Cheap to call: a thread does the work."""
        if not self._archive or time.monotonic() < self._tidy_at:
            return
        keep_for = self._archive.keep_for
        with suppress(OSError):
            # Events expire a file at a time, so rotate a quiet connector's file before it spans too long.
            if (first := self._first_event()) and first < time.time() - keep_for / _FILES_IN_AN_AGE:
                self._rotate()
        with suppress(OSError):
            if self._previous.stat().st_mtime < time.time() - keep_for:
                self._previous.unlink()
        if self._archive.tidy_soon():
            self._tidy_at = time.monotonic() + min(_TIDY_EVERY, keep_for / _FILES_IN_AN_AGE)

    def close(self) -> None:
        """Closes the file. The next write reopens it, and so notices a removed file or a fuller disk."""
        self.flush()
        self._close_file()

    def make_room(self) -> None:
        """Removes files that take over half of their disk, as those written by an older version may."""
        with suppress(OSError):
            total = space_at(self._current.parent).total
            for path in (self._previous, self._current):
                if total < 2 * (size_of(self._previous) + size_of(self._current)):
                    path.unlink(missing_ok=True)

    def entries(self, containing: Collection[str] = (), most_files: int | None = None) -> Iterator[Entry]:
        """The events, oldest first. Damaged lines are left out, and noted in `damage`.

        `containing` narrows them, though not exactly. Included is every message whose identity or correlation
        has one of those texts as whole words, with its parts and the daemon's own events nearby. `most_files`
        limits the search of the archive to that many files, the newest that may have a match.
        """
        sieve = Sieve(containing)
        segments = segments_in(self._current.parent)
        if most_files is not None:
            newest = (segment for segment in reversed(segments) if sieve.may_be_in(segment))
            segments = [*islice(newest, most_files)][::-1]
        for segment in filter(sieve.may_be_in, segments):
            if (lines := segment.read()) is None:
                self._damaged_files.append(segment.packed)
            yield from self._parsed(segment.packed, sieve.sift(lines or b""))
        for path in (self._previous, self._current):
            with suppress(FileNotFoundError):
                yield from self._parsed(path, sieve.sift(path.read_bytes()))

    def names(self, glob: Glob) -> Iterator[str]:
        """The names of the messages that match, newest first. A name may come more than once."""
        for path in (self._current, self._previous):
            with suppress(FileNotFoundError):
                yield from _matching(path.read_bytes(), glob)
        for segment in reversed(segments_in(self._current.parent)):
            indexed = matching(segment.names, glob)
            yield from _matching(segment.read() or b"", glob) if indexed is None else indexed

    def latest(self, size: int) -> Iterator[Entry]:
        """Entries, newest first, from about the last `size` bytes."""
        for path in (self._current, self._previous):
            with suppress(FileNotFoundError), path.open("rb") as file:
                yield from self._parsed(path, _lines_backwards(file, size))
                size -= os.fstat(file.fileno()).st_size

    @property
    def damage(self) -> list[str]:
        """One line for each file in which reading has met damage."""
        return [
            f"{path} is damaged: {count} of its lines cannot be read, and the rest is used. "
            "No message is affected, and newer events replace the file in time."
            for path, count in self._damaged_lines.items()
        ] + [
            f"{path} is damaged, and its events are left out. No message is affected."
            for path in self._damaged_files
        ]

    def _parsed(self, path: Path, lines: Iterable[bytes]) -> Iterator[Entry]:
        for line in lines:
            if entry := parse(line):
                yield entry
            elif line.strip() and not is_torn(line):
                self._damaged_lines[path] += 1

    def _append(self, lines: bytes) -> None:
        file = self._open() if self._file is None else self._file
        if self._size and self._size + len(lines) > self._limit:
            self._rotate()
            file = self._open()
        if os.write(file, lines) < len(lines):
            os.ftruncate(file, self._size)
            raise OSError(errno.ENOSPC, "the disk took only a part of the lines")
        self._size += len(lines)

    def _open(self) -> int:
        with open(self._current, "a+b", buffering=0, opener=_private) as file:
            _end_last_line(file)
            self._size = file.seek(0, os.SEEK_END)
            room = space_at(self._current.parent).free + self._size + size_of(self._previous)
            self._limit = min(FILE_LIMIT, max(_SMALLEST_FILE_LIMIT, room // _SHARE_OF_ROOM))
            self._file = os.dup(file.fileno())
        return self._file

    def _first_event(self) -> float | None:
        with self._current.open("rb") as file:
            entry = next(filter(None, map(parse, islice(file, _LINES_TRIED))), None)
        return datetime.fromisoformat(entry["time"]).timestamp() if entry else None

    def _free_space(self) -> bool:
        if self._archive and self._archive.free_space():
            return True
        if self._size <= _SMALLEST_FILE_LIMIT:
            return False
        self._previous.unlink(missing_ok=True)
        self._rotate()
        return True

    def _rotate(self) -> None:
        self._close_file()
        self._size = 0
        # If lack of space has shrunk the file limit, there is no room for an archive either.
        if self._archive and self._limit == FILE_LIMIT and self._previous.exists():
            with suppress(OSError):
                self._archive.take(self._previous)
            self._tidy_at = 0
        os.replace(self._current, self._previous)

    def _close_file(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with suppress(OSError):
                os.close(file)


def _matching(lines: bytes, glob: Glob) -> Iterator[str]:
    # Search only for plain ASCII, since any other character may be escaped in a line.
    plain = [text.encode() for literal in glob.literals for text in re.findall(r"[\w.-]+", literal, re.ASCII)]
    for block in reversed([*slices(lines, _CHUNK)]):
        if all(text in block for text in plain):
            yield from glob.among("\n".join(reversed(names_in(block))))


def _end_last_line(file: BinaryIO) -> None:
    """Removes a torn last line, which would count as damage once other lines follow it."""
    end = file.seek(0, os.SEEK_END)
    file.seek(max(0, end - _CHUNK))
    if not (unfinished := file.read().rpartition(b"\n")[2]):
        return
    if is_torn(unfinished):
        file.truncate(end - len(unfinished))
    else:
        file.write(b"\n")


def _lines_backwards(file: BinaryIO, size: int) -> Iterator[bytes]:
    """The whole lines in about the last `size` bytes, each with its newline if it has one."""
    end = position = file.seek(0, os.SEEK_END)
    partial = b""
    while position and end - position < size:
        length = min(_CHUNK, position)
        position = file.seek(position - length)
        lines = BytesIO(file.read(length) + partial).readlines()
        partial = lines.pop(0) if position and lines else b""
        yield from reversed(lines)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
