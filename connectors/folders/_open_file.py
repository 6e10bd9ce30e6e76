"""One version of a file, from reading it to removing it and no other."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable
from enum import Enum, auto
from typing import NamedTuple

from connectors.contract import FileInfo


class Load(Enum):
    BODY = auto()
    DIGEST = auto()
    """For a reference to it."""
    STREAM = auto()
    """It is taken apart, and too large to hold: only its digest is kept, and `read` gives its bytes."""
    NOTHING = auto()
    """It is over the ceiling."""


class Destination(NamedTuple):
    base: str
    """The part of `move_to` that has no placeholder. If that is gone, as with its mount, it is not made."""
    folder: str
    name: str
    """The one to try first."""

    def folders_to_make(self) -> list[str]:
        """From the one below `base` down to `folder`."""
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
    """What tells it from another file of the same name, size and times, where anything does."""

    def __init__(self, path: str, info: FileInfo) -> None:
        self.path = path
        """Where it is now."""
        self.info = info
        """Its details when it was last known to hold what was read."""
        self.body: bytes | None = None
        self.digest = ""
        self.is_streamed = False
        self.placed: Placed | None = None

    @property
    def is_reference(self) -> bool:
        return bool(self.digest) and not self.is_streamed

    @abstractmethod
    def read(self, offset: int, length: int) -> bytes:
        """Of a streamed file. It blocks, and raises `OSError` rather than give another version's bytes."""

    @abstractmethod
    def load(self, what: Load) -> Awaitable[FileInfo | None]:
        """If it is no longer as `info` has it, gives its details instead."""

    @abstractmethod
    def has_changed(self) -> Awaitable[bool]:
        """Raises `FileNotFoundError` if it is gone."""

    @abstractmethod
    def can_be_kept(self) -> Awaitable[bool]:
        """False if it has changed in a way that no later scan would see."""

    @abstractmethod
    def claim(self, private: str) -> Awaitable[bool]:
        """Takes it out of the producer's reach, and only then checks that it is the one that was read."""

    @abstractmethod
    def dispose(self, destination: Destination | None) -> Awaitable[bool]:
        """Moves or deletes a claimed file. False if it has changed, on a server where only this can tell."""

    async def claim_and_dispose(self, private: str, destination: Destination | None) -> bool:
        return await self.claim(private) and await self.dispose(destination)

    def close(self) -> None:  # noqa: B027
        """Does not wait."""
