"""A replica's lease in the database, from joining until it leaves or expires, and its claims on slots."""

import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from psycopg.types.json import Jsonb

from connectors.contract import Share, Sharing, described, printable
from connectors.runtime.cluster import belonging, schema
from connectors.runtime.cluster.database import WRITE_DOCUMENT, Connection, Database, fetch
from connectors.runtime.cluster.errors import LeaseLostError
from connectors.runtime.cluster.work import agreed_settings, differences, disagreement, sharing_of
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.settings import Settings
from connectors.runtime.version import installed_version

LAST_ENDING = "last ending"
"""The document with the error that ended a replica, until one joins again."""
_MIGRATION_DEADLINE = 300.0
_TRUSTED_SHARE = 0.9
"""A replica stops this far into its lease, so that it has stopped before the database lets another begin."""

_JOIN = """
    INSERT INTO replicas (id, label, release, config, wants_all, slots, joined_at, seen_at, expires_at)
    SELECT $1, $2, $3, $4, $5, $6, now, now, now + make_interval(secs => $7) FROM clock_timestamp() now
    ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at, expires_at = excluded.expires_at
"""
_RENEW = """
    UPDATE replicas
    SET seen_at = clock_timestamp(), expires_at = clock_timestamp() + make_interval(secs => $2){}
    WHERE id = $1 AND expires_at > clock_timestamp() RETURNING id
"""
_BEAT = f"""
    WITH renewed AS ({_RENEW.format(", takes_requests = $3, snapshot = $4, troubles = $5")})
    SELECT json_build_object(
        'now', extract(epoch FROM clock_timestamp()),
        'members', (SELECT json_agg(json_build_array(id, label, wants_all, troubles) ORDER BY joined_at, id)
                    FROM replicas),
        'has_expired', EXISTS (SELECT FROM replicas WHERE expires_at <= clock_timestamp() AND id <> $1),
        'owners', (SELECT json_agg(owner ORDER BY slot) FROM claims),
        'pauses', ARRAY(SELECT name FROM documents WHERE name LIKE 'paused%' ORDER BY name),
        'records', ARRAY(SELECT json_build_array(kind, sink, count(*)) FROM records WHERE buffer = ''
                         GROUP BY kind, sink),
        'has_awaited', EXISTS (SELECT FROM records WHERE at_source AND buffer = '' AND owner IS NULL),
        'totals', ARRAY(SELECT json_build_array(name, count, extract(epoch FROM at)) FROM totals),
        'has_requests', EXISTS (SELECT FROM requests
                                WHERE replica = $1 AND NOT is_begun AND expires_at > now())
    ) FROM renewed
"""
# A frozen replica may be in the middle of a transaction, whose lock on its row would keep it a member.
_DISCONNECT_EXPIRED = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE usename = session_user AND application_name IN (
        SELECT 'doorstep ' || id FROM replicas WHERE expires_at <= clock_timestamp()
    )
"""
_REMOVE_EXPIRED = """
    DELETE FROM replicas
    WHERE id IN (SELECT id FROM replicas WHERE expires_at <= clock_timestamp() FOR UPDATE SKIP LOCKED)
"""
_GIVE_UP = """
    UPDATE claims SET owner = NULL
    WHERE slot IN (SELECT slot FROM claims WHERE owner = $1 ORDER BY slot OFFSET $2)
"""
_CLAIM = """
    WITH free AS MATERIALIZED (
        SELECT slot FROM claims WHERE owner IS NULL AND slot < $3 ORDER BY slot
        LIMIT greatest(0, $2 - (SELECT count(*) FROM claims WHERE owner = $1)) FOR UPDATE SKIP LOCKED
    )
    UPDATE claims SET owner = $1, number = number + 1 FROM free WHERE claims.slot = free.slot
