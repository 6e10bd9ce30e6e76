"""The disk under a state directory: its free space, a reserve of space, and syncing."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

RESERVE_NAME = "reserve"
_UNLIMITED = 2**62
_SMALLEST_RESERVE = 128 * 1024
_LARGEST_RESERVE = 2 * 1024 * 1024
"""Enough for SQLite to delete the largest body that can be parked."""
_LEFT_TO_OTHER_FILES = 48 * 1024


class Space(NamedTuple):
    total: int
    free: int


def space_at(folder: Path) -> Space:
    disk = os.statvfs(folder)
    if not disk.f_blocks:  # Some file systems report no size at all.
        return Space(_UNLIMITED, _UNLIMITED)
    blocks = disk.f_bfree if os.geteuid() == 0 else disk.f_bavail
    return Space(disk.f_blocks * disk.f_frsize, blocks * disk.f_frsize)


def size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def sync_folder(folder: Path) -> None:
    """Makes the names in a folder survive a power cut."""
    if os.access(folder, os.R_OK):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError:
            pass  # A read-only or special file system has nothing to sync.
        finally:
            os.close(descriptor)


class Reserve:
    """A file that only takes up space, freed when the disk is full: SQLite needs room even to delete."""

    def __init__(self, path: Path) -> None:
        self.size = min(max(space_at(path.parent).total // 16, _SMALLEST_RESERVE), _LARGEST_RESERVE)
        self._path = path

    @property
    def missing(self) -> int:
        return max(0, self.size - size_of(self._path))

    def fill(self) -> None:
        """Grows the reserve as far as the disk allows, leaving room for the history and other databases."""
        with suppress(OSError):
            present = size_of(self._path)
            room = space_at(self._path.parent).free + present - _LEFT_TO_OTHER_FILES
            growth = min(self.size, room, max(room // 2, _SMALLEST_RESERVE)) - present
            if growth > 0:
                descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
                try:
                    os.posix_fallocate(descriptor, 0, present + growth)
                finally:
                    os.close(descriptor)

    def free(self) -> None:
        with suppress(OSError):
            os.truncate(self._path, 0)
