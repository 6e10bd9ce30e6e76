"""The `Storage` of replicas: the shared one, and the empty one of a replica that has nothing to do."""

import shutil
import sqlite3
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from connectors.contract import Log, Schema, SettingError, Share, Sharing, Tables, connector_class
from connectors.runtime.arrivals import Arrivals
from connectors.runtime.cluster.counts import TOTALS, SharedArrivals, SharedBookkeeper, totals_of
from connectors.runtime.cluster.database import WRITE_DOCUMENT, Connection, Database, fetch
from connectors.runtime.cluster.history import ReportedHistory, SharedHistory
from connectors.runtime.cluster.membership import Membership
from connectors.runtime.cluster.outbox import Outbox
from connectors.runtime.cluster.progress import SharedLedger, SharedProgress
from connectors.runtime.cluster.records import SharedRecords
from connectors.runtime.cluster.returns import RecordsOfReplica
from connectors.runtime.cluster.schema import is_current, parts_for, versions
from connectors.runtime.cluster.tables import PostgresTables
from connectors.runtime.database import open_database, open_to_read, state_errors
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.fanout import Ledger
from connectors.runtime.fanout.progress import Progress
from connectors.runtime.history import History
from connectors.runtime.records import Records
from connectors.runtime.settings import HistorySettings, Location, Settings
from connectors.runtime.settings.expectations import Expectation
from connectors.runtime.state import StateDirectory
from connectors.runtime.storage import Counting, LocalStorage, Storage, Writable
from connectors.runtime.store import RecordStore
from connectors.runtime.totals import Totals

COMMAND_DEADLINE = 20.0


@dataclass(frozen=True)
class SharedDocument:
    db: Database
    name: str

    def __str__(self) -> str:
        return f"{self.name} in the shared schema {self.db.schema}"

    def exists(self) -> bool:
        return bool(self.db.rows("SELECT 1 FROM documents WHERE name = $1", self.name))

    def read_bytes(self) -> bytes:
        if not (rows := self.db.rows("SELECT content FROM documents WHERE name = $1", self.name)):
            raise FileNotFoundError(self.name)
        return bytes(rows[0][0])

    def write_bytes(self, data: bytes, /) -> None:
        self.db.rows(WRITE_DOCUMENT, self.name, data)

    def touch(self) -> None:
        self.write_bytes(b"")

    def unlink(self, missing_ok: bool) -> None:
        self.db.rows("DELETE FROM documents WHERE name = $1", self.name)


class SharedStorage(Storage):
    """The shared state, for a command that only reads it."""

    _member: Membership | None = None

    def __init__(self, state: StateDirectory, db: Database, share: Share) -> None:
        super().__init__(state)
        self.db, self.share = db, share

    def _open_store(self) -> SharedRecords:
        return SharedRecords(self.db, self._member)

    def buffer(self, sink: str) -> RecordStore:
        return SharedRecords(self.db, self._member, sink)

    def buffered(self) -> dict[str, tuple[int, int]]:
        query = (
            "SELECT buffer, count(*), sum(length(body)) FROM records WHERE buffer <> '' GROUP BY 1 ORDER BY 1"
        )
        return {sink: (count, size or 0) for sink, count, size in self.db.rows(query)}

    def place_of_buffer(self, sink: str) -> str:
        return f"the table {self.db.schema}.records"

    def saved_progress(self) -> list[Progress]:
        return SharedProgress(self.db).open()

    def source_tables(self, source_type: str, schema: Schema, log: Log) -> Tables:
        if connector_class(source_type).schema != schema:
            raise _unshareable(source_type, "its class does not name its `schema`")
        if self._member or self.db.run(lambda connection: self._has_tables_of(connection, source_type)):
            return PostgresTables(self.db, self._member)
        return LocalStorage(self.state, read_only=True).source_tables(source_type, schema, log)

    def source_database(self, source_type: str, migrations: Sequence[str]) -> sqlite3.Connection:
        raise _unshareable(
            source_type, "it keeps state in Context.database(), which is a file on one machine"
        )

    def source_cache(self, source_type: str, migrations: Sequence[str]) -> sqlite3.Connection:
        path = self.state.source_database(source_type)
        db = (
            open_database(path, migrations, survives_power_cut=False)
            if self._member
            else open_to_read(path, migrations)
        )
        return self._opened.enter_context(closing(db))

    def history(self) -> History:
        return SharedHistory(self.state.path, self.db)

    def totals(self) -> Totals:
        return totals_of(self.db.rows(TOTALS))

    def document(self, name: str) -> SharedDocument:
        return SharedDocument(self.db, name)

    def _has_tables_of(self, connection: Connection, source_type: str) -> bool:
        parts = parts_for(source_type)
        return is_current(versions(connection, self.db.schema, parts), parts)


