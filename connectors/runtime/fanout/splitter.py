"""Reads a parent's parts in a thread, and makes a message of each."""

import asyncio
import hashlib
import io
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from connectors.contract import Bulk, Message
from connectors.parts import Part, PartsError, PartsSettings, parts_of
from connectors.runtime.fanout.delivery import Piece
from gateway_client.template import OF_A_FILE, Values

_BYTES_IN_A_TURN = 1024 * 1024
_PARTS_IN_A_TURN = 128
"""Handing work to a thread costs as much as parsing many records, so each turn reads several parts."""


def is_part(message: Message) -> bool:
    return "part" in message.values


def as_only_part(message: Message) -> Message:
    """Gives an unsplit message the `{member}` and `{part}` values that the templates expect of a part."""
    return replace(message, values={**message.values, "member": message.filename or "", "part": "1"})


class _Reader(io.RawIOBase):
    def __init__(self, parent: Bulk) -> None:
        self.bytes_read = 0
        self.offset = 0
        self.is_abandoned = False
        self._parent = parent

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self.offset, io.SEEK_END: self._parent.size}[whence]
        self.offset = max(0, origin + offset)
        return self.offset

    def readinto(self, buffer: Any) -> int:
        if self.is_abandoned:
            raise OSError("it is no longer wanted")
        length = min(len(buffer), self._parent.size - self.offset)
        chunk = self._parent.read(self.offset, length) if length > 0 else b""
        if len(chunk) < length:
            raise OSError(f"it ends before its {self._parent.size:,} bytes")
        buffer[: len(chunk)] = chunk
        self.offset += len(chunk)
        self.bytes_read += len(chunk)
        return len(chunk)


class Splitter:
    def __init__(
        self, parent: Bulk, correlation: str, settings: PartsSettings, limits: Sequence[Sequence[int]]
    ) -> None:
        """`limits` is a list of (batch, ceiling). The first cuts the parts, and each later one cuts them
        finer.
        """
        (batch, ceiling), *finer = limits
        head = self._head = parent.head
        self.size = parent.size
        self.member = ""
        """The archive member that the latest part came from."""
        self.records = 0
        self.parts = 0
        self._correlation = correlation
        self._reader = _Reader(parent)
        stream = io.BufferedReader(self._reader)
        self._parts = parts_of(
            stream, head.filename, head.content_type, settings, batch=batch, ceiling=ceiling
        )
        for batch, ceiling in finer:
            self._parts = _cut_again(self._parts, settings, batch, ceiling)
        self._error: Exception | None = None
        # Take the values from the parent: a part of an archive has its member's file name.
        lookup = Values(head, correlation, "").of
        self._values = {n: value for n in OF_A_FILE if (value := lookup(n)) is not None} | dict(head.values)

    @property
    def offset(self) -> int:
        return self._reader.offset

    @property
    def bytes_read(self) -> int:
        return self._reader.bytes_read

    def abandon(self) -> None:
        """Ends the thread's work at its next read."""
        self._reader.is_abandoned = True

    async def next(self) -> Iterator[Piece] | None:
        """The next few parts, or None at the end. An error is raised only after the parts before it."""
        parts = [] if self._error else await asyncio.to_thread(self._read)
        if self._error and not parts:
            raise self._error
        return map(self._piece, parts) if parts else None

    def _read(self) -> list[Part]:
        parts, size = [], 0
        try:
            for part in self._parts:
                parts.append(part)
                size += len(part.body)
                if size >= _BYTES_IN_A_TURN or len(parts) >= _PARTS_IN_A_TURN:
                    break
        except Exception as error:
            self._error = error
        return parts

    def _piece(self, part: Part) -> Piece:
        head, place = self._head, f"#{part.member}#{part.first}"
        values = {**self._values, "member": part.member or head.filename or "", "part": str(part.first)}
        filename = _file_name(part.member) if part.member else head.filename
        message = Message(
            head.identity + place,
            part.body,
            part.content_type,
            filename,
            head.headers,
            values,
            head.picked_at,
        )
        correlation = hashlib.sha256(ascii(self._correlation + place).encode()).hexdigest()[:32]
        start = self.records
        self.member, self.records, self.parts = part.member, start + part.count, self.parts + 1
        return Piece(message, correlation, start, self.records)


def _cut_again(parts: Iterator[Part], settings: PartsSettings, batch: int, ceiling: int) -> Iterator[Part]:
    """Subdivides parts by smaller limits. Each is parsed as it was sent: JSON as a bare array, and both JSON
    and XML as UTF-8.
    """
    as_sent: dict[str | None, dict[str, None]] = {
        "json": {"at": None, "encoding": None},
        "xml": {"encoding": None},
    }
    settings = settings.model_copy(update={"unpack": False, **as_sent.get(settings.split, {})})
    for part in parts:
        smaller: list[Part] = []
        if part.count > 1:
            with suppress(PartsError):
                smaller = [
                    *parts_of(
                        io.BytesIO(part.body), None, part.content_type, settings, batch=batch, ceiling=ceiling
                    )
                ]
        if sum(each.count for each in smaller) != part.count:
            yield part
            continue
        for each in smaller:
            yield Part(part.member, part.first + each.first - 1, each.count, each.body, part.content_type)


def _file_name(member: str) -> str:
    """A member's name without folders, so that an endpoint cannot take it for a path."""
    name = posixpath.basename(member.replace("\\", "/"))
    return name if name.strip(".") else "member"
