"""Totals and expected arrivals, counted over all replicas."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from connectors.contract import Log
from connectors.runtime.arrivals import Arrivals, Overdue
from connectors.runtime.cluster.membership import Membership
from connectors.runtime.cluster.outbox import Outbox
from connectors.runtime.settings.expectations import Expectation
from connectors.runtime.small_files import Document
from connectors.runtime.totals import Totals

TOTALS = "SELECT name, count, extract(epoch FROM at)::float FROM totals"
_COUNTED = ("delivered", "parked", "dropped")
_TO_SINK = "delivered to "
_REPORTING_LAG = 2.0
"""A deadline is judged this late, so that the other replicas have reported what came before it."""
_COLLECT = """
    WITH taken AS (DELETE FROM arrivals RETURNING *)
    SELECT expectation, count, extract(epoch FROM at)::float FROM taken ORDER BY at
"""


def totals_of(rows: Iterable[tuple[str, int, float]]) -> Totals:
    counts = {name: count for name, count, _ in rows}
    times = {name: at for name, _, at in rows}
    return Totals(
        since=times.get("since"),
        last_delivery=times.get("delivered"),
        delivered_by_sink={n.removeprefix(_TO_SINK): c for n, c in counts.items() if n.startswith(_TO_SINK)},
        **{name: counts.get(name, 0) for name in _COUNTED},
    )


def counts_in(totals: Totals) -> Counter[str]:
    by_sink = {_TO_SINK + sink: count for sink, count in totals.delivered_by_sink.items()}
    return +Counter({name: getattr(totals, name) for name in _COUNTED} | by_sink)


class SharedBookkeeper:
    def __init__(
        self, member: Membership, outbox: Outbox, counts: Counter[str], by_sink: Mapping[str, Counter[str]]
    ) -> None:
        self._member = member
        self._outbox = outbox
        self._counts = counts
        self._by_sink = by_sink
        self._reported: Counter[str] = Counter()

    def totals(self) -> Totals:
        own = Counter({name: self._counts[name] for name in _COUNTED})
        own.update({_TO_SINK + sink: counts["delivered"] for sink, counts in self._by_sink.items()})
        self._outbox.batch.totals.update(own - self._reported)
        self._reported = own
        return totals_of(self._member.view.totals)


class SharedArrivals(Arrivals):
    """Every replica reports its deliveries. Only the one that `judges` counts them against the deadlines."""

    def __init__(
        self,
        watches: Document,
        expectations: Sequence[Expectation],
        log: Log | None,
        member: Membership,
        outbox: Outbox,
        *,
        judges: bool,
    ) -> None:
        self._member = member
        self._outbox = outbox
        self._judges = judges and bool(expectations)
        self._known_until = member.now() - _REPORTING_LAG
        super().__init__(watches, expectations, log if self._judges else None, lambda: self._known_until)
        if self._judges:
            self._count_all(member.db.rows(_COLLECT))

    def note(self, *names: str | None) -> None:
        self._outbox.batch.arrivals.update(each.name for each in self._expectations if each.matches(*names))

    def overdue(self) -> list[Overdue]:
        return super().overdue() if self._judges else []

    async def collect(self) -> None:
        if self._judges:
            until = self._member.now() - _REPORTING_LAG
            self._count_all(await self._member.db.rows_soon(_COLLECT))
            self._known_until = until

    def _count_all(self, rows: Iterable[tuple[str, int, float]]) -> None:
        by_name = {each.name: each for each in self._expectations}
        for name, count, at in rows:
            if expectation := by_name.get(name):
                for _ in range(min(count, expectation.at_least)):
                    self._count(expectation, at)
