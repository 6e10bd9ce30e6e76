"""One version of a file on a server, removed by whichever safe means the server has."""

import asyncio
import hashlib
import os
import posixpath
import tempfile
import time
import weakref
from contextlib import aclosing, suppress
from pathlib import Path

from connectors.contract import ChangedError, Context, FileInfo, Removal
from connectors.folders._access import OUTAGES, Access, cause_of
from connectors.folders._open_file import Destination, Load, OpenFile, Placed, ShortReadError
from connectors.folders._private import free_names

_FRESH = 0.25
"""Within this time of reading a file, skip the check for changes before renaming it."""


class _Spool:
    """A nameless file in the scratch folder. It is closed when the last reference to it goes."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, chunk: bytes) -> None:
        try:
            self._file.write(chunk)
            self._file.flush()
        except OSError as error:
            raise OSError(f"it must fit in {self._folder} to be taken apart: {error.strerror}") from None

    def read(self, offset: int, length: int) -> bytes:
        return os.pread(self._file.fileno(), length, offset)


class RemoteFile(OpenFile):
    def __init__(self, path: str, info: FileInfo, access: Access, removal: Removal, context: Context) -> None:
        super().__init__(path, info)
        self._access = access
        self._folder = access.folder
        self._removal = removal
        self._context = context
        self._spool: _Spool | None = None
        """A streamed file is downloaded first, since a parser seeks, and may pause for hours between reads.
        """
        self._read_at = 0.0
        self._may_be_renamed = self._is_claimed = False
        self._may_be_at: str | None = None
        """The archive path of the last move, which may have taken effect even if the call failed."""

    async def load(self, what: Load) -> FileInfo | None:
        got = self.info.size
        if what is not Load.NOTHING:
            try:
                got = await self._read(what)
            except ChangedError:
                return await self._look()
        is_proven = self.info.tag and what is not Load.NOTHING
        if got != self.info.size or (self._access.can_look and not is_proven):
            if not self._is_same(found := await self._look()):
                return found
            if got != self.info.size:
                raise ShortReadError(got, self.info.size)
        self._read_at = time.monotonic()
        return None

    def read(self, offset: int, length: int) -> bytes:
        if not (spool := self._spool):  # This reference keeps the descriptor from being reused meanwhile.
            raise FileNotFoundError(self.path)
        return spool.read(offset, length)

    def close(self) -> None:
        self._spool = None

    async def has_changed(self) -> bool:
        return not self._is_same(await self._look())

    async def can_be_kept(self) -> bool:
        return True

    async def claim(self, private: str) -> bool:
        with suppress(FileNotFoundError, ChangedError):
            self._is_claimed = self._is_claimed or await self._claim(private)
        return self._is_claimed

    async def dispose(self, destination: Destination | None) -> bool:
        try:
            if destination and not self.placed:
                self.placed = await self._place(destination)
            if not (self.placed and self._removal is Removal.RENAME):
                with suppress(FileNotFoundError):
                    await self._access.call(self._folder.remove, self.path, self.info.tag)
        except ChangedError:
            # Some stores fail the condition for an object that is gone, as after a lost reply to a removal.
            return not await self._access.is_taken(self.path)
        return True

    async def _read(self, what: Load) -> int:
        """Returns how many bytes came. Stops early once they exceed the expected size."""
        chunks, digest, got = [], None if what is Load.BODY else hashlib.sha256(), 0
        spool = self._spool = _Spool(self._context.scratch) if what is Load.STREAM else None
        self.is_streamed = spool is not None
        async with aclosing(self._access.read(self.path, self.info)) as stream:
            async for chunk in stream:
                if (got := got + len(chunk)) > self.info.size:
                    break
                digest.update(chunk) if digest else chunks.append(chunk)
                if spool:
                    spool.append(chunk)
                    self._context.status.progress += 1
        self.body, self.digest = (None, digest.hexdigest()) if digest else (b"".join(chunks), "")
        return got

    @property
    def _was_read(self) -> bool:
        return self.body is not None or self.is_streamed

    async def _look(self) -> FileInfo:
        if not isinstance(found := await self._access.look(self.path), FileInfo):
            raise FileNotFoundError(self.path)
        return found

    def _is_same(self, found: FileInfo) -> bool:
        if self.info.tag:
            return (found.tag, found.size) == (self.info.tag, self.info.size)
        return found.version == self.info.version

    async def _claim(self, private: str) -> bool:
        if self._removal is Removal.CONDITIONAL:
            return True
        if self._removal is Removal.NEITHER:
            # The file could still be replaced between this check and its removal, hence `names_are_unique`.
            return not await self.has_changed() if self.info.tag else await self._matches_body()
        if self._may_be_renamed and self.path != private and await self._access.is_taken(private):
            self.path = private
        if self.path != private:
            # Check first: renaming a newer version, perhaps in mid-upload, is safe but disturbs its writer.
            is_doubtful = self._was_read and time.monotonic() - self._read_at > _FRESH
            if is_doubtful and self._access.can_look and await self.has_changed():
                return False
            self._may_be_renamed = True
            await self._access.call(self._folder.rename, self.path, private)
            self.path = private
        return await self._matches_body()

    async def _matches_body(self) -> bool:
        """Whether the file still has the bytes that were sent. A server's times are too coarse to tell."""
        if self.is_streamed:
            digest = hashlib.sha256()
            async with aclosing(self._access.read(self.path, self.info)) as stream:
                async for chunk in stream:
                    digest.update(chunk)
                    self._context.status.progress += 1
            return digest.hexdigest() == self.digest
        if self.body is None:
            return True
        offset = 0
        async with aclosing(self._access.read(self.path, self.info)) as stream:
            async for chunk in stream:
                if not self.body.startswith(chunk, offset):
                    return False
                offset += len(chunk)
        return offset == len(self.body)

    async def _place(self, destination: Destination) -> Placed | None:
        """Moves or copies the file into the archive. None if the file has gone."""
        is_copied = self._removal is not Removal.RENAME
        if placed := await self._earlier_place(is_copied):
            return placed
        has_made_folders, names = False, free_names(destination.name)
        path = posixpath.join(destination.folder, next(names))
        while True:
            if await self._access.is_taken(path):
                path = posixpath.join(destination.folder, next(names))
                continue
            self._may_be_at = path
            try:
                return await (self._copy_to(path) if is_copied else self._rename_to(path))
            except OUTAGES:
                raise
            except OSError as error:
                self._may_be_at = None
                if await self._access.is_taken(path):
                    continue
                if not await self._access.is_taken(self.path):
                    return None
                if has_made_folders:
                    remedy = (
                        "see that the folder is there, or can be made, and that this account may write to it"
                    )
                    raise OSError(f"it cannot be moved to {path} ({cause_of(error)}); {remedy}") from None
            has_made_folders = True
            for folder in (destination.base, *destination.folders_to_make()):
                await self._make(folder)

    async def _earlier_place(self, is_copied: bool) -> Placed | None:
        """Where the previous attempt put the file, if that attempt took effect."""
        if not (path := self._may_be_at):
            return None
        if not is_copied:
            return None if await self._access.is_taken(self.path) else Placed(path, self.info)
        found = await self._access.look(path)
        return Placed(path, found) if isinstance(found, FileInfo) and found.size == self.info.size else None

    async def _rename_to(self, path: str) -> Placed:
        await self._access.call(self._folder.rename, self.path, path)
        return Placed(path, self.info)

    async def _copy_to(self, path: str) -> Placed:
        if not self._was_read:
            await self._read(Load.BODY)  # A marker, which is otherwise never read.
        body = self.body or b""
        if self.is_streamed and not self._folder.copies_by_itself:
            body = await asyncio.to_thread(self.read, 0, self.info.size)
        await self._access.call(self._folder.copy, self.path, self.info, body, path)
        if not (placed := await self._earlier_place(is_copied=True)):
            raise ConnectionError(f"the copy at {path} did not arrive whole")
        return placed

    async def _make(self, folder: str) -> None:
        try:
            await self._access.call(self._folder.make_folder, folder)
        except OUTAGES:
            raise
        except OSError:
            pass  # The folder may exist already. If it does not, the move reports that.
