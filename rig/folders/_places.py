"""A folder `in`, with an `archive` beside it, as a producer and an auditor see them."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol


class Place(Protocol):
    archive: str
    """The path for `move_to`."""
    page_size: int

    def settings(self) -> dict[str, Any]: ...

    def put(self, name: str, body: bytes, mtime: float | None = None) -> None: ...

    def remove(self, name: str) -> None: ...

    def files(self) -> dict[str, bytes]: ...

    def archived(self) -> dict[str, bytes]: ...


class Tree:
    """On this machine's disk, whichever server shows it. `as_served` is the server's path for `folder`."""

    page_size = 1000

    def __init__(self, folder: Path, as_served: str, source: dict[str, Any]) -> None:
        self.folder = folder
        self.inbox = folder / "in"
        self.inbox.mkdir(parents=True)
        self.archive = f"{as_served}/archive"
        self._source = {**source, "path": f"{as_served}/in"}
        self._next_mtime = int(time.time()) - 30 * 86_400

    def settings(self) -> dict[str, Any]:
        return dict(self._source)

    def put(self, name: str, body: bytes, mtime: float | None = None) -> None:
        """By rename. By default it is dated well in the past, a second after the one before."""
        self._next_mtime += 1
        (draft := self.folder / "draft").write_bytes(body)
        os.utime(draft, (mtime or self._next_mtime,) * 2)
        (self.inbox / name).parent.mkdir(parents=True, exist_ok=True)
        draft.replace(self.inbox / name)

    def remove(self, name: str) -> None:
        (self.inbox / name).unlink()

    def files(self) -> dict[str, bytes]:
        return _files(self.inbox)

    def archived(self) -> dict[str, bytes]:
        return _files(self.folder / "archive")


def _files(folder: Path) -> dict[str, bytes]:
    files = {}
    for path in (Path(parent, name) for parent, _, names in os.walk(folder) for name in names):
        with suppress(FileNotFoundError):  # A daemon may be at work.
            files[str(path.relative_to(folder))] = path.read_bytes()
    return files
