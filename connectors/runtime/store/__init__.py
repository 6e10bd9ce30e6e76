"""The store of parked messages, safety copies, and notes on messages in trouble. Every write is synced."""

from connectors.runtime.errors import DamagedError
from connectors.runtime.store._interface import RecordStore
from connectors.runtime.store._record import ALL_SINKS, Kind, Record
from connectors.runtime.store._room import lack_of_room
from connectors.runtime.store._rows import MIGRATIONS
from connectors.runtime.store._store import Store

__all__ = [
    "ALL_SINKS",
    "MIGRATIONS",
    "DamagedError",
    "Kind",
    "Record",
    "RecordStore",
    "Store",
    "lack_of_room",
]
