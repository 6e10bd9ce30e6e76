"""The stretch of a member that a splitter is looking at."""

from connectors.parts import _streams
from connectors.parts._errors import PartsError, too_long
from connectors.parts._streams import Chunks

_GROWN = 4


class Window:
    def __init__(self, chunks: Chunks, limit: int) -> None:
        self.data = b""
        self.is_last = False
        """Whether `data` reaches the member's end."""
        self.limit = limit
        self._chunks = filter(None, chunks)
        self._put_back: list[bytes] = []
        """Chunks to read again, as a stack: the last is read first."""
        self._line = 1
        self._follows_cr = False
        self._failure: PartsError | None = None

    @property
    def is_grown(self) -> bool:
        return len(self.data) > _GROWN * _streams.CHUNK

    def shrink_to(self, end: int) -> None:
        """Puts back the data read past a long record, which takes far more memory as many short records."""
        data, size = self.data, _streams.CHUNK
        if starts := range(end + size, len(data), size):
            self._put_back += [data[start : start + size] for start in reversed(starts)]
            self.data, self.is_last = data[: starts[0]], False

    def line_at(self, offset: int) -> int:
        data = self.data
        breaks = data.count(b"\n", 0, offset)
        if data.find(b"\r", 0, offset) >= 0:
            breaks += data.count(b"\r", 0, offset) - data.count(b"\r\n", 0, offset)
        return self._line + breaks - (self._follows_cr and offset > 0 and data.startswith(b"\n"))

    def advance(self, used: int, lines: int | None = None) -> None:
        """Drops `used` bytes, keeps the unfinished record, and reads on. `lines` counts those dropped."""
        if used:
            self._line = self.line_at(used) if lines is None else self._line + lines
            self._follows_cr = self.data.endswith(b"\r", 0, used)
            self.data = self.data[used:]
        kept = len(self.data)
        if kept > self.limit:
            raise too_long(self.limit, line=self._line)
        # Double the window, since a long record is rescanned after each read.
        pieces = self._read(max(1, min(kept, self.limit + 1 - kept)))
        if self._failure and not pieces:
            self._failure.line = self.line_at(kept)
            raise self._failure
        self.data = b"".join([self.data, *pieces])

    def _read(self, wanted: int) -> list[bytes]:
        """An error is deferred until the records before it have been yielded."""
        pieces = []
        while wanted > 0 and self._put_back:
            pieces.append(self._put_back.pop())
            wanted -= len(pieces[-1])
        try:
            while wanted > 0 and not self._failure and not self.is_last:
                if chunk := next(self._chunks, None):
                    pieces.append(chunk)
                    wanted -= len(chunk)
                else:
                    self.is_last = True
        except PartsError as error:
            self._failure = error
        return pieces
