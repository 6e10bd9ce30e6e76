"""An API source's state: what was sent of each entity, each container's cursor, and what to fetch again."""

from collections.abc import Iterable
from enum import IntEnum
from fnmatch import fnmatchcase
from typing import NamedTuple

from connectors.contract import Schema, Tables

MIGRATIONS = (
    """
    CREATE TABLE entities (
        id TEXT PRIMARY KEY, container TEXT, kind TEXT, identity TEXT, digest BLOB, stamp BLOB,
        present INTEGER, owed INTEGER, dead INTEGER, fetched_at REAL, listed_at REAL
    ) WITHOUT ROWID;
    CREATE INDEX entities_by_container ON entities (container);
    CREATE TABLE containers (
        id TEXT PRIMARY KEY, name TEXT, recipe TEXT, horizon REAL, cursor REAL, swept_at REAL
    );
    CREATE TABLE hints (serial INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, cause INTEGER);
    CREATE INDEX hints_in_turn ON hints (cause, serial);
    CREATE TABLE calls (serial INTEGER PRIMARY KEY, key BLOB UNIQUE, at REAL);
    CREATE INDEX calls_by_time ON calls (at)
    """,
)

SCHEMA = Schema(
    sqlite=MIGRATIONS,
    postgres=[
        """
        CREATE TABLE entities (
            id text PRIMARY KEY, container text, kind text, identity text, digest bytea, stamp bytea,
            present integer, owed integer, dead integer, fetched_at float8, listed_at float8
        );
        CREATE INDEX ON entities (container);
        CREATE TABLE containers (
            id text PRIMARY KEY, name text, recipe text, horizon float8, cursor float8, swept_at float8
        );
        CREATE TABLE hints (serial bigserial PRIMARY KEY, id text UNIQUE, cause integer);
        CREATE INDEX ON hints (cause, serial);
        CREATE TABLE calls (serial bigserial PRIMARY KEY, key bytea UNIQUE, at float8);
        CREATE INDEX ON calls (at)
        """
    ],
)

_CALLS_KEPT = 200_000
_CALLS_KEPT_FOR = 4 * 86400


class Known(NamedTuple):
    id: str
    container: str | None = None
    kind: str = "unknown"
    identity: str = ""
    """The identity of the last version offered, which may have arrived even if it was never settled."""
    digest: bytes | None = None
    stamp: bytes | None = None
    present: bool = False
    """True unless the last version offered was a deletion."""
    owed: bool = False
    """Offered, and not yet settled."""
    dead: bool = False
    """Parked because it could not be read. Further failures are not parked again."""
    fetched_at: float | None = None
    """When the entity was last fetched by id, which is fresher than any search."""


class Progress(NamedTuple):
    """Times are the server's, in seconds since the epoch. 0 is the beginning."""

    id: str
    name: str
    recipe: str
    horizon: float
    """The earliest time from which the container has ever been read."""
    cursor: float
    swept_at: float


class Cause(IntEnum):
    """Why an entity is to be fetched again, most urgent first."""

    NEWS = 0
    """A webhook named it."""
    OWED = 1
    """Unsettled, missing from a sweep, or in a container that is no longer read."""
    DOUBT = 2
    """A sweep cannot tell that it is unchanged. Never leads to a deletion: `max_loss` was not checked."""


class Hint(NamedTuple):
    serial: int
    id: str
    cause: int


def _upsert(table: str, columns: tuple[str, ...]) -> str:
    return f"""
        INSERT INTO {table} ({", ".join(columns)}) VALUES ({", ".join("?" * len(columns))})
        ON CONFLICT (id) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in columns)}
    """


_COLUMNS = ", ".join(Known._fields)
_SAVE = _upsert("entities", Known._fields)
_SAVE_PROGRESS = _upsert("containers", Progress._fields)
_HINT = """
    INSERT INTO hints (id, cause) VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET serial = excluded.serial,
    cause = CASE WHEN excluded.cause < hints.cause THEN excluded.cause ELSE hints.cause END
"""
_VANISHED = "FROM entities WHERE container = ? AND present = 1 AND (listed_at IS NULL OR listed_at <> ?)"


