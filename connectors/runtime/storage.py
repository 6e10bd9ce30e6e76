"""All that a connector must remember, behind one interface. `LocalStorage` uses the state directory."""

import sqlite3
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property, partial
from typing import Protocol, Self, TypeVar

from connectors.contract import Log, Schema, Share, Tables
from connectors.runtime import small_files
from connectors.runtime.arrivals import Arrivals
from connectors.runtime.database import open_database, open_to_read, state_errors, verify
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.fanout import Ledger
from connectors.runtime.fanout.progress import Progress
from connectors.runtime.fanout.progress_file import ProgressFile, saved_progress
from connectors.runtime.history import History
from connectors.runtime.history.archive import Archive
from connectors.runtime.records import Records
from connectors.runtime.settings import HistorySettings
from connectors.runtime.settings.expectations import Expectation
from connectors.runtime.small_files import Document
from connectors.runtime.sqlite_tables import SqliteTables
from connectors.runtime.state import StateDirectory
from connectors.runtime.store import RecordStore, Store
from connectors.runtime.totals import Bookkeeper, Totals

T = TypeVar("T")


class Counting(Protocol):
    def totals(self) -> Totals:
        """The current totals. Also saves them."""


class Storage(ABC):
    """Closes what it has opened when it is closed itself. Its methods raise `ExitError`."""

    share = Share()

    def __init__(self, state: StateDirectory) -> None:
        self.state = state
        """The local state directory, which a replica has too."""
        self._opened = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def at_close(self, callback: Callable[[], None]) -> None:
        self._opened.callback(callback)

    # Messages.

    @cached_property
    def store(self) -> RecordStore:
        """Parked messages, safety copies and notes."""
        store = self._open_store()
        with suppress(OSError, ValueError):
            store.sole_sink = self.sole_sink.read_bytes().decode()
        return store

    @abstractmethod
    def _open_store(self) -> RecordStore: ...

    @abstractmethod
    def buffer(self, sink: str) -> RecordStore: ...

    @abstractmethod
    def buffered(self) -> dict[str, tuple[int, int]]:
        """For each sink whose buffer is not empty: how many messages wait, and their bytes."""

    @abstractmethod
    def place_of_buffer(self, sink: str) -> str: ...

    @abstractmethod
    def saved_progress(self) -> list[Progress]: ...

    # The source's own state.

    @abstractmethod
    def source_tables(self, source_type: str, schema: Schema, log: Log) -> Tables: ...

    @abstractmethod
    def source_database(self, source_type: str, migrations: Sequence[str]) -> sqlite3.Connection: ...

    @abstractmethod
    def source_cache(self, source_type: str, migrations: Sequence[str]) -> sqlite3.Connection: ...

    # History and counts.

    @abstractmethod
    def history(self) -> History:
        """The history, for reading only."""

    @abstractmethod
    def totals(self) -> Totals: ...

    def arrivals(self, expectations: Sequence[Expectation], log: Log | None) -> Arrivals:
        return Arrivals(self.document(self.state.arrivals.name), expectations, log)

    # Small documents, by their names in a state directory.

    @abstractmethod
    def document(self, name: str) -> Document: ...

    @property
    def sole_sink(self) -> Document:
        return self.document(self.state.sole_sink.name)

    def pause(self, sink: str | None = None) -> Document:
        """A marker that exists while the connector, or that one sink, is paused."""
        return self.document((self.state.sink_paused(sink) if sink else self.state.paused).name)

    def is_paused(self, sink: str) -> bool:
        return self.pause().exists() or self.pause(sink).exists()


