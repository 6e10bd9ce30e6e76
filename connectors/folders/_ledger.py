"""The files that stay in the folder but are not to be sent again."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Set
from itertools import filterfalse

from connectors.contract import Version

MIGRATIONS = (
    """
    CREATE TABLE ledger (
        root BLOB NOT NULL,
        name BLOB NOT NULL,
        mtime_ns TEXT NOT NULL,
        size INTEGER NOT NULL,
        volume TEXT NOT NULL,
        gone_since REAL,
        PRIMARY KEY (root, name)
    ) WITHOUT ROWID;
    CREATE INDEX ledger_gone ON ledger (gone_since) WHERE gone_since IS NOT NULL;
    CREATE TABLE long_names (private BLOB PRIMARY KEY, name BLOB NOT NULL)
    """,
    """
    ALTER TABLE ledger ADD COLUMN tag TEXT NOT NULL DEFAULT '';
    CREATE TABLE archived (
        serial INTEGER PRIMARY KEY,
        root BLOB NOT NULL,
        path BLOB NOT NULL,
        name BLOB NOT NULL,
        identity BLOB NOT NULL,
        mtime_ns TEXT NOT NULL,
        size INTEGER NOT NULL,
        tag TEXT NOT NULL,
        at REAL NOT NULL,
        wanted INTEGER NOT NULL DEFAULT 0,
        UNIQUE (root, path)
    );
    CREATE INDEX archived_by_age ON archived (at);
    CREATE INDEX archived_wanted ON archived (wanted) WHERE wanted
    """,
    "ALTER TABLE ledger ADD COLUMN skipped INTEGER NOT NULL DEFAULT 0",
)

SOUND_ROW = """
    typeof(name) = 'blob' AND (mtime_ns GLOB '[0-9]*' OR mtime_ns GLOB '-[0-9]*')
    AND mtime_ns NOT GLOB '?*[^0-9]*'
"""

_REMEMBER = "REPLACE INTO ledger VALUES (?, ?, ?, ?, ?, NULL, ?, ?)"


class Ledger:
    """Only the entries of files that are still there are kept in memory."""

    def __init__(self, db: sqlite3.Connection, root: str) -> None:
        self.volume = ""
        """The directory's inode. A lost mount shows another, and then no entry is forgotten."""
        self._db = db
        self._root = os.fsencode(root)
        rows = db.execute(
            "SELECT name, mtime_ns, size, tag FROM ledger WHERE root = ? AND gone_since IS NULL", [self._root]
        )
        self.present = {os.fsdecode(name): (int(mtime_ns), size, tag) for name, mtime_ns, size, tag in rows}
        self._has_gone = self._any_gone()
        self._returned: list[str] = []
        self._reconciled_volume = ""

    def knows(self, name: str, version: Version) -> bool:
        if name in self.present or not self._has_gone:
            return self.present.get(name) == version
        row = self._db.execute(
            "SELECT mtime_ns, size, tag FROM ledger WHERE root = ? AND name = ?",
            [self._root, os.fsencode(name)],
        ).fetchone()
        if row is None or (int(row[0]), *row[1:]) != version:
            return False
        self.present[name] = version
        self._returned.append(name)
        return True

    def remember(self, name: str, version: Version) -> None:
        self._db.execute(_REMEMBER, (*self._row(name, version), False))
        self.present[name] = version

    def remember_skipped(self, files: dict[str, Version]) -> None:
        self._write(_REMEMBER, ((*self._row(name, version), True) for name, version in files.items()))
        self.present.update(files)

    def was_skipped(self, name: str) -> bool:
        query = "SELECT 1 FROM ledger WHERE root = ? AND name = ? AND skipped"
        return bool(self._db.execute(query, [self._root, os.fsencode(name)]).fetchone())

    def names(self) -> list[str]:
        rows = self._db.execute("SELECT name FROM ledger WHERE root = ?", [self._root])
        return [os.fsdecode(name) for (name,) in rows]

    def forget(self, names: list[str]) -> None:
        self._write("DELETE FROM ledger WHERE root = ? AND name = ?", self._keys(names))
        for name in names:
            self.present.pop(name, None)

    def reconcile(self, listed: Set[str], is_gone: Callable[[str], bool], forget_after: float) -> None:
        """Notes which files have gone or come back, and forgets those gone for long."""
        returned = ((self.volume, *key) for key in self._keys(self._returned))
        self._write("UPDATE ledger SET gone_since = NULL, volume = ? WHERE root = ? AND name = ?", returned)
        self._returned.clear()
        now = time.time()
        if gone := set(filter(is_gone, filterfalse(listed.__contains__, self.present))):
            rows = ((now, *key) for key in self._keys(gone))
            self._write("UPDATE ledger SET gone_since = ? WHERE root = ? AND name = ?", rows)
            self.present = {name: version for name, version in self.present.items() if name not in gone}
        if self.volume != self._reconciled_volume:
            # Files that came along to a new directory can be forgotten there.
            self._db.execute(
                "UPDATE ledger SET volume = ?1 WHERE root = ?2 AND gone_since IS NULL AND volume != ?1",
                [self.volume, self._root],
            )
            self._reconciled_volume = self.volume
        if gone or self._has_gone:
            self._db.execute(
                "DELETE FROM ledger INDEXED BY ledger_gone WHERE gone_since <= ? AND volume = ? AND root = ?",
                [now - forget_after, self.volume, self._root],
            )
            self._has_gone = self._any_gone()

    def _any_gone(self) -> bool:
        return bool(self._db.execute("SELECT 1 FROM ledger WHERE gone_since IS NOT NULL LIMIT 1").fetchone())

    def _row(self, name: str, version: Version) -> tuple[object, ...]:
        # As text, because an mtime or an inode can be beyond SQLite's integers.
        return self._root, os.fsencode(name), str(version[0]), version[1], self.volume, version[2]

    def _keys(self, names: Iterable[str]) -> Iterable[tuple[bytes, bytes]]:
        return ((self._root, os.fsencode(name)) for name in names)

    def _write(self, statement: str, rows: Iterable[tuple[object, ...]]) -> None:
        with self._db:
            self._db.execute("BEGIN")
            self._db.executemany(statement, rows)