class TermStorage(SharedStorage, Writable):
    """The shared state, for a replica that delivers during one term."""

    _member: Membership

    def __init__(self, settings: Settings, member: Membership, outbox: Outbox, *, is_command: bool) -> None:
        super().__init__(StateDirectory(settings.state_path), member.db, member.share)
        self.leads = self.share.is_first and not is_command
        """The leader does what must be done only once: deadlines, notices and pruning."""
        self._member = member
        self._outbox = outbox
        self._label = settings.cluster.label

    def records(self, log: Log, sink: str | None = None, others: Sequence[str] = ()) -> Records:
        assert isinstance(self.store, SharedRecords)
        return RecordsOfReplica(self.store, self._member, log, sink, others)

    def open_ledger(self, log: Log, write_every: int) -> Ledger:
        ledger = SharedLedger(self.db, log, write_every, competes=self._member.sharing is Sharing.BY_SOURCE)
        return self._opened.enter_context(closing(ledger))

    def sync_source(self) -> None:
        """Every commit is synced."""

    def open_history(self, limits: HistorySettings) -> History:
        return ReportedHistory(self.state.path, self._outbox, self._label)

    def bookkeeper(self, counts: Counter[str], by_sink: Mapping[str, Counter[str]], log: Log) -> Counting:
        return SharedBookkeeper(self._member, self._outbox, counts, by_sink)

    def arrivals(self, expectations: Sequence[Expectation], log: Log | None) -> Arrivals:
        watches = self.document(self.state.arrivals.name)
        return SharedArrivals(watches, expectations, log, self._member, self._outbox, judges=self.leads)


class IdleStorage(LocalStorage):
    """An empty stand-in, so that a standby or a replica without the database can still serve its status."""

    def __init__(self, state: StateDirectory, totals: Callable[[], Totals]) -> None:
        folder = state.scratch / "idle"
        with state_errors(folder):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        super().__init__(StateDirectory(folder))
        self._real = state
        self._totals = totals

    def open_history(self, limits: HistorySettings) -> History:
        return History(self._real.path)

    def totals(self) -> Totals:
        return self._totals()

    def bookkeeper(self, counts: Counter[str], by_sink: Mapping[str, Counter[str]], log: Log) -> Counting:
        return self

    def arrivals(self, expectations: Sequence[Expectation], log: Log | None) -> Arrivals:
        return super().arrivals((), None)


def open_to_inspect(location: Location) -> SharedStorage | None:
    """None if no replica has ever run."""
    db, parts = Database(location.cluster, location.name, COMMAND_DEADLINE), parts_for(None)

    def group_of(connection: Connection) -> str | None:
        if not (found := versions(connection, db.schema, parts)):
            return None
        if not is_current(found, parts):
            remedy = "Use that release's command, or upgrade the replicas first."
            raise ExitError(ExitCode.TRY_LATER, f"The schema {db.schema} is an earlier release's. {remedy}")
        return str(fetch(connection, "SELECT id FROM connector")[0][0])

    group = None
    try:
        group = db.run(group_of)
    finally:
        if not group:
            db.close()
    if not group:
        return None
    storage = SharedStorage(StateDirectory(location.state_path), db, Share(group))
    storage.at_close(db.close)
    return storage


def _unshareable(source_type: str, why: str) -> SettingError:
    remedy = "Remove [cluster], or have the source use Context.tables()."
    return SettingError(f"the {source_type} source cannot have replicas: {why}", remedy, key="cluster")
