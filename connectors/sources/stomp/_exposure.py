"""How often a quorum queue may have counted a delivery against messages that have no safety copy."""

import sqlite3
from contextlib import suppress

from connectors.contract import Context

MIGRATIONS = ("CREATE TABLE exposure (subscriptions INTEGER NOT NULL); INSERT INTO exposure VALUES (0)",)
_TOLERATED = 2


class Exposure:
    """`order_by` needs a wide prefetch even in trouble. That is safe only while all of it gets copied."""

    def __init__(self, context: Context) -> None:
        self._db = context.database(MIGRATIONS)
        self._subscriptions: int = self._db.execute("SELECT subscriptions FROM exposure").fetchone()[0]

    @property
    def too_high(self) -> bool:
        return self._subscriptions >= _TOLERATED

    def rise(self) -> None:
        """A subscription has begun to receive messages whose deliveries are counted."""
        self._set(self._subscriptions + 1)

    def end(self) -> None:
        """Every such message has reached the pump, which copies it."""
        if self._subscriptions:
            self._set(0)

    def _set(self, subscriptions: int) -> None:
        self._subscriptions = subscriptions
        # On a disk that refuses this, copies fail too, and then no subscription is made at all.
        with suppress(sqlite3.Error):
            self._db.execute("UPDATE exposure SET subscriptions = ?", [subscriptions])
