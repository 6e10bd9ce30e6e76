"""A place that holds files. `connectors.folders` makes a source of one."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from connectors.contract._errors import CredentialError, UnsupportedError

Version: TypeAlias = tuple[int, int, str]
"""A file's mtime in nanoseconds, its size and its tag."""


class FileInfo(NamedTuple):
    mtime_ns: int
    size: int
    tag: str = ""
    """What the server has that changes with the content, such as an ETag. It becomes part of the identity."""
    ctime_ns: int = 0
    """Where the server has it. Unlike the mtime, no writer can set it back."""

    @property
    def version(self) -> Version:
        return self.mtime_ns, self.size, self.tag

    @property
    def changed_ns(self) -> int:
        return self.ctime_ns or self.mtime_ns


class Subfolder(NamedTuple):
    volume: str = ""
    """What differs when another folder has taken its place, as after a lost mount."""
    stamp: object = None
    """What changes when a name is added or removed. Without it, every poll lists."""


class Unusable(NamedTuple):
    reason: str


Found: TypeAlias = FileInfo | Subfolder | Unusable

NOT_REGULAR = Unusable("not a regular file")
LINK_TO_FOLDER = Unusable("a link to a folder, which is not followed")


class Removal(Enum):
    """How a server lets one version of a file be removed, and no other."""

    RENAME = auto()
    """The file gets a private name, and is then compared with what was sent."""
    CONDITIONAL = auto()
    """`remove` and `copy` fail unless the file still has the tag that they are given."""
    NEITHER = auto()


class HostKeyError(CredentialError):
    """The server is not the one that the config names. No login was tried."""


class ChangedError(Exception):
    """The file is no longer the version that was asked for."""


class Folder(ABC):
    """Paths are the server's own, with slashes. Each call connects if it must; the caller sets the deadlines.

    Raise `FileNotFoundError` or another `OSError` for what concerns one path, `ConnectionError` for what
    concerns all, and `CredentialError` for a refused login, which is then never tried again.

        class Shelf(Folder):
            async def list(self, path):
                yield {name: FileInfo(item.mtime_ns, len(item.body)) for name, item in shelves[path].items()}

            async def read(self, path, info):
                yield shelves[dirname(path)][basename(path)].body

    These two are enough for `after = "keep"`.
    """

    proof = ""
    """What the server proves itself with, for `doorstep check`: "host key" or "certificate"."""
    copies_by_itself = False
    """Its `copy` needs no body, so a large file is not loaded for it."""
    looks_at_once = 1
    """How many paths `look_all` should get."""

    @abstractmethod
    def list(self, path: str) -> AsyncIterator[Mapping[str, Found | None]]:
        """The names in one folder, hidden ones too, page by page. For a None, `look` is asked."""

    @abstractmethod
    def read(self, path: str, info: FileInfo) -> AsyncIterator[bytes]:
        """Its bytes. With a tag in `info`, it raises `ChangedError` rather than give another version's."""

    async def look(self, path: str) -> Found:
        """As a listing would show it. Where this is unsupported, the listing is asked."""
        raise UnsupportedError

    async def look_all(self, paths: Sequence[str]) -> Sequence[Found | Exception]:
        """For a folder that can look at many paths in one call."""
        return [await self.look(path) for path in paths]

    async def connect(self) -> None:  # noqa: B027
        """Reaches the server and logs in."""

    async def real_path(self, path: str) -> str:
        """With its links resolved, where the server has any."""
        return path

    async def removal(self, path: str) -> Removal:
        """What the server offers in this folder."""
        return Removal.NEITHER

    async def rename(self, path: str, new_path: str) -> None:
        """The new name was free a moment ago. Where it can, this fails rather than overwrite."""
        raise UnsupportedError("this server cannot rename")

    async def remove(self, path: str, tag: str = "") -> None:
        raise UnsupportedError("this server cannot remove")

    async def write(self, path: str, body: bytes) -> None:
        """For the probe of `doorstep check`, and for a move where nothing can be renamed."""
        raise UnsupportedError("this server cannot write")

    async def copy(self, path: str, info: FileInfo, body: bytes, new_path: str) -> None:
        """`body` is what the file holds, for a server that cannot copy by itself."""
        await self.write(new_path, body)

    async def make_folder(self, path: str) -> None:  # noqa: B027
        """Its parent exists. If the folder does too, any `OSError` may be raised."""

    async def remove_folder(self, path: str) -> None:  # noqa: B027
        """It must fail unless the folder is empty."""

    async def aclose(self) -> None:  # noqa: B027
        """Drops every connection, without waiting for the server. It also follows a call that timed out."""
