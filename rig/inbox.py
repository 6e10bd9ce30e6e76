"""A directory for the file source, and a well-behaved producer for it."""

import os
import time
from pathlib import Path
from typing import Any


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

    def names(self) -> list[str]:
        """Everything in the directory, dotfiles too."""
        return sorted(os.listdir(self.path))
