"""When each table was last published, and where its next export resumes."""

import hashlib
from fnmatch import fnmatchcase
from typing import NamedTuple

from connectors.contract import Schema, Tables
from connectors.pull._table_settings import TableSourceSettings

SCHEMA = Schema(
    sqlite=["CREATE TABLE tables (name TEXT PRIMARY KEY, recipe TEXT, cursor TEXT, at REAL, whole_at REAL)"],
    postgres=[
        "CREATE TABLE tables (name text PRIMARY KEY, recipe text, cursor text, at float, whole_at float)"
    ],
)
_SAVE = """
    INSERT INTO tables VALUES (?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE
    SET (recipe, cursor, at, whole_at) = (excluded.recipe, excluded.cursor, excluded.at, excluded.whole_at)
"""


class Published(NamedTuple):
    cursor: str
    at: float
    whole_at: float
    """When the table was last exported in full."""


class TableLedger:
    def __init__(self, db: Tables, settings: TableSourceSettings) -> None:
        self._db = db
        self._settings = settings

    def last(self, name: str) -> Published | None:
        """The table's last publish. None if there was none, or the settings now ask for other rows."""
        query = "SELECT cursor, at, whole_at FROM tables WHERE name = ? AND recipe = ?"
        row = self._db.execute(query, [name, self._recipe(name)]).fetchone()
        return Published(*row) if row else None

    def save(self, name: str, published: Published, *, following: Published | None) -> None:
        # Don't save an increment if `resend` has asked for the whole table meanwhile.
        if following is None or self.last(name):
            self._db.execute(_SAVE, [name, self._recipe(name), *published])

    def matching(self, pattern: str) -> list[str]:
        return [name for (name,) in self._db.execute("SELECT name FROM tables") if fnmatchcase(name, pattern)]

    def forget(self, pattern: str) -> list[str]:
        names = self.matching(pattern)
        self._db.executemany("DELETE FROM tables WHERE name = ?", zip(names))
        return names

    def _recipe(self, name: str) -> str:
        return hashlib.sha256(ascii(self._settings.recipe(name)).encode()).hexdigest()
