"""One status for all replicas, from what each has last reported."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from pydantic import ValidationError

from connectors.runtime.cluster.database import Database
from connectors.runtime.cluster.membership import LAST_ENDING
from connectors.runtime.cluster.storage import SharedStorage
from connectors.runtime.snapshot import EXAMPLES, Reasons, ReplicaStatus, SinkStatus, Snapshot, State
from connectors.runtime.storage import Storage
from connectors.runtime.store import Kind

_SILENCE = 3.0
"""A replica reports every second."""
_WORST_FIRST = (
    State.NOT_RESPONDING,
    State.DATABASE_UNAVAILABLE,
    State.STATE_UNWRITABLE,
    State.DOOR_UNAVAILABLE,
    State.EXTRACT_UNWRITABLE,
    State.SINK_UNAVAILABLE,
    State.SOURCE_UNAVAILABLE,
    State.HELD,
    State.PAUSED,
    State.OVERDUE,
    State.FLOWING,
    State.IDLE,
    State.STARTING,
    State.STANDBY,
    State.STOPPED,
)
_LISTED = """
    SELECT id, label, release, wants_all, takes_requests, slots,
        ARRAY(SELECT slot FROM claims WHERE owner = r.id ORDER BY slot), extract(epoch FROM joined_at)::float,
        extract(epoch FROM now() - seen_at)::float, extract(epoch FROM expires_at - now())::float, snapshot
    FROM replicas r WHERE expires_at > now() ORDER BY label, joined_at
"""


class Listed(NamedTuple):
    id: str
    label: str
    release: str
    wants_all: bool
    takes_requests: bool
    all_slots: int
    slots: list[int]
    joined_at: float
    silent_for: float
    expires_in: float
    reported: str | None

    def snapshot(self, name: str) -> Snapshot:
        if self.silent_for > _SILENCE:
            detail = f"silent for {self.silent_for:.0f} s; its lease ends in {self.expires_in:.0f} s"
            return Snapshot(name=name, state=State.NOT_RESPONDING, detail=detail)
        try:
            return Snapshot.model_validate_json(self.reported or "")
        except ValidationError:
            detail = "its release reports in another form" if self.reported else ""
            return Snapshot(name=name, state=State.STARTING, detail=detail)


def listed(db: Database) -> list[Listed]:
    return [Listed(*row) for row in db.rows(_LISTED)]


def of_replicas(name: str, storage: Storage) -> Snapshot | None:
    """None if no replica runs."""
    if not (isinstance(storage, SharedStorage) and (replicas := listed(storage.db))):
        return None
    reports = [(replica, replica.snapshot(name)) for replica in _told_apart(replicas)]
    _report_empty_folders(reports)
    # A silent standby holds nothing up.
    telling = [pair for pair in reports if pair[0].slots or pair[1].state is not State.NOT_RESPONDING]
    worst, whole = min(telling or reports, key=lambda pair: _rank(pair[1].state))
    snapshots, whole = [snapshot for _, snapshot in reports], whole.model_copy()
    if (
        whole.detail
        and len({(each.state, each.detail) for each in snapshots if each.state is not State.STANDBY}) > 1
    ):
        whole.detail = f"{worst.label}: {whole.detail}"
    backlogs = [each.backlog for each in snapshots if each.backlog is not None]
    whole.backlog = sum(backlogs) if backlogs else None
    whole.oldest = min((each.oldest for each in snapshots if each.oldest), default=None)
    for count in ("in_flight", "delivered", "journal_dropped"):
        setattr(whole, count, sum(getattr(each, count) for each in snapshots))
    whole.held = whole.held or next((each.held for each in snapshots if each.held), None)
    whole.splitting = next((each.splitting for each in snapshots if each.splitting), None)
    whole.overdue = [overdue for each in snapshots for overdue in each.overdue]
    whole.passed_over = _all_reasons([each.passed_over for each in snapshots])
    whole.ignored = _all_reasons([each.ignored for each in snapshots])
    whole.parked, whole.safety_copies = map(storage.store.count, (Kind.PARKED, Kind.COPY))
    whole.totals, parked = storage.totals(), storage.store.parked_by_sink()
    working = [each for each in snapshots if each.state is not State.STANDBY]
    sinks = [sink for each in working for sink in each.sinks]
    whole.sinks = [
        _one_sink([sink for sink in sinks if sink.name == name], parked.get(name, 0))
        for name in dict.fromkeys(sink.name for sink in sinks)
    ]
    whole.replicas = [_row(*pair) for pair in reports]
    return whole


def why_none_runs(storage: Storage) -> str:
    with suppress(FileNotFoundError):
        return f"no replica runs. The last to fail was {storage.document(LAST_ENDING).read_bytes().decode()}"
    return "no replica runs"


def _told_apart(replicas: Sequence[Listed]) -> list[Listed]:
    """Replicas on one machine have the same name by default, so those get the start of their ids."""
    names = [(each.label, each.wants_all) for each in replicas]
    return [
        each._replace(label=f"{each.label} #{each.id[:4]}") if names.count(name) > 1 else each
        for each, name in zip(replicas, names, strict=True)
    ]


def _report_empty_folders(reports: Sequence[tuple[Listed, Snapshot]]) -> None:
    """A replica whose mount is missing looks idle, and keeps its share of the files from the others."""
    witness = next((replica for replica, snapshot in reports if snapshot.folder == "has files"), None)
    for _, snapshot in reports:
        if witness and snapshot.folder == "empty":
            snapshot.state = State.SOURCE_UNAVAILABLE
            snapshot.detail = (
                f"its folder is empty, while {witness.label} sees files there. Mount the folder, or stop "
                "this replica so that the others take its files"
            )
        snapshot.folder = ""


def _rank(state: State) -> int:
    return _WORST_FIRST.index(state)


def _all_reasons(each: Sequence[Reasons]) -> Reasons:
    """Merged by name, since several replicas may report the same subfolder."""
    examples = {name: why for reasons in each for name, why in reasons.examples.items()}
    unnamed = sum(reasons.count - len(reasons.examples) for reasons in each)
    return Reasons(count=len(examples) + unnamed, examples=dict([*examples.items()][:EXAMPLES]))


def _one_sink(views: Sequence[SinkStatus], parked: int) -> SinkStatus:
    sums = {count: sum(getattr(view, count) for view in views) for count in ("waiting", "delivered")}
    return min(views, key=lambda view: _rank(view.state)).model_copy(update=sums | {"parked": parked})


def _row(replica: Listed, snapshot: Snapshot) -> ReplicaStatus:
    if replica.all_slots > 1:
        holds = f"{len(replica.slots)} of {replica.all_slots} slots"
    elif snapshot.state is State.STANDBY:
        holds = "nothing"
    else:
        holds = "the lead" if replica.slots else "no claim"
    return ReplicaStatus(
        name=replica.label + " (a command, or --once)" * replica.wants_all,
        release=replica.release,
        state=snapshot.state,
        detail=snapshot.detail,
        since=replica.joined_at,
        holds=holds,
        slots=replica.slots,
        in_flight=snapshot.in_flight,
        backlog=snapshot.backlog,
        held=snapshot.held,
    )
