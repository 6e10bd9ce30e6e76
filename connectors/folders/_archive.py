"""The files moved to `move_to`, so that `keep_for` removes only those, and `resend` finds them."""

import os
import posixpath
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from connectors.contract import STORAGE_ERRORS, ChangedError, FileInfo, Log, Tables, Version
from connectors.folders._access import OUTAGES, Access, cause_of, together
from connectors.folders._open_file import Placed
from connectors.folders._settings import FolderSettings

MOST_REMEMBERED = 1_000_000
"""The most files on record when no `keep_for` limits them."""
_EXPIRED_AT_ONCE = 256
_LOOK_EVERY = 60.0
_AFTER_FAILURE = 3600.0
_RENEWED = ("serial", "name", "identity", "mtime_ns", "size", "tag", "at", "wanted")
_NOTE = f"""
    INSERT INTO archived (root, path, name, identity, mtime_ns, size, tag, at) VALUES (?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (root, path) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in _RENEWED)}
"""


class Wanted(NamedTuple):
    serial: int
    name: str
    identity: str
    version: Version


class Archive:
    def __init__(
        self,
        db: Tables,
        settings: FolderSettings,
        access: Access,
        log: Log,
        is_ours: Callable[[str], bool] | None,
    ) -> None:
        self._db = db
        self._is_ours = is_ours
        self._root = os.fsencode(settings.root)
        self._settings = settings
        self._access = access
        self._log = log
        self._due_at = 0.0
        self.wanted: dict[str, Wanted] = {}
        """The archived files to resend, keyed by "/" + path: no name below the root starts with a slash."""
        self._load_wanted()

    def note(self, placed: Placed | None, name: str = "", identity: str = "") -> None:
        """Records a moved file; a marker has no `name`. If this fails, the file just never expires."""
        if placed:
            path, (mtime_ns, size, tag, _) = placed
            texts = map(os.fsencode, (path, name, identity))
            with suppress(*STORAGE_ERRORS):
                self._db.execute(_NOTE, [self._root, *texts, str(mtime_ns), size, tag, self._db.now()])

    def matching(self, matches: Callable[[str], bool]) -> dict[int, str]:
        """The names that match, by serial number."""
        rows = self._db.execute(
            "SELECT serial, name FROM archived WHERE root = ? AND length(name) > 0", [self._root]
        )
        return {serial: os.fsdecode(name) for serial, name in rows if matches(os.fsdecode(name))}

    def want(self, matches: Callable[[str], bool]) -> int:
        """Marks matching files to be resent from the archive, even after a restart. Returns how many."""
        serials = self.matching(matches)
        with self._db.transaction():
            self._db.executemany("UPDATE archived SET wanted = 1 WHERE serial = ?", zip(serials))
        self._load_wanted()
        return len(serials)

    def is_wanted(self, name: str) -> bool:
        return name in self.wanted

    def was_resent(self, name: str) -> None:
        self._db.execute("UPDATE archived SET wanted = 0 WHERE serial = ?", [self.wanted[name].serial])
        del self.wanted[name]

    def is_lost(self, name: str, how: str) -> None:
        self._log.warning("resend_failed", file=self.wanted[name].name, detail=f"{name[1:]} {how}.")
        self._db.execute("DELETE FROM archived WHERE serial = ?", [self.wanted.pop(name).serial])

    def place_of(self, name: str) -> str | None:
        query = "SELECT path FROM archived WHERE root = ? AND name = ? ORDER BY serial DESC LIMIT 1"
        row = self._db.execute(query, [self._root, os.fsencode(name)]).fetchone()
        return os.fsdecode(row[0]) if row else None

    async def expire(self) -> bool:
        """Removes some of the files that have been kept for long enough. True if more may be due."""
        keep_for, now = self._settings.keep_for, self._db.now()
        if time.monotonic() < self._due_at or not self._settings.archive:
            return False
        self._due_at = time.monotonic() + min(_LOOK_EVERY, keep_for or _LOOK_EVERY)
        if keep_for is None:
            newest = "(SELECT max(serial) FROM archived)"
            self._db.execute(
                f"DELETE FROM archived WHERE serial <= {newest} - {MOST_REMEMBERED} AND wanted = 0"
            )
            return False
        rows = self._db.execute(
            "SELECT serial, path, mtime_ns, size, tag FROM archived WHERE root = ? AND at <= ? "
            f"AND wanted = 0 ORDER BY at LIMIT {_EXPIRED_AT_ONCE}",
            [self._root, now - keep_for],
        ).fetchall()
        paths = [os.fsdecode(row[1]) for row in rows]
        infos = [FileInfo(int(mtime_ns), size, tag) for *_, mtime_ns, size, tag in rows]
        removed = await together([*map(self._remove, (row[0] for row in rows), paths, infos)])
        if any(removed):
            self._log.info("expired", count=sum(removed))
        await self._remove_empty_folders({*map(posixpath.dirname, paths)})
        if len(rows) == _EXPIRED_AT_ONCE:
            self._due_at = 0
        return not self._due_at

    async def _remove(self, serial: int, path: str, info: FileInfo) -> bool:
        """Removes an expired file, unless someone has changed or replaced it since the move."""
        try:
            found = await self._access.look(path)
            if is_ours := isinstance(found, FileInfo) and found.version == info.version:
                await self._access.call(self._access.folder.remove, path, info.tag)
        except (FileNotFoundError, ChangedError):
            is_ours = False
        except OUTAGES:
            raise
        except Exception as error:
            self._log.warning(
                "expiry_failed", file=path, detail=f"{cause_of(error)}. It is tried again in an hour."
            )
            later = self._db.now() + _AFTER_FAILURE - (self._settings.keep_for or 0)
            self._db.execute("UPDATE archived SET at = ? WHERE serial = ?", [later, serial])
            return False
        self._db.execute("DELETE FROM archived WHERE serial = ?", [serial])
        return is_ours

    async def _remove_empty_folders(self, folders: set[str]) -> None:
        """Removes only folders below the archive's base, and never one that is scanned."""
        base = f"{self._settings.archive_base.rstrip('/')}/"
        for folder in sorted(folders, reverse=True):
            with suppress(OSError):
                while folder.startswith(base) and folder != base and not self._settings.would_scan(folder):
                    await self._access.call(self._access.folder.remove_folder, folder)
                    folder = posixpath.dirname(folder)

    def _load_wanted(self) -> None:
        columns = "path, serial, name, identity, mtime_ns, size, tag"
        rows = self._db.execute(f"SELECT {columns} FROM archived WHERE wanted = 1 AND root = ?", [self._root])
        for path, serial, name, identity, mtime_ns, size, tag in rows:
            wanted = Wanted(serial, os.fsdecode(name), os.fsdecode(identity), (int(mtime_ns), size, tag))
            if not self._is_ours or self._is_ours(wanted.name):
                self.wanted[f"/{os.fsdecode(path)}"] = wanted
