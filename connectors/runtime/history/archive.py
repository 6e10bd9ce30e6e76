"""The older part of the history: compressed files, each with an index of the names in it.

A file joins as `history/N.jsonl`. A thread makes `N.names` and `N.jsonl.gz` of it, and then removes it.
"""

import gzip
import os
import threading
import time
import traceback
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from connectors.runtime.disk import size_of, space_at
from connectors.runtime.history.index import index_of

_SHARE_OF_ROOM = 4
"""When space is short, the archive takes at most a quarter of the space that is available to it."""
_LATEST_FILES = 16 * 1024 * 1024
"""The bytes to allow for the two latest files, which are outside the archive."""


class Segment(NamedTuple):
    plain: Path

    @property
    def packed(self) -> Path:
        return self.plain.with_suffix(".jsonl.gz")

    @property
    def names(self) -> Path:
        return self.plain.with_suffix(".names")

    @property
    def files(self) -> tuple[Path, ...]:
        return self.plain, self.packed, self.names

    def read(self) -> bytes | None:
        """The segment's lines, or None if its file is damaged."""
        with suppress(FileNotFoundError):
            return self.plain.read_bytes()
        try:
            return gzip.decompress(self.packed.read_bytes())
        except FileNotFoundError:
            return b""
        except (OSError, EOFError, zlib.error):
            return None


def segments_in(state_dir: Path) -> list[Segment]:
    """The archive's segments, oldest first."""
    folder = state_dir / "history"
    with suppress(FileNotFoundError):
        numbers = {name.partition(".")[0] for name in os.listdir(folder)}
        return [
            Segment(folder / f"{number}.jsonl") for number in sorted(filter(str.isdecimal, numbers), key=int)
        ]
    return []


class Archive:
    def __init__(self, state_dir: Path, keep_for: float, max_size: int) -> None:
        self.keep_for = keep_for
        self._state_dir = state_dir
        self._max_size = max_size - _LATEST_FILES
        self._is_tidying = False

    def take(self, file: Path) -> None:
        """Moves a file into the archive, as its newest segment. Raises `OSError`."""
        earlier = segments_in(self._state_dir)
        (folder := self._state_dir / "history").mkdir(mode=0o700, exist_ok=True)
        file.rename(folder / f"{int(earlier[-1].plain.stem) + 1 if earlier else 1}.jsonl")

    def tidy_soon(self) -> bool:
        """Starts `tidy` in a thread. False if the previous one is still running."""
        if self._is_tidying:
            return False
        if os.path.exists(self._state_dir / "history"):
            jobs, self._is_tidying = _packer(), True
            jobs.put(self._tidy_in_turn)
        return True

    def _tidy_in_turn(self) -> None:
        try:
            self.tidy()
        finally:
            self._is_tidying = False

    def tidy(self) -> None:
        with suppress(OSError):
            for segment in segments_in(self._state_dir):
                if segment.plain.exists():
                    _pack(segment)
        with suppress(OSError):
            self._prune()

    def free_space(self) -> bool:
        """Frees space on a full disk by removing the oldest segment. False if there is none."""
        for segment in segments_in(self._state_dir)[:1]:
            _remove(segment)
            return True
        return False

    def _prune(self) -> None:
        segments = segments_in(self._state_dir)
        sizes = [sum(map(size_of, segment.files)) for segment in segments]
        total = sum(sizes)
        limit = min(self._max_size, (space_at(self._state_dir).free + total) // _SHARE_OF_ROOM)
        for segment, size in zip(segments, sizes, strict=True):
            if total <= limit and _last_event(segment) > time.time() - self.keep_for:
                break
            _remove(segment)
            total -= size


@cache
def _packer() -> SimpleQueue[Callable[[], None]]:
    """One thread packs for the life of the process.

    glibc gives each new thread one of many heaps, and each heap would keep the 12 MB that packing takes.
    """
    jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def work() -> None:
        while True:
            try:
                jobs.get()()
            except Exception:  # Such as a MemoryError. The segment stays unpacked until the next try.
                traceback.print_exc()

    threading.Thread(target=work, daemon=True).start()
    return jobs


def _last_event(segment: Segment) -> float:
    return next((file.stat().st_mtime for file in (segment.plain, segment.packed) if file.exists()), 0)


def _remove(segment: Segment) -> None:
    for file in segment.plain.parent.glob(f"{segment.plain.stem}.*"):
        file.unlink(missing_ok=True)


def _pack(segment: Segment) -> None:
    """Indexes and compresses a segment. The plain file is removed last, so a crash loses nothing."""
    lines, written = segment.plain.read_bytes(), segment.plain.stat().st_mtime
    for file, content in ((segment.names, index_of(lines)), (segment.packed, gzip.compress(lines, 1))):
        with file.open("wb") as output:
            output.write(content)
            output.flush()
            os.fsync(output.fileno())
    os.utime(segment.packed, (written, written))
    segment.plain.unlink()
