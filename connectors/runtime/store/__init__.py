"""The store of parked messages, safety copies, and notes on messages in trouble. Every write is synced."""

from connectors.runtime.errors import DamagedError
from connectors.runtime.store._interface import RecordStore, keeps_body
from connectors.runtime.store._record import ALL_SINKS, Kind, Record
from connectors.runtime.store._room import lack_of_room
from connectors.runtime.store._rows import MIGRATIONS, STORED_FIELDS
from connectors.runtime.store._store import Store

__all__ = [
    "ALL_SINKS",
    "MIGRATIONS",
    "STORED_FIELDS",
    "DamagedError",
    "Kind",
    "Record",
    "RecordStore",
    "Store",
    "keeps_body",
    "lack_of_room",
]
