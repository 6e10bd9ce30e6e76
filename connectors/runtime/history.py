"""The latest events about messages, kept on disk within a fixed size."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
from structlog.typing import EventDict

from connectors.runtime.logs import json_line

FILE_LIMIT = 8 * 1024 * 1024
"""There are two files: the current one and the one before."""


class History:
    """A convenience, so it is never synced, and what a full disk refuses is let go."""

    def __init__(self, state_dir: Path) -> None:
        self._current = state_dir / "history.jsonl"
        self._previous = state_dir / "history.1.jsonl"
        self._unwritten = bytearray()

    def observe(self, _: Any, __: str, entry: EventDict) -> EventDict:
        """A log processor."""
        if "correlation" in entry:
            # The newline comes first, so that a line torn by a crash spoils no other.
            self._unwritten += b"\n" + json_line(entry)
        return entry

    def flush(self) -> None:
        lines, self._unwritten = self._unwritten, bytearray()
        if not lines:
            return
        with suppress(OSError), open(self._current, "ab", opener=_private) as file:
            file.write(lines)
            if file.tell() > FILE_LIMIT:
                os.replace(self._current, self._previous)

    def entries(self) -> Iterator[dict[str, Any]]:
        """Oldest first."""
        for path in (self._previous, self._current):
            with suppress(FileNotFoundError), path.open("rb") as file:
                for line in file:
                    with suppress(orjson.JSONDecodeError):
                        yield orjson.loads(line)

    def latest(self, size: int) -> Iterator[dict[str, Any]]:
        """Newest first, from the last `size` bytes of the current file."""
        with suppress(FileNotFoundError), self._current.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - size))
            for line in reversed(file.read(size).split(b"\n")):
                with suppress(orjson.JSONDecodeError):
                    yield orjson.loads(line)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
