"""Cuts a broker's bytes into frames, in linear time and bounded memory."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from connectors.sources.stomp._errors import IntakeError
from connectors.sources.stomp._headers import HEADER_LIMIT, HeaderSieve, parse_block
from gateway_client import MEMORY_GUARD

SPOOL_LIMIT = 512 * 1024 * 1024
"""A body over the memory guard is kept on disk, up to the most that RabbitMQ can carry."""

_SPILL_SIZE = 64 * 1024
_COMMANDS = (b"MESSAGE", b"RECEIPT", b"ERROR", b"CONNECTED")
_HEARTBEATS = re.compile(rb"[\r\n]*")
_LENGTH = re.compile(r" *[0-9]{1,18} *")
_HEADERS_END = re.compile(rb"\n\r?\n")


@dataclass(slots=True)
class Frame:
    command: str
    headers: dict[str, str]
    body: bytes | None = None
    """None if the body is over the memory guard."""
    size: int = 0
    spool: BinaryIO | None = None
    """A temporary file with a body that is over the memory guard, unless that could not be written."""
    flaw: str | None = None
    """Why the frame cannot be posted: the end of its body is a guess, or a header in use is too large."""


class FrameReader:
    """`used_headers` are those that the settings name. They are kept even from an oversized header block."""

    def __init__(
        self, scratch: Path, memory_guard: int = MEMORY_GUARD, used_headers: Sequence[str] = ()
    ) -> None:
        self.messages_begun = 0
        self._scratch = scratch
        self._memory_guard = memory_guard
        self._used_headers = used_headers
        self._buffer = bytearray()
        self._in_headers = False
        """A message's headers are arriving, and `messages_begun` has counted it."""
        self._sieve: HeaderSieve | None = None
        self._frame: Frame | None = None
        """The frame whose body is arriving. Its `size` counts the bytes already spilled from the buffer."""
        self._announced: int | None = None
        self._searched = 0
        self._ending = b"\0"
        """What ends a frame. Most brokers add a line feed, which tells the end from a NUL in the body."""

    @property
    def mid_frame(self) -> bool:
        return bool(self._frame or self._sieve or self._buffer)

    @property
    def unfinished(self) -> Frame | None:
        """The frame whose headers are here, and whose body is not."""
        return self._frame

    def feed(self, data: bytes) -> Iterator[Frame]:
        self._buffer += data
        while frame := self._frame or self._read_headers():
            end = self._end_of_body(frame)
            if end is None:
                self._spill_if_large(frame)
                return
            yield self._finish(frame, end)

    def stop_waiting(self) -> Iterator[Frame]:
        """After only heartbeats have come for a while, ends a frame whose content-length is too large."""
        if self._frame and self._announced and self._buffer.endswith(b"\n") and b"\0\n" in self._buffer:
            last_nul = self._buffer.rindex(0)
            if _HEARTBEATS.fullmatch(self._buffer, last_nul + 1):
                self._frame.flaw, self._announced = "it is shorter than its content-length header says", None
                yield from self.feed(b"")

    def _read_headers(self) -> Frame | None:
        self._frame = self._sift_headers(self._sieve) if self._sieve else self._parse_headers()
        if not self._frame:
            return None
        self._searched, self._announced, self._in_headers = 0, None, False
        if (length := self._frame.headers.get("content-length")) is not None:
            if _LENGTH.fullmatch(length):
                self._announced = int(length)
            else:
                self._frame.flaw = "its content-length header is not a number"
        return self._frame

    def _parse_headers(self) -> Frame | None:
        buffer = self._buffer
        del buffer[: self._after_heartbeats(0)]
        if not self._may_start_frame(0):
            raise IntakeError(
                "it sent something that is not STOMP", "Check the port, and whether it needs TLS."
            )
        if not self._in_headers and buffer.startswith(b"MESSAGE"):
            self._in_headers = True
            self.messages_begun += 1
        # A NUL does not end the headers: brokers pass one through unescaped in a header's value.
        end = _HEADERS_END.search(buffer, max(self._searched - 2, 0), HEADER_LIMIT)
        if end:
            frame = Frame(*parse_block(buffer[: end.start()]))
            del buffer[: end.end()]
            return frame
        if len(buffer) < HEADER_LIMIT:
            self._searched = len(buffer)
            return None
        command = bytes(buffer[: buffer.index(b"\n")])
        del buffer[: len(command) + 1]
        self._sieve = HeaderSieve(command, self._used_headers)
        return self._sift_headers(self._sieve)

    def _sift_headers(self, sieve: HeaderSieve) -> Frame | None:
        if not sieve.consume(self._buffer):
            return None
        self._sieve = None
        frame = Frame(*parse_block(sieve.block))
        if names := sieve.too_large:
            frame.flaw = f"its {names[0]} header is over 1 MiB"
        return frame

    def _end_of_body(self, frame: Frame) -> int | None:
        buffer = self._buffer
        if self._announced is not None:
            end = self._announced - frame.size
            if len(buffer) <= end:
                return None
            if buffer[end] == 0 and self._may_start_frame(end + 1):
                return end
            frame.flaw, self._announced = "it does not end where its content-length header says", None
        while (end := buffer.find(0, self._searched)) >= 0:
            if end + len(self._ending) > len(buffer):
                self._searched = end
                return None
            if buffer.startswith(self._ending, end) and self._may_start_frame(end + 1):
                return end
            frame.flaw = frame.flaw or "it has a NUL in its body and no content-length header"
            self._searched = end + 1
        self._searched = len(buffer)
        return None

    def _after_heartbeats(self, position: int) -> int:
        beats = _HEARTBEATS.match(self._buffer, position)
        return beats.end() if beats else position

    def _may_start_frame(self, position: int) -> bool:
        start = self._after_heartbeats(position)
        if start == len(self._buffer) or self._buffer.startswith(b"MESSAGE\n", start):
            return True
        word, newline, _ = bytes(self._buffer[start : start + 12]).partition(b"\n")
        word = word.removesuffix(b"\r")
        return word in _COMMANDS or (not newline and any(command.startswith(word) for command in _COMMANDS))

    def _spill_if_large(self, frame: Frame) -> None:
        count = self._searched if self._announced is None else len(self._buffer)
        large = max(self._announced or 0, frame.size + count) > self._memory_guard
        # Spill only in chunks, so that `stop_waiting` can find the end of a short body with a huge length.
        if large and count >= min(_SPILL_SIZE, self._memory_guard):
            self._spill(frame, count)

    def _spill(self, frame: Frame, count: int) -> None:
        spool, frame.spool = frame.spool, None
        with suppress(OSError):
            if not (spool or frame.size):
                spool = tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115
            if spool and frame.size + count <= SPOOL_LIMIT:
                spool.write(self._buffer[:count])
                spool.flush()
                frame.spool = spool
        frame.size += count
        del self._buffer[:count]
        self._searched = 0

    def _finish(self, frame: Frame, end: int) -> Frame:
        if frame.command == "CONNECTED" and self._buffer.startswith(b"\0\n", end):
            self._ending = b"\0\n"
        if frame.size or end > self._memory_guard:
            self._spill(frame, end)
            end = 0
        else:
            with memoryview(self._buffer) as view:
                frame.body, frame.size = bytes(view[:end]), end
        del self._buffer[: end + 1]
        self._frame, self._searched = None, 0
        return frame
