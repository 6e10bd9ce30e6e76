"""One version of a file, from reading to removal. No other version is ever removed in its place."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable
from enum import Enum, auto
from typing import NamedTuple

from connectors.contract import FileInfo


class Load(Enum):
    BODY = auto()
    DIGEST = auto()
    """Only the hash, to send a reference to the file."""
    STREAM = auto()
    """For a large file that is unpacked or split: only its hash is kept, and `read` gives its bytes."""
    NOTHING = auto()
    """The file is over the ceiling."""


class Destination(NamedTuple):
    base: str
    """The part of `move_to` before any placeholder. A local one is not recreated: its mount may be gone."""
    folder: str
    name: str
    """The file name to try first."""

    def folders_to_make(self) -> list[str]:
        """The folders from just below `base` down to `folder`."""
        start = len(self.base.rstrip("/")) + 1
        cuts = [at for at in range(start, len(self.folder)) if self.folder[at] == "/"]
        return [self.folder[:at] for at in (*cuts, len(self.folder))] if self.folder != self.base else []


class Placed(NamedTuple):
    path: str
    info: FileInfo


class ShortReadError(OSError):
    def __init__(self, got: int, size: int) -> None:
        gave = f"{got} of" if got < size else "more than"
        super().__init__(f"it gave {gave} its {size} bytes; check its file system or server")


class OpenFile(ABC):
    """Until the file is read, any change of its times counts. After that, only a change of content does.

    A step that fails, even by a timeout, may have taken effect. Each can be called again.
    """

    inode: object = ""
    """Tells this file from another of the same name, size and times, if the file system can."""

    def __init__(self, path: str, info: FileInfo) -> None:
        self.path = path
        """The file's current path."""
        self.info = info
        """The file's details when it was last known to hold the bytes that were read."""
        self.body: bytes | None = None
        self.digest = ""
        self.is_streamed = False
        self.placed: Placed | None = None

    @property
    def is_reference(self) -> bool:
        return bool(self.digest) and not self.is_streamed

    @abstractmethod
    def read(self, offset: int, length: int) -> bytes:
        """Reads from a streamed file. Blocks, and raises `OSError` rather than read another version."""

    @abstractmethod
    def load(self, what: Load) -> Awaitable[FileInfo | None]:
        """Reads the file. Returns None, or its new details if it no longer matches `info`."""

    @abstractmethod
    def has_changed(self) -> Awaitable[bool]:
        """Raises `FileNotFoundError` if the file is gone."""

    @abstractmethod
    def can_be_kept(self) -> Awaitable[bool]:
        """False if the file has changed in a way that no later scan would notice."""

    @abstractmethod
    def claim(self, private: str) -> Awaitable[bool]:
        """Takes the file out of the producer's reach. Then says whether it is the version that was read."""

    @abstractmethod
    def dispose(self, destination: Destination | None) -> Awaitable[bool]:
        """Moves or deletes a claimed file. False if a conditional removal shows that the file has changed."""

    async def claim_and_dispose(self, private: str, destination: Destination | None) -> bool:
        return await self.claim(private) and await self.dispose(destination)

    def close(self) -> None:  # noqa: B027
        """Must not block."""