class Writable(Storage):
    """The storage of an assembled connector, which also writes."""

    trouble: str | None = None
    """Why the shared database cannot be used, with the remedy."""
    standby: str | None = None
    """Why this replica has no work."""

    def records(self, log: Log, sink: str | None = None, others: Sequence[str] = ()) -> Records:
        return Records(self.store, log, sink, others)

    @abstractmethod
    def open_ledger(self, log: Log, write_every: int) -> Ledger:
        """Opens the record of which sink has which part."""

    @abstractmethod
    def sync_source(self) -> None:
        """Makes what the source has written so far survive a power cut."""

    @abstractmethod
    def open_history(self, limits: HistorySettings) -> History: ...

    @abstractmethod
    def bookkeeper(self, counts: Counter[str], by_sink: Mapping[str, Counter[str]], log: Log) -> Counting: ...


class LocalStorage(Writable):
    def __init__(self, state: StateDirectory, *, read_only: bool = False) -> None:
        """Unless `read_only`, the caller must hold the state directory."""
        super().__init__(state)
        self._read_only = read_only
        self._source_databases: list[sqlite3.Connection] = []

    def _open_store(self) -> Store:
        return self._opened.enter_context(closing(Store(self.state.parked, read_only=self._read_only)))

    def buffer(self, sink: str) -> Store:
        return self._opened.enter_context(closing(Store(self.state.buffer(sink), read_only=self._read_only)))

    def buffered(self) -> dict[str, tuple[int, int]]:
        found = {}
        for sink in self.state.sinks_with_buffers():
            with closing(Store(self.state.buffer(sink), read_only=True)) as store:
                found[sink] = store.totals()
        return {sink: totals for sink, totals in found.items() if totals[0]}

    def place_of_buffer(self, sink: str) -> str:
        return str(self.state.buffer(sink))

    def open_ledger(self, log: Log, write_every: int) -> Ledger:
        ledger = self._using_reserve(lambda: Ledger(ProgressFile(self.state.progress, log), log, write_every))
        return self._opened.enter_context(closing(ledger))

    def saved_progress(self) -> list[Progress]:
        return saved_progress(self.state.progress)

    def source_tables(self, source_type: str, schema: Schema, log: Log) -> Tables:
        return SqliteTables(self.source_database(source_type, schema.sqlite), log)

    def source_database(self, source_type: str, migrations: Sequence[str]) -> sqlite3.Connection:
        path = self.state.source_database(source_type)
        if self._read_only:
            return self._opened.enter_context(closing(open_to_read(path, migrations)))
        db = self._using_reserve(partial(open_database, path, migrations, survives_power_cut=False))
        self._opened.callback(db.close)
        verify(db, path)
        self._source_databases.append(db)
        return db

    def source_cache(self, source_type: str, migrations: Sequence[str]) -> sqlite3.Connection:
        return self.source_database(source_type, migrations)

    def sync_source(self) -> None:
        with state_errors(self.state.path):
            for db in self._source_databases:
                db.execute("PRAGMA wal_checkpoint(FULL)")

    def history(self) -> History:
        return History(self.state.path)

    def open_history(self, limits: HistorySettings) -> History:
        return History(self.state.path, Archive(self.state.path, limits.keep_for, limits.max_size))

    def totals(self) -> Totals:
        return small_files.load(self.state.totals, Totals)

    def bookkeeper(self, counts: Counter[str], by_sink: Mapping[str, Counter[str]], log: Log) -> Counting:
        return Bookkeeper(self.state.totals, counts, by_sink, log)

    def document(self, name: str) -> Document:
        return self.state.path / name

    def _using_reserve(self, write: Callable[[], T]) -> T:
        assert isinstance(self.store, Store)
        return self.store.using_reserve(write)


def local_storage(state: StateDirectory) -> LocalStorage:
    """Refuses if the state has moved to a cluster: with no ledger, every kept file would be resent."""
    if state.shared.exists():
        raise ExitError(
            ExitCode.CONFIG,
            "This connector's state is in a shared database. Put [cluster] back, and fetch it with `doorstep "
            f"state migrate --to-local`. Or remove {state.shared} to begin with none.",
        )
    return LocalStorage(state)
