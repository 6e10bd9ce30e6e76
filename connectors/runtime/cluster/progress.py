"""Split progress in the shared database."""

import json
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import asdict, fields

from connectors.contract import Log, RawItem
from connectors.runtime.cluster.database import Connection, Database, fetch
from connectors.runtime.cluster.records import as_bytes
from connectors.runtime.errors import ExitError
from connectors.runtime.fanout import Ledger
from connectors.runtime.fanout.progress import Progress

_FIELDS = {each.name for each in fields(Progress)}
_WRITE = """
    WITH ended AS (
        DELETE FROM progress WHERE correlation = ANY($4::text[]) AND correlation <> ALL($1::text[])
    )
    INSERT INTO progress SELECT * FROM unnest($1::text[], $2::bytea[], $3::text[])
    ON CONFLICT (correlation) DO UPDATE
    SET (fingerprint, fields, at) = (excluded.fingerprint, excluded.fields, now())
"""


class SharedProgress:
    def __init__(self, db: Database, *, loads_all: bool = True) -> None:
        self._db = db
        self._loads_all = loads_all

    def open(self) -> list[Progress]:
        return self.where("true") if self._loads_all else []

    def write(self, changed: Collection[Progress], ended: Collection[str], *, synced: bool) -> None:
        self._db.run(lambda connection: write_progress(connection, changed, ended))

    def close(self, *, is_complete: bool) -> None:
        """Every write was synced."""

    def where(self, condition: str, *values: object) -> list[Progress]:
        rows = self._db.rows(f"SELECT fields FROM progress WHERE {condition}", *values)
        return [progress_of(text) for (text,) in rows]


def progress_of(text: str) -> Progress:
    return Progress(**{name: value for name, value in json.loads(text).items() if name in _FIELDS})


def write_progress(connection: Connection, changed: Collection[Progress], ended: Collection[str]) -> None:
    correlations = [each.correlation for each in changed]
    fingerprints = [as_bytes(each.fingerprint) for each in changed]
    fetch(
        connection,
        _WRITE,
        correlations,
        fingerprints,
        [json.dumps(asdict(each)) for each in changed],
        [*ended],
    )


class SharedLedger(Ledger):
    """Another replica may have got further with a message that is replayed, or comes back from a queue."""

    def __init__(self, db: Database, log: Log, write_every: int, *, competes: bool) -> None:
        """A replica that `competes` for a queue forgets a message that leaves it: another may go on."""
        self._competes = competes
        self._shared = SharedProgress(db, loads_all=not competes)
        super().__init__(self._shared, log, write_every)

    def find(self, raw: RawItem) -> Progress | None:
        if not self._competes:
            return super().find(raw)
        # Among competing consumers, only an id tells a message from its look-alikes.
        stored = self._stored("fingerprint = $1", as_bytes(raw.fingerprint)) if raw.returned else []
        return next((each for each in stored if (each.identity, each.line) == (raw.identity, raw.line)), None)

    def begin(self, correlation: str, raw: RawItem | None, stamp: Callable[[], None]) -> Progress:
        known = self._all.get(correlation)
        is_ours_newer = known in self._in_use or known in self._changed or correlation in self._obsolete
        if (raw is None or raw.returned) and not is_ours_newer:
            for stored in self._stored("correlation = $1", correlation):
                if known:
                    self._stop_awaiting(known)
                self._all[correlation] = stored
        return super().begin(correlation, raw, stamp)

    def write(self, *, synced: bool = False) -> bool:
        is_written = super().write(synced=synced)
        if self._competes and len(self._all) > len(self._in_use):
            self._all = {k: v for k, v in self._all.items() if v in self._in_use or v in self._changed}
        return is_written

    def _await(self, progress: Progress) -> None:
        if not self._competes:
            super()._await(progress)

    def _stored(self, condition: str, value: object) -> list[Progress]:
        with suppress(ExitError):  # Without its progress, a message only starts again.
            return self._shared.where(condition, value)
        return []
