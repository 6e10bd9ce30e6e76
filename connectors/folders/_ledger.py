"""The files that stay in the folder but are not to be sent again."""

import os
from collections.abc import Callable, Iterable, Set
from itertools import filterfalse

from connectors.contract import Schema, Tables, Version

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
    CREATE INDEX archived_wanted ON archived (wanted) WHERE wanted = 1
    """,
    "ALTER TABLE ledger ADD COLUMN skipped INTEGER NOT NULL DEFAULT 0",
)

SCHEMA = Schema(
    sqlite=MIGRATIONS,
    postgres=[
        """
        CREATE TABLE ledger (
            root bytea, name bytea, mtime_ns text NOT NULL, size bigint NOT NULL, volume text NOT NULL,
            gone_since float8, tag text NOT NULL, skipped integer NOT NULL, PRIMARY KEY (root, name)
        );
        CREATE INDEX ON ledger (gone_since) WHERE gone_since IS NOT NULL;
        CREATE TABLE long_names (private bytea PRIMARY KEY, name bytea NOT NULL);
        CREATE TABLE archived (
            serial bigserial PRIMARY KEY, root bytea NOT NULL, path bytea NOT NULL, name bytea NOT NULL,
            identity bytea NOT NULL, mtime_ns text NOT NULL, size bigint NOT NULL, tag text NOT NULL,
            at float8 NOT NULL, wanted integer NOT NULL DEFAULT 0, UNIQUE (root, path)
        );
        CREATE INDEX ON archived (at);
        CREATE INDEX ON archived (wanted) WHERE wanted = 1
        """
    ],
)

SOUND_ROW = """
    typeof(name) = 'blob' AND (mtime_ns GLOB '[0-9]*' OR mtime_ns GLOB '-[0-9]*')
    AND mtime_ns NOT GLOB '?*[^0-9]*'
"""

_REMEMBER = """
    INSERT INTO ledger VALUES (?, ?, ?, ?, ?, NULL, ?, ?) ON CONFLICT (root, name) DO UPDATE
    SET (mtime_ns, size, volume, gone_since, tag, skipped)
        = (excluded.mtime_ns, excluded.size, excluded.volume, NULL, excluded.tag, excluded.skipped)
"""


class Ledger:
    """Only the entries of files that are still in the folder are kept in memory."""

    def __init__(self, db: Tables, root: str, is_ours: Callable[[str], bool] | None = None) -> None:
        """`is_ours` says whether a name is in this replica's share."""
        self.volume = ""
        """The directory's inode. If the mount is lost, the inode differs, and no entry is forgotten."""
        self._db = db
        self._root = os.fsencode(root)
        rows = db.execute(
            "SELECT name, mtime_ns, size, tag FROM ledger WHERE root = ? AND gone_since IS NULL", [self._root]
        )
        self.present = {os.fsdecode(name): (int(mtime_ns), size, tag) for name, mtime_ns, size, tag in rows}
        if is_ours:
            self.present = {name: version for name, version in self.present.items() if is_ours(name)}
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
        query = "SELECT 1 FROM ledger WHERE root = ? AND name = ? AND skipped = 1"
        return bool(self._db.execute(query, [self._root, os.fsencode(name)]).fetchone())

    def names(self) -> list[str]:
        rows = self._db.execute("SELECT name FROM ledger WHERE root = ?", [self._root])
        return [os.fsdecode(name) for (name,) in rows]

    def forget(self, names: list[str]) -> None:
        self._write("DELETE FROM ledger WHERE root = ? AND name = ?", self._keys(names))
        for name in names:
            self.present.pop(name, None)

    def reconcile(self, listed: Set[str], is_gone: Callable[[str], bool], forget_after: float) -> None:
        """Records which files have gone or come back, and forgets those gone for over `forget_after`."""
        if returned := [(self.volume, *key) for key in self._keys(self._returned)]:
            self._write(
                "UPDATE ledger SET gone_since = NULL, volume = ? WHERE root = ? AND name = ?", returned
            )
            self._returned.clear()
        now = self._db.now()
        if gone := set(filter(is_gone, filterfalse(listed.__contains__, self.present))):
            rows = ((now, *key) for key in self._keys(gone))
            self._write("UPDATE ledger SET gone_since = ? WHERE root = ? AND name = ?", rows)
            self.present = {name: version for name, version in self.present.items() if name not in gone}
        if self.volume != self._reconciled_volume:
            # Files that are present in a replaced directory now belong to it, so that they can expire later.
            self._db.execute(
                "UPDATE ledger SET volume = ? WHERE root = ? AND gone_since IS NULL AND volume != ?",
                [self.volume, self._root, self.volume],
            )
            self._reconciled_volume = self.volume
        if gone or self._has_gone:
            # With the root in the query, SQLite would read all of its rows rather than use the index.
            query = "SELECT root, name FROM ledger WHERE gone_since <= ? AND volume = ?"
            expired = self._db.execute(query, [now - forget_after, self.volume])
            if keys := [key for key in expired if key[0] == self._root]:
                self._write("DELETE FROM ledger WHERE root = ? AND name = ? AND gone_since IS NOT NULL", keys)
            self._has_gone = self._any_gone()

    def _any_gone(self) -> bool:
        return bool(self._db.execute("SELECT 1 FROM ledger WHERE gone_since IS NOT NULL LIMIT 1").fetchone())

    def _row(self, name: str, version: Version) -> tuple[object, ...]:
        # As text, because an mtime or an inode can be beyond SQLite's integers.
        return self._root, os.fsencode(name), str(version[0]), version[1], self.volume, version[2]

    def _keys(self, names: Iterable[str]) -> Iterable[tuple[bytes, bytes]]:
        return ((self._root, os.fsencode(name)) for name in names)

    def _write(self, statement: str, rows: Iterable[tuple[object, ...]]) -> None:
        with self._db.transaction():
            self._db.executemany(statement, rows)
