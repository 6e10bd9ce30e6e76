"""A directory on this machine. Its calls run on threads, since a mount may be slow, or hang."""

import os
import stat
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice

from connectors.contract import (
    LINK_TO_FOLDER,
    NOT_REGULAR,
    FileInfo,
    Folder,
    Found,
    Subfolder,
    UnsupportedError,
    Unusable,
)
from connectors.folders._workers import Workers

_PAGE = 5000
_NAMES_IN_A_CALL = 50


def info_of(found: os.stat_result) -> FileInfo:
    return FileInfo(found.st_mtime_ns, found.st_size, "", found.st_ctime_ns or 1)


class LocalFolder(Folder):
    """Only lists and examines. `LocalFile` reads and settles each file, keeping it open in between."""

    looks_at_once = 100

    def __init__(self, workers: Workers) -> None:
        self._workers = workers

    async def list(self, path: str) -> AsyncIterator[Mapping[str, Found | None]]:
        pages = _pages(path)
        try:
            while page := await self._workers.run(
                partial(next, pages, None), calls=_PAGE // _NAMES_IN_A_CALL
            ):
                yield page
                if len(page) < _PAGE:
                    return
        except BaseException:
            # Dropping the generator closes the directory, which may hang too, so do that on a thread.
            self._workers.run_unwatched([pages].clear)
            raise

    def read(self, path: str, info: FileInfo) -> AsyncIterator[bytes]:
        raise UnsupportedError

    async def look_all(self, paths: Sequence[str]) -> Sequence[Found | Exception]:
        return await self._workers.run(lambda: [*map(_look, paths)], calls=len(paths))

    async def remove(self, path: str, tag: str = "") -> None:
        await self._workers.run(partial(os.unlink, path))

    async def remove_folder(self, path: str) -> None:
        await self._workers.run(partial(os.rmdir, path))


def _pages(path: str) -> Iterator[dict[str, Found | None]]:
    """The last page is not full, and is yielded after the directory has been closed."""
    with os.scandir(path) as entries:
        while len(page := _page(entries)) == _PAGE:
            yield page
    yield page


def _page(entries: Iterator[os.DirEntry[str]]) -> dict[str, Found | None]:
    return {e.name: Subfolder() if e.is_dir(follow_symlinks=False) else None for e in islice(entries, _PAGE)}


def _look(path: str) -> Found | Exception:
    try:
        found = os.stat(path)
    except OSError as error:
        return Unusable(f"a link that leads nowhere ({error.strerror})") if os.path.islink(path) else error
    if stat.S_ISREG(found.st_mode):
        return info_of(found)
    if not stat.S_ISDIR(found.st_mode):
        return NOT_REGULAR
    stamp = (found.st_mtime_ns, found.st_ctime_ns)
    return LINK_TO_FOLDER if os.path.islink(path) else Subfolder(str(found.st_ino), stamp)
