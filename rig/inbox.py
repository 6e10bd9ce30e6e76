"""A directory for the file source, and a well-behaved producer for it."""

import fcntl
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rig.waiting import wait_until


class Inbox:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.path.mkdir(parents=True, exist_ok=True)
        self._next_mtime = int(time.time()) - 30 * 86_400

    def source(self, **overrides: Any) -> dict[str, Any]:
        """A daemon's `[source]` table that polls this directory quickly."""
        return {
            "type": "file",
            "path": str(self.path),
            "poll_interval": "50ms",
            "min_age": "50ms",
            **overrides,
        }

    def put(self, name: str, body: bytes, *, mtime: float | None = None) -> Path:
        """Add or replace a file by rename.

        By default it is dated well in the past, a second after the one before: that fixes the order and gives
        a replacement a new identity.
        """
        if mtime is None:
            mtime = self._next_mtime = self._next_mtime + 1
        draft = self.path / ".draft"
        draft.write_bytes(body)
        os.utime(draft, (mtime, mtime))
        return draft.replace(self.path / name)

    def rewrite(self, name: str, body: bytes) -> None:
        """Write over a file in place and put its mtime back, as a coarse clock would have it."""
        before = (self.path / name).stat()
        with (self.path / name).open("r+b") as file:
            file.write(body)
        os.utime(self.path / name, ns=(before.st_atime_ns, before.st_mtime_ns))

    @contextmanager
    def busy(self, name: str) -> Iterator[None]:
        """Make a non-blocking open of the file fail, even for root, by holding a lease on it."""
        with (self.path / name).open("r+b") as file:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the default signal would end us
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            yield

    def names(self) -> list[str]:
        """Everything in the directory, dotfiles too."""
        return sorted(os.listdir(self.path))

    def wait_for_names(self, *names: str) -> None:
        """Wait until the directory holds these and nothing else."""
        wait_until(lambda: self.names() == sorted(names), f"the inbox to hold just {names}")
