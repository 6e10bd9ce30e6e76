"""Caches a value read from a file. While the file is unchanged, each use costs one `stat`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

Value = TypeVar("Value")

_CLOCK_TICK = 1.0


class Watched(Generic[Value]):
    def __init__(self, path: Path, read: Callable[[], Value]) -> None:
        self._path = path
        self._read = read
        self._known: tuple[tuple[int, ...], Value] | None = None

    def get(self) -> Value:
        try:
            stat = self._path.stat()
        except OSError:
            return self._read()  # Fails too, but with a better explanation.
        version = (stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size)
        if self._known and self._known[0] == version:
            return self._known[1]
        # A file changed just now may change again within the file system's clock tick, unseen.
        still = abs(time.time() - stat.st_ctime) > _CLOCK_TICK
        value = self._read()
        self._known = (version, value) if still else None
        return value
