"""A whole sink: it keeps each message in a SQLite table."""

import asyncio
import sqlite3
from contextlib import closing

from connectors.contract import (
    Answer,
    ConfigPath,
    Item,
    Log,
    Message,
    Outcome,
    Section,
    Sink,
    SinkManifest,
    SinkSetup,
    Stage,
    Verdict,
    register_sink,
)


class ShelfSettings(Section):
    file: ConfigPath
    """The database."""


class Shelf(Sink):
    def __init__(self, setup: SinkSetup[ShelfSettings], log: Log) -> None:
        self._file = setup.settings.file

    def describe(self, message: Message, correlation: str) -> str:
        return f"the shelf in {self._file}"

    async def deliver(self, item: Item, correlation: str) -> Answer:
        assert isinstance(item, Message)  # The only kind in `Sink.accepts`.
        try:
            await asyncio.to_thread(self._store, item)
        except sqlite3.Error as error:
            return Answer(Outcome.UNAVAILABLE, detail=f"{self._file}: {error}")
        return Answer(Outcome.ACCEPTED)

    async def check_connection(self) -> list[Stage]:
        if (folder := self._file.parent).is_dir():
            return [Stage("folder", Verdict.PASSED, str(folder))]
        return [Stage("folder", Verdict.FAILED, f"{folder} is missing", "Make it, or correct shelf.file.")]

    def _store(self, message: Message) -> None:
        """It returns once the message is on disk. A repeat is accepted, and stored once."""
        with closing(sqlite3.connect(self._file)) as db, db:
            db.execute("CREATE TABLE IF NOT EXISTS shelf (identity TEXT UNIQUE, body BLOB)")
            db.execute("INSERT OR IGNORE INTO shelf VALUES (?, ?)", [message.identity, message.body])


MANIFEST = SinkManifest("shelf", "Shelf", ShelfSettings, Shelf)
register_sink(MANIFEST)
