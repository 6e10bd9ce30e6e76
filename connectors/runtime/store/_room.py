"""Keeps `parked.db` able to shrink, however full its disk is."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from connectors.runtime.database import PAGE_SIZE, checkpoint, state_errors
from connectors.runtime.disk import RESERVE_NAME, Reserve, size_of, space_at
from connectors.runtime.errors import DiskFullError, ExitError

T = TypeVar("T")

_BOOKKEEPING = 32 * 1024
"""The bytes that a write needs in addition to the body."""
_KEPT_FREE_PAGES = 8
_SMALLEST_STEP = 4
_PAGES_WRITTEN_PER_MOVE = 4


class Room:
    def __init__(self, database: Path) -> None:
        self._database = database
        self._reserve = Reserve(database.with_name(RESERVE_NAME))

    def require(self, size: int) -> None:
        """Raises unless bodies of this size fit: once in the write-ahead log, and once in the database."""
        needed = 2 * (size + size // 100) + _BOOKKEEPING
        log = size_of(Path(f"{self._database}-wal"))
        free = max(0, self._free - self._reserve.missing + min(log, size))
        if free < needed:
            raise DiskFullError(self._database, f"it needs {needed:,} free bytes, and has {free:,}")

    def using_reserve(self, write: Callable[[], T]) -> T:
        """Runs a write that adds no message, freeing the reserve if the disk is full. `tidy` must follow."""
        try:
            return write()
        except DiskFullError:
            self._reserve.free()
            return write()

    def tidy(self, db: sqlite3.Connection) -> None:
        """After a write: gives freed pages back to the disk, and fills the reserve again."""
        with suppress(sqlite3.Error, OSError):
            if _pages(db, "freelist_count") > _KEPT_FREE_PAGES:
                self._shrink(db)
            # Pages that are only in the log still need room in the database. The reserve must cover them.
            owed = _pages(db, "page_count") * PAGE_SIZE - size_of(self._database)
            if self._is_tight or abs(owed) > self._reserve.size // 4:
                checkpoint(db, "TRUNCATE" if self._is_tight or owed < 0 else "PASSIVE")
        self._reserve.fill()

    def _shrink(self, db: sqlite3.Connection) -> None:
        """Vacuums in steps, since each page that is moved takes room in the write-ahead log."""
        while free_pages := _pages(db, "freelist_count"):
            if self._free < free_pages * PAGE_SIZE * _PAGES_WRITTEN_PER_MOVE:
                self._reserve.free()
                checkpoint(db, "TRUNCATE")
            step = max(_SMALLEST_STEP, self._free // PAGE_SIZE // _PAGES_WRITTEN_PER_MOVE)
            db.executescript(f"PRAGMA incremental_vacuum({min(step, free_pages)})")
            if _pages(db, "freelist_count") >= free_pages:
                return  # A file that was rebuilt by hand has no auto_vacuum.

    @property
    def _free(self) -> int:
        return space_at(self._database.parent).free

    @property
    def _is_tight(self) -> bool:
        return self._free < self._reserve.size


def lack_of_room(database: Path, size: int) -> str | None:
    """Why a body of this size could not be stored now, with the remedy."""
    try:
        with state_errors(database):
            Room(database).require(size)
    except ExitError as error:
        return str(error)
    return None


def _pages(db: sqlite3.Connection, pragma: str) -> int:
    return int(db.execute(f"PRAGMA {pragma}").fetchone()[0])
