"""Lets the processes on one host attach short texts to a directory, without writing in it.

A text is encoded as advisory read locks on the directory: one per byte, whose offset gives the byte's
position and value. So it needs only read access, other users can see it, and it ends with its process.
"""

import fcntl
import os
import secrets
import struct
from collections.abc import Iterator
from pathlib import Path

_FLOCK = struct.Struct("hhqqi4x")
_VALUES = 256
_SLOT = 2**28
"""The size of the range of offsets reserved for one text."""
_SLOTS = 2**34


class NoticeBoard:
    def __init__(self, folder: Path) -> None:
        self._descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)

    def close(self) -> None:
        os.close(self._descriptor)

    def is_on(self, folder: Path) -> bool:
        return os.path.samestat(os.fstat(self._descriptor), os.stat(folder))

    def pin(self, text: bytes) -> None:
        """Locks the bytes from last to first, so that a reader finds the whole text or nothing."""
        start = secrets.randbelow(_SLOTS) * _SLOT
        for place, value in reversed(list(enumerate(text))):
            lock = _FLOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, start + 2 * _VALUES * place + value, 1, 0)
            fcntl.fcntl(self._descriptor, fcntl.F_OFD_SETLK, lock)

    def others(self) -> Iterator[bytes]:
        """The texts that other boards have pinned. One whose process is exiting may be cut short."""
        unseen = [(0, _SLOTS * _SLOT)]
        while unseen:
            start, end = unseen.pop()
            if start < end and (found := self._lock_in(start, end)) is not None:
                slot = found - found % _SLOT
                unseen += [(start, slot), (slot + _SLOT, end)]
                yield bytes(self._spelt_at(slot))

    def _spelt_at(self, slot: int) -> Iterator[int]:
        # Leave a gap between positions, since the kernel merges adjacent locks.
        for start in range(slot, slot + _SLOT, 2 * _VALUES):
            if (found := self._lock_in(start, start + _VALUES)) is None:
                return
            yield found - start

    def _lock_in(self, start: int, end: int) -> int | None:
        """The offset of any one-byte lock in the range. A lock on the whole directory is ignored."""
        question = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, start, end - start, 0)
        kind, _, offset, length, _ = _FLOCK.unpack(fcntl.fcntl(self._descriptor, fcntl.F_OFD_GETLK, question))
        return offset if kind != fcntl.F_UNLCK and length == 1 else None
