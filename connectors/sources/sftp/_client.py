"""Files and folders over an SFTP session, in as few round trips as any server allows."""

import asyncio
import os
from collections.abc import AsyncGenerator, Awaitable
from typing import Any

from connectors.sources.sftp._packets import NO_ATTRIBUTES, Attributes, Kind, string, uint32, uint64
from connectors.sources.sftp._session import Session

_PIECE = 32 * 1024
_PIECES_AT_ONCE = 16
_ONE_REPLY = 16 * 1024
"""Every server returns at least this much in one reply, unless the file ends."""
_TO_READ = uint32(0x01) + NO_ATTRIBUTES
_TO_CREATE = uint32(0x02 | 0x08 | 0x20) + NO_ATTRIBUTES
"""Write, create, and refuse a taken name."""


class Client(Session):
    async def names(self, path: str) -> AsyncGenerator[list[tuple[bytes, Attributes]], None]:
        handle = await self.open(Kind.OPENDIR, _path(path))
        try:
            while (names := await self.ask(Kind.READDIR, handle)) is not None:
                yield names
        finally:
            self.close_handle(handle)

    async def read(self, path: str, size: int) -> AsyncGenerator[bytes, None]:
        """Reads to the file's real end. `size` only guides how much to request at once."""
        handle, offset, piece = await self.open(Kind.OPEN, _path(path) + _TO_READ), 0, _PIECE
        asked: list[tuple[int, asyncio.Future[bytes | None]]] = []
        try:
            if size < _ONE_REPLY:
                # Ask for one byte extra, so that a single reply also shows that the file ends there.
                if not (data := await self._read_at(handle, 0, size + 1)):
                    return
                yield data
                if (offset := len(data)) == size:
                    return
            while True:
                spans = _spans(offset, size, piece)
                asked, pieces = [(length, self._read_at(handle, at, length)) for at, length in spans], []
                for length, reply in asked:
                    pieces.append(data := await reply or b"")
                    if len(data) != length:
                        # A short read is the server's limit. Later replies would leave a gap, so ask again.
                        piece = len(data)
                        break
                _cancel(asked)
                if chunk := b"".join(pieces):
                    offset += len(chunk)
                    yield chunk
                if not data:
                    return
        finally:
            _cancel(asked)
            self.close_handle(handle)

    async def create(self, path: str, body: bytes) -> None:
        handle = await self.open(Kind.OPEN, _path(path) + _TO_CREATE)
        try:
            for start in range(0, len(body), _PIECE * _PIECES_AT_ONCE):
                offsets = range(start, len(body), _PIECE)[:_PIECES_AT_ONCE]
                writes = [handle + uint64(at) + string(body[at : at + _PIECE]) for at in offsets]
                await asyncio.gather(*(self.ask(Kind.WRITE, fields) for fields in writes))
        except BaseException:
            self.close_handle(handle)
            raise
        await self.ask(Kind.CLOSE, handle)  # Some servers store the file only at CLOSE.

    async def real_path(self, path: str) -> str:
        names = await self.ask(Kind.REALPATH, _path(path))
        return os.fsdecode(names[0][0]) if names else path

    def stat(self, path: str) -> Awaitable[Attributes]:
        return self.ask(Kind.STAT, _path(path))

    def lstat(self, path: str) -> Awaitable[Attributes]:
        return self.ask(Kind.LSTAT, _path(path))

    def rename(self, path: str, new_path: str) -> Awaitable[None]:
        """The standard RENAME refuses an existing name. OpenSSH's `posix-rename` would overwrite."""
        return self.ask(Kind.RENAME, _path(path) + _path(new_path))

    def remove(self, path: str) -> Awaitable[None]:
        return self.ask(Kind.REMOVE, _path(path))

    def make_folder(self, path: str) -> Awaitable[None]:
        return self.ask(Kind.MKDIR, _path(path) + NO_ATTRIBUTES)

    def remove_folder(self, path: str) -> Awaitable[None]:
        return self.ask(Kind.RMDIR, _path(path))

    def _read_at(self, handle: bytes, offset: int, length: int) -> asyncio.Future[bytes | None]:
        return self.ask(Kind.READ, handle + uint64(offset) + uint32(length))


def _path(path: str) -> bytes:
    return string(os.fsencode(path))


def _spans(offset: int, size: int, piece: int) -> list[tuple[int, int]]:
    """The next offsets and lengths to request. The last, past `size`, should meet the end of the file."""
    spans = [(at, min(piece, size - at)) for at in range(offset, size, piece)[:_PIECES_AT_ONCE]]
    return [*spans, (max(offset, size), piece)][:_PIECES_AT_ONCE]


def _cancel(asked: list[tuple[int, asyncio.Future[Any]]]) -> None:
    for _, reply in asked:
        reply.cancel()
