"""Streams of bytes, as chunks and as the files that `zipfile` and `tarfile` want."""

import io
from collections.abc import Iterator
from typing import IO

CHUNK = 128 * 1024

Chunks = Iterator[bytes]


class OutageError(Exception):
    """Wraps the stream's own OSError, which `zipfile` would otherwise mistake for a damaged archive."""

    def __init__(self, error: OSError) -> None:
        self.error = error


class OverBudgetError(Exception):
    """A library tried to load more of an archive's index than its budget allows."""


class _Budgeted:
    budget: int | None = None
    """How many more bytes may be read."""

    def _spend(self, size: int) -> None:
        if self.budget is not None:
            self.budget -= size
            if self.budget < 0:
                raise OverBudgetError


class Seekable(_Budgeted):
    """Keeps a damaged archive's bad offsets from the stream, so that any OSError from it is an outage."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._position = 0
        stream.seek(0, io.SEEK_END)
        self.size = self._stream_position = stream.tell()

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            raise OSError("before the start")  # As a file does: `zipfile` relies on it.
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        left = max(self.size - self._position, 0)
        wanted = left if size < 0 else min(size, left)
        self._spend(wanted)
        pieces = []
        try:
            if wanted and self._stream_position != self._position:
                self._stream.seek(self._position)
            while wanted:
                piece = self._stream.read(wanted)
                if not piece:
                    raise OSError("the message became shorter while it was read")
                pieces.append(piece)
                wanted -= len(piece)
                self._stream_position = self._position = self._position + len(piece)
        except OSError as error:
            raise OutageError(error) from None
        return b"".join(pieces)

    def chunks(self) -> Chunks:
        self.seek(0)
        while chunk := self.read(CHUNK):
            yield chunk


class Forward(_Budgeted):
    """Presents chunks as a file that can only seek forward."""

    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks
        self._current = io.BytesIO()
        self._position = 0

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> int:
        for _ in self.take(position - self._position):
            pass
        return self._position

    def read(self, size: int) -> bytes:
        self._spend(max(size, 0))
        return b"".join(self.take(size))

    def take(self, size: int) -> Chunks:
        """The next `size` bytes, or as many as there are."""
        while size > 0:
            if piece := self._current.read(min(size, CHUNK)):
                size -= len(piece)
                self._position += len(piece)
                yield piece
            elif (chunk := next(self._chunks, None)) is not None:
                self._current = io.BytesIO(chunk)
            else:
                return
