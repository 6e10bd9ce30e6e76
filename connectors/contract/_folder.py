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
    """A server's token that changes with the content, such as an ETag. It is part of the identity."""
    ctime_ns: int = 0
    """0 if the server has no ctime. Unlike the mtime, no writer can set it back."""

    @property
    def version(self) -> Version:
        return self.mtime_ns, self.size, self.tag

    @property
    def changed_ns(self) -> int:
        return self.ctime_ns or self.mtime_ns


class Subfolder(NamedTuple):
    volume: str = ""
    """Identifies the folder itself, such as by inode, so that a lost mount is noticed."""
    stamp: object = None
    """A value that changes when a name is added or removed. Without one, every poll lists the folder."""


class Unusable(NamedTuple):
    reason: str


Found: TypeAlias = FileInfo | Subfolder | Unusable

NOT_REGULAR = Unusable("not a regular file")
LINK_TO_FOLDER = Unusable("a link to a folder, which is not followed")


class Removal(Enum):
    """How a server lets one version of a file be removed, and no other."""

    RENAME = auto()
    """The file is renamed to a private name, compared with what was sent, and then removed."""
    CONDITIONAL = auto()
    """`remove` and `copy` fail unless the file still has the tag that they are given."""
    NEITHER = auto()


class HostKeyError(CredentialError):
    """The server is not the one that the config names. No login was tried."""


class ChangedError(Exception):
    """The file is no longer the version that was asked for."""


class Folder(ABC):
    """Paths are the server's own, with slashes. Each call connects if it must; the caller sets the deadlines.

    Raise `FileNotFoundError` or another `OSError` if one path fails, `ConnectionError` if the server does,
    and `CredentialError` for a refused login, which is never retried.

        class Shelf(Folder):
            async def list(self, path):
                yield {name: FileInfo(item.mtime_ns, len(item.body)) for name, item in shelves[path].items()}

            async def read(self, path, info):
                yield shelves[dirname(path)][basename(path)].body

    These two methods are enough for `after = "keep"`.
    """

    proof = ""
    """How the server authenticates itself, for `doorstep check`: "host key" or "certificate"."""
    copies_by_itself = False
    """True if `copy` works on the server and needs no body, so that a large file is not loaded for it."""
    looks_at_once = 1
    """The most paths to pass to one `look_all` call."""

    @abstractmethod
    def list(self, path: str) -> AsyncIterator[Mapping[str, Found | None]]:
        """The entries of one folder, hidden ones too, page by page. For a None value, `look` is called."""

    @abstractmethod
    def read(self, path: str, info: FileInfo) -> AsyncIterator[bytes]:
        """The file's bytes. If `info` has a tag, raises `ChangedError` rather than read another version."""

    async def look(self, path: str) -> Found:
        """One path's details, as `stat` gives them. If unsupported, the parent folder is listed instead."""
        raise UnsupportedError

    async def look_all(self, paths: Sequence[str]) -> Sequence[Found | Exception]:
        """Override this if the server can look at many paths in one call."""
        return [await self.look(path) for path in paths]

    async def connect(self) -> None:  # noqa: B027
        """Reaches the server and logs in."""

    async def real_path(self, path: str) -> str:
        """The path with its links resolved, if the server has links."""
        return path

    async def removal(self, path: str) -> Removal:
        """Which kind of safe removal the server supports in this folder."""
        return Removal.NEITHER

    async def rename(self, path: str, new_path: str) -> None:
        """`new_path` was free a moment ago. If the server allows, fail rather than overwrite."""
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
        """The parent exists. If the folder already exists, any `OSError` may be raised."""

    async def remove_folder(self, path: str) -> None:  # noqa: B027
        """Must fail unless the folder is empty."""

    async def aclose(self) -> None:  # noqa: B027
        """Drops every connection, without waiting for the server. Also called after a timeout."""