class Ledger:
    def __init__(self, db: Tables) -> None:
        self._db = db

    def known(self, id: str) -> Known:
        row = self._db.execute(f"SELECT {_COLUMNS} FROM entities WHERE id = ?", [id]).fetchone()
        return Known(*row) if row else Known(id)

    def save(self, known: Known) -> None:
        self._db.execute(_SAVE, known)

    def settle(self, id: str, *, dead: bool) -> None:
        self._db.execute("UPDATE entities SET owed = 0, dead = ? WHERE id = ?", [dead, id])

    def matching(self, pattern: str) -> list[str]:
        ids = self._db.execute("SELECT id FROM entities WHERE present = 1")
        return [id for (id,) in ids if fnmatchcase(id, pattern)]

    def owe(self, pattern: str) -> int:
        """Marks the entities with matching ids to be sent again. Returns how many."""
        ids = self.matching(pattern)
        with self._db.transaction():
            self._db.executemany("UPDATE entities SET owed = 1 WHERE id = ?", zip(ids))
            self.hint(ids, Cause.OWED)
        return len(ids)

    def containers(self) -> dict[str, Progress]:
        return {row[0]: Progress(*row) for row in self._db.execute("SELECT * FROM containers")}

    def save_progress(self, progress: Progress) -> None:
        self._db.execute(_SAVE_PROGRESS, progress)

    def forget_stamps(self, container: str) -> None:
        self._db.execute("UPDATE entities SET stamp = NULL WHERE container = ?", [container])

    def mark_listed(self, id: str, sweep: float) -> None:
        self._db.execute("UPDATE entities SET listed_at = ? WHERE id = ?", [sweep, id])

    def count_vanished(self, container: str, sweep: float) -> int:
        return self._count(f"SELECT count(*) {_VANISHED}", container, sweep)

    def count_present(self, container: str) -> int:
        return self._count("SELECT count(*) FROM entities WHERE container = ? AND present = 1", container)

    def retire(self, container: str) -> None:
        """Forgets the container's progress, and queues each of its entities for deletion."""
        query = "SELECT id FROM entities WHERE container = ? AND (present = 1 OR owed = 1)"
        with self._db.transaction():
            self.hint([id for (id,) in self._db.execute(query, [container])], Cause.OWED)
            self._db.execute("DELETE FROM containers WHERE id = ?", [container])

    def hint_vanished(self, container: str, sweep: float) -> None:
        self._hint_where(f"SELECT id {_VANISHED}", Cause.OWED, container, sweep)

    def hint_owed(self) -> None:
        self._hint_where("SELECT id FROM entities WHERE owed = 1", Cause.OWED)

    def hint(self, ids: Iterable[str], cause: Cause) -> None:
        """Queues entities to fetch. Each gets a new serial, so that a fetch under way cannot clear it."""
        self._db.executemany(_HINT, ((id, cause) for id in ids))

    def next_hint(self, up_to: Cause) -> Hint | None:
        query = "SELECT * FROM hints WHERE cause <= ? ORDER BY cause, serial LIMIT 1"
        row = self._db.execute(query, [up_to]).fetchone()
        return Hint(*row) if row else None

    def hinted(self, most: int) -> list[str]:
        return [
            id for (id,) in self._db.execute("SELECT id FROM hints ORDER BY cause, serial LIMIT ?", [most])
        ]

    def drop_hint(self, hint: Hint) -> bool:
        return self._db.execute("DELETE FROM hints WHERE serial = ?", [hint.serial]).rowcount > 0

    def count_hints(self, up_to: Cause = Cause.DOUBT) -> int:
        return self._count("SELECT count(*) FROM hints WHERE cause <= ?", up_to)

    def has_call(self, keys: Iterable[bytes]) -> bool:
        return any(self._count("SELECT count(*) FROM calls WHERE key = ?", key) for key in keys)

    def take_call(self, keys: Iterable[bytes], ids: Iterable[str], now: float) -> None:
        """Stores a call and its hints in one synced transaction: the sender will not repeat it."""
        with self._db.transaction(synced=True):
            self._db.execute("DELETE FROM calls WHERE at < ?", [now - _CALLS_KEPT_FOR])
            self._db.execute(
                "DELETE FROM calls WHERE serial < (SELECT max(serial) FROM calls) - ?", [_CALLS_KEPT]
            )
            self._db.executemany("INSERT INTO calls (key, at) VALUES (?, ?)", ((k, now) for k in keys))
            self.hint(ids, Cause.NEWS)

    def _hint_where(self, query: str, cause: Cause, *values: object) -> None:
        with self._db.transaction():
            self.hint([id for (id,) in self._db.execute(query, values)], cause)

    def _count(self, query: str, *values: object) -> int:
        return int(self._db.execute(query, values).fetchone()[0])
