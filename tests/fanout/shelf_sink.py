"""A whole sink, as a plugin would have it: it keeps each message in a SQLite table."""

import asyncio
import sqlite3
from contextlib import closing

from connectors.contract import (
    Answer,
    ConfigPath,
    Outcome,
    Section,
    Sink,
    SinkManifest,
    Stage,
    Verdict,
    register_sink,
)


class ShelfSettings(Section):
    file: ConfigPath
    """The database."""


class Shelf(Sink):
    def __init__(self, setup, log):
        self._file = setup.settings.file

    def describe(self, message, correlation):
        return f"the shelf in {self._file}"

    async def deliver(self, item, correlation):
        try:
            await asyncio.to_thread(self._store, item)
        except sqlite3.Error as error:
            return Answer(Outcome.UNAVAILABLE, detail=f"{self._file}: {error}")
        return Answer(Outcome.ACCEPTED)

    async def check_connection(self):
        return [Stage("folder", Verdict.PASSED if self._file.parent.is_dir() else Verdict.FAILED)]

    def _store(self, message):
        with closing(sqlite3.connect(self._file)) as db, db:
            db.execute("CREATE TABLE IF NOT EXISTS shelf (identity TEXT UNIQUE, body BLOB)")
            db.execute("INSERT OR IGNORE INTO shelf VALUES (?, ?)", [message.identity, message.body])


MANIFEST = SinkManifest("shelf", "Shelf", ShelfSettings, Shelf)
register_sink(MANIFEST)
