"""`doorstep state migrate`: moves a state directory into the shared database, or back.

Each direction is one transaction. Before it, the file `shared` gets a note of the move, which keeps daemons
without `[cluster]` from starting, and tells a second run how far the first has got.
"""

import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from connectors._sync import sync
from connectors.contract import connector_class, printable
from connectors.operate.replicas import copying
from connectors.runtime.cluster import schema
from connectors.runtime.cluster.belonging import FORMER_ID, MOVED_AWAY
from connectors.runtime.cluster.database import WRITE_DOCUMENT, Connection, Database, fetch
from connectors.runtime.cluster.membership import remove_expired
from connectors.runtime.database import state_errors
from connectors.runtime.errors import not_done
from connectors.runtime.settings import Settings
from connectors.runtime.state import StateDirectory

_STEP_DEADLINE = 600.0
_DEADLINE = 6 * 3600.0
_TO_SHARED, _TO_LOCAL = "to the database", "to this directory"
_TABLES = "SELECT string_agg(quote_ident(tablename), ', ') FROM pg_tables WHERE schemaname = $1"


class Migration:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._state = StateDirectory(settings.state_path)
        self._parts = schema.parts_for(settings.source.type)

    def to_shared(self) -> str:
        """What the database has already, from another machine, stays."""
        state = self._state
        with state.hold(), state_errors(state.path), self._database() as db:
            if self._note().startswith(_TO_LOCAL) and state.parked.exists():
                raise not_done("A move to this directory is unfinished. Run it again first, with --to-local.")
            if not state.parked.exists():
                if self._note().startswith(_TO_SHARED):
                    self._write_note("")
                return f"{state.path} holds no state to move."
            moved = db.run(lambda connection: self._upload(connection, db.schema), _DEADLINE)
            backup = state.path / time.strftime("before-cluster-%Y%m%d-%H%M%S")
            backup.mkdir(exist_ok=True)
            for path in self._local_files():
                path.rename(backup / path.name)
            state.reserve.unlink(missing_ok=True)
            sync(state.path)
            self._write_note("")
        return f"{moved} Start the replicas. The former files are in {backup}, and may be removed."

    def to_local(self) -> str:
        state = self._state
        with state.hold(), state_errors(state.path), self._database() as db:
            if state.parked.exists() and not self._note().startswith(_TO_LOCAL):
                raise not_done(f"{state.path} holds a state already. Move that into the database first.")
            moved = db.run(lambda connection: self._download(connection, db.schema), _DEADLINE)
            state.shared.unlink()
            sync(state.path)
        return f"{moved} Remove [cluster] from the config, and start the daemon."

    def _upload(self, connection: Connection, name: str) -> str:
        with self._alone(connection, name):
            if not (ticket := self._note()).startswith(_TO_SHARED):
                ticket = f"{_TO_SHARED} {uuid.uuid4()}"
            elif fetch(connection, "SELECT 1 FROM documents WHERE name = $1", ticket):
                return "An earlier run had moved the state."
            copied = copying.upload(connection, self._settings)
            fetch(connection, "DELETE FROM documents WHERE name = $1", MOVED_AWAY)
            fetch(connection, WRITE_DOCUMENT, ticket, b"")
            self._write_note(ticket)
        return f"Moved the state into the schema {name}: {copied}."

    def _download(self, connection: Connection, name: str) -> str:
        with self._alone(connection, name) as was_there:
            group = fetch(connection, "SELECT id FROM connector")[0][0]
            ticket = f"{_TO_LOCAL} {group}"
            if self._note().startswith(_TO_LOCAL) and self._note() != ticket and self._state.parked.exists():
                return "An earlier run had moved the state."
            if not was_there or fetch(connection, "SELECT 1 FROM documents WHERE name = $1", MOVED_AWAY):
                raise not_done(f"The database holds no state of {self._settings.name}.")
            self._write_note(ticket)
            for path in self._local_files():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            copied = copying.download(connection, self._settings)
            for path in (*self._local_files(), self._state.path):
                sync(path)
            connection.execute(f"DROP TABLE {fetch(connection, _TABLES, name)[0][0]} CASCADE")
            connection.execute("DROP FUNCTION require_lease")
            schema.migrate(connection, name, {}, self._parts)
            fetch(connection, WRITE_DOCUMENT, FORMER_ID, group.encode())
            fetch(connection, WRITE_DOCUMENT, MOVED_AWAY, printable(self._settings.cluster.label).encode())
        return f"Moved the state to {self._state.path}: {copied}."

    @contextmanager
    def _alone(self, connection: Connection, name: str) -> Iterator[bool]:
        """A transaction in which no replica runs or joins. Gives whether the tables were there before."""
        with connection.transaction():
            schema.lock(connection, name)
            if found := schema.versions(connection, name, self._parts):
                remove_expired(connection)
                if labels := [
                    label for (label,) in fetch(connection, "SELECT label FROM replicas ORDER BY 1")
                ]:
                    raise not_done(
                        f"Stop every replica first. These still hold a lease: {', '.join(labels)}."
                    )
            if not schema.is_current(found, self._parts):
                schema.migrate(connection, name, found, self._parts)
            yield bool(found)

    def _database(self) -> closing[Database]:
        return closing(Database(self._settings.cluster, self._settings.name, _STEP_DEADLINE))

    def _local_files(self) -> list[Path]:
        """`parked.db` is last, since it is what shows that the directory holds a state."""
        state, source = self._state, self._settings.source.type
        patterns = ["buffer-*.db*", "history", "paused*", state.progress.name, state.totals.name]
        patterns += [state.sole_sink.name, state.arrivals.name, state.notices.name]
        if connector_class(source).schema:
            patterns.append(f"{state.source_database(source).name}*")
        patterns += [f"{state.parked.name}?*", state.parked.name]
        return [path for pattern in patterns for path in state.path.glob(pattern)]

    def _note(self) -> str:
        return self._state.shared.read_text() if self._state.shared.exists() else ""

    def _write_note(self, text: str) -> None:
        (draft := self._state.shared.with_suffix(".new")).write_text(text)
        sync(draft)
        draft.replace(self._state.shared)
        sync(self._state.path)
