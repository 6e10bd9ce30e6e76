"""Events, totals and arrivals on their way to the database: one statement for all since the last."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from connectors.runtime.cluster.database import Connection, fetch
from connectors.runtime.cluster.membership import Membership
from connectors.runtime.cluster.records import as_bytes
from connectors.runtime.history.index import hashes_in
from connectors.runtime.history.names import names_in

HISTORY_BYTES = "history bytes"
"""The row in `totals` that counts the bytes ever written to the history."""
_MOST_BYTES = 8 * 1024 * 1024
"""While the database is away, events past this stay only in the replica's log and its own history."""

_STORE = f"""
    WITH due AS ({{}}), counted AS (
        INSERT INTO totals SELECT name, count FROM unnest($1::text[], $2::bigint[]) t (name, count), due
        ORDER BY name
        ON CONFLICT (name) DO UPDATE SET count = totals.count + excluded.count, at = now()
        RETURNING name, count
    ), arrived AS (
        INSERT INTO arrivals SELECT name, count FROM unnest($3::text[], $4::bigint[]) a (name, count), due
    )
    INSERT INTO history (bytes_so_far, words, names, lines)
    SELECT count, $5::integer[], $6, $7 FROM counted WHERE name = '{HISTORY_BYTES}'
"""
# A batch whose answer was lost is sent again, and its number keeps it from counting twice.
_STORE_ONCE = _STORE.format("UPDATE replicas SET reported = $9 WHERE id = $8 AND reported < $9 RETURNING id")


class Batch(NamedTuple):
    lines: list[bytes]
    totals: Counter[str]
    arrivals: Counter[str]

    def values(self) -> tuple[object, ...]:
        lines = b"".join(self.lines)
        totals = self.totals + Counter({HISTORY_BYTES: len(lines)})
        names = as_bytes("\n".join(dict.fromkeys(reversed(names_in(lines)))))
        counts = [*totals], [*totals.values()], [*self.arrivals], [*self.arrivals.values()]
        return *counts, as_words(hashes_in(lines)), names, lines

    def store(self, connection: Connection) -> None:
        fetch(connection, _STORE.format("SELECT 1"), *self.values())


class Outbox:
    def __init__(self, member: Membership) -> None:
        self.batch = Batch([], Counter(), Counter())
        self._member = member
        self._bytes = 0
        self._number = 0
        self._unconfirmed: Batch | None = None

    @property
    def is_empty(self) -> bool:
        return not (self._unconfirmed or any(self.batch))

    def continued_by(self, member: Membership) -> "Outbox":
        """Passes on what was never sent. An unconfirmed batch may have been stored, so it is dropped."""
        outbox = Outbox(member)
        outbox.batch, outbox._bytes = self.batch, self._bytes
        return outbox

    def add_line(self, line: bytes) -> None:
        if self._bytes < _MOST_BYTES:
            self._bytes += len(line)
            self.batch.lines.append(line)

    async def send(self) -> None:
        """Raises `ExitError`."""
        if self._unconfirmed:
            await self._send(self._unconfirmed, self._number)
        if any(self.batch) and not self._unconfirmed:
            self._unconfirmed, self._number = self.batch, self._number + 1
            self.batch, self._bytes = Batch([], Counter(), Counter()), 0
            await self._send(self._unconfirmed, self._number)

    async def _send(self, batch: Batch, number: int) -> None:
        member = self._member
        await member.db.soon(lambda db: fetch(db, _STORE_ONCE, *batch.values(), member.id, number))
        if self._unconfirmed is batch:
            self._unconfirmed = None


def as_words(hashes: Iterable[int]) -> list[int]:
    """31 bits of each hash, which fit PostgreSQL's integer. A false match only costs one more row read."""
    return [*{value >> 33 for value in hashes}]
