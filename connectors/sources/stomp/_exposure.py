"""Tracks how much of a queue's delivery limit the messages with no safety copy may have used up.

Such a queue counts a delivery for every unacknowledged message when a connection ends, even one that never
arrived. So the tally is written before subscribing, and cleared only once all such messages have copies.
"""

import sqlite3
import time
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from typing import Any

from connectors.contract import Context, discard_damaged_rows

MIGRATIONS = (
    "CREATE TABLE exposure (subscriptions INTEGER NOT NULL); INSERT INTO exposure VALUES (0)",
    """
    ALTER TABLE exposure ADD COLUMN queue TEXT NOT NULL DEFAULT '';
    CREATE UNIQUE INDEX exposure_by_queue ON exposure (queue);
    ALTER TABLE exposure ADD COLUMN counts INTEGER;
    ALTER TABLE exposure ADD COLUMN fruitless INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE exposure ADD COLUMN interrupted INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE exposure ADD COLUMN cuts INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE exposure ADD COLUMN unfit_size INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE exposure ADD COLUMN obstacle TEXT NOT NULL DEFAULT '';
    ALTER TABLE exposure ADD COLUMN busy INTEGER NOT NULL DEFAULT 0
    """,
)
_TOLERATED_FAILURES = 2
_BEATS_TO_NOTICE = 3.2
_BLOCKED_SEND = 60.0
"""How long a blocked broker may take to notice a dead connection: twice RabbitMQ's send timeout."""
_NOT_SUBSCRIBING = "Not subscribing, since the queue may drop a message that has no safety copy"
_REMEDY = "Mend that or remove the message at the broker, then run `doorstep retry`."


@dataclass(frozen=True)
class Tally:
    subscriptions: int
    """How many deliveries a message may have used up without getting a safety copy."""
    counts: bool | None
    """Whether the queue counts deliveries. None until a redelivered message shows it."""
    fruitless: int
    """How many subscriptions asked for one redelivered message, and broke before its headers came."""
    interrupted: bool
    """A subscription broke just as the next redelivery was due. That is weaker evidence, so it counts once.
    """
    cuts: int
    """How many times a large message may have been cut off in transfer."""
    unfit_size: int
    """The size of a message for whose copy the disk had no room."""
    obstacle: str
    """Why a message cannot be copied at all."""
    busy: bool = False
    """The broker may have been blocked in sending, in which case it does not notice missed heartbeats."""


_COLUMNS = ", ".join(Tally.__annotations__)
_SAVE = f"REPLACE INTO exposure (queue, {_COLUMNS}) VALUES (?{', ?' * len(Tally.__annotations__)})"


def open_tallies(context: Context) -> sqlite3.Connection:
    db = context.cache(MIGRATIONS)
    effect = "Messages are taken one at a time, until none that came back is left."
    if discard_damaged_rows(db, "exposure", context.log, effect=effect):
        with suppress(sqlite3.Error):
            db.execute("DELETE FROM exposure WHERE queue = ''")
    return db


class Exposure:
    def __init__(self, db: sqlite3.Connection, destination: str, context: Context, heartbeat: float) -> None:
        self._context = context
        self._db = db
        self._destination = destination
        # The unnamed row is the default for a queue that has none. If it is missing too, assume the worst.
        query = f"SELECT {_COLUMNS} FROM exposure WHERE queue IN (?, '') ORDER BY queue DESC"
        row = db.execute(query, [destination]).fetchone()
        self.tally = Tally(*row) if row else Tally(2, None, 0, False, 0, 0, "")
        self._stored: Tally | None = None
        self._write_error = ""
        self.is_forced = False
        """Set by `doorstep retry`: allow one subscription, even if the queue may then drop a message."""
        self._heartbeat = heartbeat
        self._lingers_until = 0.0
        self._dead_connections = 0
        if self.tally.subscriptions:
            self.connection_died()

    @property
    def may_linger(self) -> bool:
        """Whether the broker may still reserve messages for a dead connection that it has not noticed."""
        return time.monotonic() < self._lingers_until

    def connection_died(self) -> None:
        self._dead_connections = self._dead_connections + 1 if self.may_linger else 1
        to_notice = max(_BEATS_TO_NOTICE * self._heartbeat, _BLOCKED_SEND if self.tally.busy else 0)
        self._lingers_until = max(self._lingers_until, time.monotonic() + to_notice)

    def message_returned(self) -> None:
        """A redelivery shows that the broker has noticed a dead connection, but not which of several."""
        if self._dead_connections == 1:
            self._lingers_until = 0

    def update(self, **changes: Any) -> bool:
        """False if the write fails. The change then stays in memory, and is written with the next one."""
        self.tally = replace(self.tally, **changes)
        if self.tally != self._stored:
            values = (self._destination, *astuple(self.tally))
            try:
                self._db.execute(_SAVE, values)
            except sqlite3.Error as error:
                self._write_error = str(error)
                return False
            self._stored = self.tally
            # The checkpoint syncs the write. It lets the next write reuse the WAL's space on a full disk.
            with suppress(sqlite3.Error):
                self._db.execute("PRAGMA busy_timeout = 0")
                self._db.execute("PRAGMA wal_checkpoint(RESTART)").fetchall()
        return True

    def why_not_subscribe(self) -> str | None:
        """Why subscribing could lose a message, with the remedy. None if it is safe."""
        tally = self.tally
        if not tally.subscriptions:
            return None
        if tally.obstacle:
            return f"{_NOT_SUBSCRIBING}: {tally.obstacle.rstrip('.')}. {_REMEDY}"
        if max(tally.fruitless + tally.interrupted, tally.cuts) >= _TOLERATED_FAILURES:
            return (
                f"{_NOT_SUBSCRIBING}: twice, the connection or the process ended while it was being sent. "
                f"Look at the broker's log, the network, and this connector's memory limit. {_REMEDY}"
            )
        if lack := self._context.copies.lack_of_room(tally.unfit_size):
            return f"{_NOT_SUBSCRIBING}. {lack} Or spend one of its deliveries with `doorstep retry`."
        return None

    def why_unwritable(self) -> str:
        return f"{_NOT_SUBSCRIBING}: the state cannot be written ({self._write_error}). Free some space."

    def spend(self, subscriptions: int) -> bool:
        """Records a subscription before it is made. False if the write fails: then do not subscribe."""
        before = self.tally
        last_chance = (
            {"fruitless": 0, "interrupted": True, "cuts": 1, "obstacle": ""} if self.is_forced else {}
        )
        if not self.update(subscriptions=subscriptions, **last_chance):
            self.tally = before
            return False
        self.is_forced = False
        return True

    def reset(self, subscriptions: int = 0, **changes: Any) -> None:
        """Clears the tally, once every redelivered message has a safety copy."""
        failures = {"fruitless": 0, "interrupted": False, "cuts": 0, "unfit_size": 0}
        self.update(subscriptions=subscriptions, **failures, **changes)
