"""Short texts that the processes on one host pin to a directory, without writing in it.

A text is spelt in advisory read locks on the directory: one for each byte, whose offset gives the byte's
place and value. So it needs only the right to read, is seen by other users, and goes with its process.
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
"""The range of offsets that one text has to itself."""
_SLOTS = 2**34


class NoticeBoard:
    def __init__(self, folder: Path) -> None:
        self._descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)

    def close(self) -> None:
        os.close(self._descriptor)

    def is_on(self, folder: Path) -> bool:
        return os.path.samestat(os.fstat(self._descriptor), os.stat(folder))

    def pin(self, text: bytes) -> None:
        """From the last byte to the first, so that a reader finds all of it or nothing."""
        start = secrets.randbelow(_SLOTS) * _SLOT
        for place, value in reversed(list(enumerate(text))):
            lock = _FLOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, start + 2 * _VALUES * place + value, 1, 0)
            fcntl.fcntl(self._descriptor, fcntl.F_OFD_SETLK, lock)

    def others(self) -> Iterator[bytes]:
        """The texts that were pinned through other boards. One that is just going may be cut short."""
        unseen = [(0, _SLOTS * _SLOT)]
        while unseen:
            start, end = unseen.pop()
            if start < end and (found := self._lock_in(start, end)) is not None:
                slot = found - found % _SLOT
                unseen += [(start, slot), (slot + _SLOT, end)]
                yield bytes(self._spelt_at(slot))

    def _spelt_at(self, slot: int) -> Iterator[int]:
        # Places lie apart, since the kernel merges locks that touch.
        for start in range(slot, slot + _SLOT, 2 * _VALUES):
            if (found := self._lock_in(start, start + _VALUES)) is None:
                return
            yield found - start

    def _lock_in(self, start: int, end: int) -> int | None:
        """The offset of any one lock in that range. Another program's, on the whole directory, is none."""
        question = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, start, end - start, 0)
        kind, _, offset, length, _ = _FLOCK.unpack(fcntl.fcntl(self._descriptor, fcntl.F_OFD_GETLK, question))
        return offset if kind != fcntl.F_UNLCK and length == 1 else None
