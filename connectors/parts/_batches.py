"""Puts records together into documents."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from connectors.parts._errors import too_long
from connectors.parts._part import Part

LARGEST_BATCH = 8 * 1024 * 1024


@dataclass(frozen=True, eq=False, slots=True)
class Frame:
    """The text that surrounds records: a CSV header, a JSON array's brackets or an XML element's tags."""

    opening: bytes
    closing: bytes = b""


class Run(NamedTuple):
    """Consecutive records that have the same frames. The outermost frame comes first."""

    frames: tuple[Frame, ...]
    records: list[bytes]


class Document(NamedTuple):
    runs: Iterator[Run]
    content_type: str
    joiner: bytes = b""


class Batcher:
    """Groups one member's records into parts, within the limits on count and size."""

    def __init__(
        self, document: Document, member: str, first: int, *, batch: int, ceiling: int | None, limit: int
    ) -> None:
        self._document = document
        self._member = member
        self._first = first
        self._batch = batch
        self._largest = LARGEST_BATCH if ceiling is None else min(ceiling, LARGEST_BATCH)
        self._limit = limit
        self._body = io.BytesIO()
        self._count = 0
        self._open: tuple[Frame, ...] = ()
        self._closing = b""

    def parts(self) -> Iterator[Part]:
        for frames, records in self._document.runs:
            start = 0
            while some := records[start : start + self._batch - self._count]:
                start += len(some)
                joined = self._document.joiner.join(some)
                if len(joined) > self._limit or not self._add(frames, joined, len(some)):
                    yield from self._add_singly(frames, some)
                if self._count == self._batch:
                    yield self._finish()
        if self._count:
            yield self._finish()

    def _add_singly(self, frames: tuple[Frame, ...], records: list[bytes]) -> Iterator[Part]:
        for record in records:
            if len(record) > self._limit:
                raise too_long(self._limit, record=self._first + self._count)
            if not self._add(frames, record, 1):
                yield self._finish()
                self._add(frames, record, 1)

    def _add(self, frames: tuple[Frame, ...], joined: bytes, count: int) -> bool:
        """Adds the records if they fit, and says so. A single record always fits an empty part."""
        if self._count and frames == self._open:
            lead, closing = self._document.joiner, self._closing
        else:
            lead, closing = _between(self._open, frames), _between(frames, ())
        size = self._body.tell() + len(lead) + len(joined) + len(closing)
        if size > self._largest and self._count + count > 1:
            return False
        self._body.write(lead)
        self._body.write(joined)
        self._count += count
        self._open, self._closing = frames, closing
        return True

    def _finish(self) -> Part:
        self._body.write(self._closing)
        part = Part(
            self._member, self._first, self._count, self._body.getvalue(), self._document.content_type
        )
        self._first += self._count
        self._body, self._count, self._open = io.BytesIO(), 0, ()
        return part


def _between(before: tuple[Frame, ...], after: tuple[Frame, ...]) -> bytes:
    """Closes the frames that end, and opens those that begin."""
    shared = 0
    while shared < len(before) and shared < len(after) and before[shared] is after[shared]:
        shared += 1
    closings = [frame.closing for frame in reversed(before[shared:])]
    return b"".join(closings + [frame.opening for frame in after[shared:]])
