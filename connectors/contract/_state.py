"""Helpers for a source's own SQLite tables."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from connectors.contract._context import Log

_SOUND_VALUE = {
    "TEXT": "typeof({0}) = 'null' OR typeof({0}) = 'text' "
    "AND ({0} NOT GLOB '*[^ -~]*' OR is_utf8(CAST({0} AS BLOB)))",
    "INTEGER": "typeof({0}) IN ('null', 'integer')",
    "REAL": "typeof({0}) IN ('null', 'integer', 'real')",
}


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    with db:
        db.execute("BEGIN IMMEDIATE")
        yield


def discard_damaged_rows(
    db: sqlite3.Connection, table: str, log: Log, *, effect: str, sound: str = "1"
) -> str | None:
    """Removes each row that fails the SQL condition `sound`, or has a value that is not of its column's type.

    Only for a table that is safe to lose rows from. Logs and returns a warning that ends in `effect`.
    """
    db.create_function("is_utf8", 1, lambda data: data.decode(errors="replace").encode() == data)
    columns = db.execute("SELECT name, type FROM pragma_table_info(?)", [table])
    types = [_SOUND_VALUE[kind].format(name) for name, kind in columns if kind in _SOUND_VALUE]
    sound = " AND ".join(f"({condition})" for condition in (*types, sound))
    if not (count := db.execute(f"SELECT count(*) FROM {table} WHERE ({sound}) IS NOT 1").fetchone()[0]):
        return None
    try:
        db.execute(f"DELETE FROM {table} WHERE ({sound}) IS NOT 1")
    except sqlite3.Error as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_READONLY:
            raise
        db.execute(f"CREATE TEMP VIEW {table} AS SELECT * FROM main.{table} WHERE {sound}")
    path = db.execute("PRAGMA database_list").fetchone()[2] or "The state"
    damage = f"{path} is damaged: {count} of its rows cannot be read, and will be forgotten. {effect}"
    log.warning("state_damaged", detail=damage)
    return damage