"""


class Member(NamedTuple):
    id: str
    label: str
    wants_all: bool
    """True for a command or a run with `--once`, to which the daemons hand over all slots."""
    troubles: str | None


@dataclass(frozen=True)
class View:
    """The shared state, as the latest renewal found it."""

    now: float = 0
    members: list[Member] = field(default_factory=list)
    """In the order in which they joined."""
    has_expired: bool = False
    owners: list[str | None] = field(default_factory=list)
    """The id of each slot's owner."""
    pauses: list[str] = field(default_factory=list)
    records: list[tuple[str, str | None, int]] = field(default_factory=list)
    """The number of records, by kind and sink."""
    has_awaited: bool = False
    totals: list[tuple[str, int, float]] = field(default_factory=list)
    has_requests: bool = False


class Report(NamedTuple):
    """The status that a replica publishes with each renewal."""

    takes_requests: bool = False
    snapshot: str | None = None
    troubles: str | None = None


class NotYetError(ExitError):
    """Other replicas keep this one from joining, for now."""

    def __init__(self, why: str) -> None:
        super().__init__(ExitCode.TRY_LATER, why)


class Membership:
    """A lost lease cannot be renewed: the replica needs a new membership. Methods raise `ExitError`."""

    def __init__(self, settings: Settings, *, wants_all: bool, former: str = "") -> None:
        """`former` is the membership that this same process had before."""
        self.id = str(uuid.uuid4())
        self.lease = settings.cluster.lease
        self.sharing = sharing_of(settings)
        self.db = Database(settings.cluster, settings.name, max(1.0, self.lease / 3), self.id)
        self.view = View()
        self.group = ""
        """The id of the shared state, the same for all replicas. Empty until this one has joined."""
        self.wants_all = wants_all
        self._settings = settings
        self._former = former
        self._slots = schema.SLOTS if self.sharing is Sharing.BY_KEY else 1
        self._renewed_at = self._seen_at = 0.0
        self._has_ended = False
        self._first_seen: dict[str, object] = {}
        self._spare: Database | None = None

    @property
    def time_left(self) -> float:
        """The seconds until this replica must treat its lease as expired."""
        return 0 if self._has_ended else self._renewed_at + _TRUSTED_SHARE * self.lease - _clock()

    @property
    def is_lost(self) -> bool:
        return bool(self.group) and self.time_left <= 0

    @property
    def share(self) -> Share:
        slots = (slot for slot, owner in enumerate(self.view.owners) if owner == self.id)
        return Share(self.group, frozenset(slots), self._slots, self.lease)

    @property
    def has_company(self) -> bool:
        return len(self.view.members) > 1

    @property
    def wants_other_claims(self) -> bool:
        held, due = self.view.owners.count(self.id), self._due()
        return held > due or (held < due and None in self.view.owners[: self._slots])

    def now(self) -> float:
        """The time by the database's clock."""
        return self.view.now + _clock() - self._seen_at

    async def join(self) -> None:
        self.group, self._renewed_at = await self.db.soon(self._join, await self._time_to_join())

    async def beat(self, report: Report) -> None:
        """Renews the lease, and removes the members whose leases have ended."""
        await self._renew(report)
        if self.view.has_expired:
            await self.db.soon(remove_expired)
            await self._renew(report)

    async def rebalance(self, report: Report) -> None:
        """Between two terms: gives up ownership of all records, and evens out the slots."""

        def change(connection: Connection) -> None:
            fetch(connection, "UPDATE records SET owner = NULL WHERE owner = $1", self.id)
            fetch(connection, _GIVE_UP, self.id, due)
            fetch(connection, _CLAIM, self.id, due, self._slots)

        await self.beat(report)
        due = self._due()
        await self.db.soon(change)
        await self.beat(report)

    def keep_alive(self) -> bool:
        """Renews the lease during long blocking work, on a spare connection. False once the lease is lost."""
        if (began := _clock()) - self._renewed_at > self.lease / 3 and not self.is_lost:
            settings = self._settings
            self._spare = self._spare or Database(settings.cluster, settings.name, self.db.deadline)
            with suppress(ExitError):  # The caller's own statements will report an outage.
                if self._spare.rows(_RENEW.format(""), self.id, self.lease) and not self.is_lost:
                    self._renewed_at = began
        return not self.is_lost

    async def leave(self, error: BaseException | None = None) -> None:
        """The `error` that ends this replica is kept for `doorstep status` on other machines."""
        if self.group and not (self.is_lost or self.db.failure):
            with suppress(ExitError):  # The lease ends by itself.
                if isinstance(error, Exception) and not self.wants_all:
                    ending = printable(f"{self._settings.cluster.label}: {described(error)}")
                    await self.db.rows_soon(WRITE_DOCUMENT, LAST_ENDING, ending.encode())
                await self.db.rows_soon("DELETE FROM replicas WHERE id = $1", self.id)
        self.end()

    def end(self) -> None:
        self._has_ended = True
        for db in filter(None, (self.db, self._spare)):
            db.close(LeaseLostError())

    async def _time_to_join(self) -> float:
        """The deadline for joining, which is long only if the tables must be migrated."""
        parts = schema.parts_for(self._settings.source.type)
        found = await self.db.soon(lambda connection: schema.versions(connection, self.db.schema, parts))
        return 2 * self.db.deadline if schema.is_current(found, parts) else _MIGRATION_DEADLINE

    def _join(self, connection: Connection) -> tuple[str, float]:
        settings, name = self._settings, self.db.schema
        parts, config = schema.parts_for(settings.source.type), agreed_settings(settings)
        with connection.transaction():
            connection.execute("SET LOCAL doorstep.replica = ''")
            schema.lock(connection, name)
            if found := schema.versions(connection, name, parts):
                fetch(connection, "DELETE FROM replicas WHERE id = $1", self._former)
                remove_expired(connection)
                self._require_agreement(connection, config, must_migrate=not schema.is_current(found, parts))
            if not schema.is_current(found, parts):
                schema.migrate(connection, name, found, parts)
            group = fetch(connection, "SELECT id FROM connector")[0][0]
            belonging.require_own_state(connection, settings, name, group)
            belonging.note_config(connection, config)
            if not self.wants_all:
                fetch(connection, "DELETE FROM documents WHERE name = $1", LAST_ENDING)
            began, label = _clock(), printable(settings.cluster.label)
            values = label, installed_version(), Jsonb(config), self.wants_all, self._slots, self.lease
            fetch(connection, _JOIN, self.id, *values)
            return group, began

    def _require_agreement(
        self, connection: Connection, config: dict[str, str], *, must_migrate: bool
    ) -> None:
        query = "SELECT id, label, release, config, seen_at FROM replicas WHERE id <> $1"
        for id, label, their_release, theirs, seen_at in fetch(connection, query, self.id):
            if keys := differences(config, theirs):
                # A killed replica stays listed until its lease ends, so wait to see this one renew.
                if self._first_seen.setdefault(id, seen_at) == seen_at:
                    raise NotYetError(f"The replica {label} has another config, and may still be running.")
                raise disagreement(self._settings, label, keys)
            if must_migrate:
                raise NotYetError(
                    f"This release must change the shared tables, which the replica {label} (release "
                    f"{their_release}) still uses. It joins once all replicas of that release have stopped."
                )

    async def _renew(self, report: Report) -> None:
        began = _clock()
        rows = [] if self.is_lost else await self.db.rows_soon(_BEAT, self.id, self.lease, *report)
        if not rows or self.is_lost:
            self._has_ended = True
            raise LeaseLostError
        found: dict[str, Any] = rows[0][0]
        found["members"] = [Member(*member) for member in found["members"]]
        self.view = View(**found)
        self._renewed_at, self._seen_at = max(began, self._renewed_at), _clock()

    def _due(self) -> int:
        """How many slots this replica should hold."""
        ids = [member.id for member in self.view.members]
        if borrower := next((member.id for member in self.view.members if member.wants_all), None):
            return self._slots if borrower == self.id else 0
        if self._slots == 1:
            return 1  # Every replica tries for the only slot, and its owner keeps it.
        each, rest = divmod(self._slots, len(ids))
        return each + (ids.index(self.id) < rest)


def remove_expired(connection: Connection) -> None:
    """Removes the replicas whose leases have ended, which frees their claims and records."""
    connection.execute(_DISCONNECT_EXPIRED)
    connection.execute(_REMOVE_EXPIRED)


def _clock() -> float:
    """A lease must run out while the machine is suspended, when the monotonic clock stands still."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)
