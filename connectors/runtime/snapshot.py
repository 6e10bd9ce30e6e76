"""How a connector is doing, as `doorstep status` shows it."""

import time
from collections.abc import Mapping
from enum import StrEnum
from itertools import islice
from typing import Self
from urllib.parse import unquote

from pydantic import BaseModel, ConfigDict

from connectors.contract import SourceStatus, printable
from connectors.runtime.arrivals import Overdue
from connectors.runtime.assembly import Assembly
from connectors.runtime.fanout import Branch, Router
from connectors.runtime.pump import Pump
from connectors.runtime.serializing import omit_if_empty
from connectors.runtime.store import Kind, Record
from connectors.runtime.totals import Totals
from gateway_client import wire_identity

EXAMPLES = 20
_STILL_FLOWING = 2.0
_ONLY_IF_SET = ("sink", "malformed", "sinks", "splitting", "full_identity", "paused", "replicas", "folder")
"""Most connectors have no use for these fields, and leave them out."""


class State(StrEnum):
    STARTING = "starting"
    FLOWING = "flowing"
    IDLE = "idle"
    STANDBY = "standby"
    """Another consumer or replica has the work, and this one takes over if that one stops."""
    OVERDUE = "overdue"
    """The connector works, but an expected message has not come."""
    PAUSED = "paused"
    HELD = "held"
    DOOR_UNAVAILABLE = "door unavailable"
    EXTRACT_UNWRITABLE = "extract unwritable"
    SINK_UNAVAILABLE = "sink unavailable"
    SOURCE_UNAVAILABLE = "source unavailable"
    STATE_UNWRITABLE = "state unwritable"
    DATABASE_UNAVAILABLE = "database unavailable"
    """The database of a `[cluster]`."""
    NOT_RESPONDING = "not responding"
    STOPPED = "stopped"


READY = (State.FLOWING, State.IDLE, State.STANDBY, State.OVERDUE)


class _Model(BaseModel):
    model_config = ConfigDict(defer_build=True)

    _serializer = omit_if_empty(*_ONLY_IF_SET)


class Held(_Model):
    identity: str
    correlation: str
    since: float | None
    attempts: int
    refusals: int
    status: int | None
    reply: str
    queue: str | None = None
    """Set only if the connector reads several queues."""
    sink: str | None = None
    """The sink that holds the message. None if it is held before it reaches any sink."""
    malformed: bool = False
    """The message cannot be unpacked or split, so no retry helps."""
    full_identity: str = ""
    """Set if the identity is so long that it travels as a hash."""

    @classmethod
    def of(cls, record: Record, sink: str | None = None) -> Self:
        own = {
            "queue": record.line,
            "sink": sink,
            "malformed": False,
            "full_identity": if_hashed(record.identity),
        }
        shown = {name: getattr(record, name) for name in cls.model_fields.keys() - own.keys()} | own
        return cls(**shown | {"identity": wire_identity(record.identity), "reply": printable(record.reply)})


class Reasons(_Model):
    count: int = 0
    examples: dict[str, str] = {}

    @classmethod
    def of(cls, reasons: Mapping[str, str]) -> Self:
        first = islice(reasons.items(), EXAMPLES)
        return cls(count=len(reasons), examples={printable(name): printable(why) for name, why in first})


class SinkStatus(_Model):
    name: str
    type: str
    state: State
    detail: str = ""
    waiting: int = 0
    """Messages or parts that the sink has yet to accept, in memory or in its buffer."""
    window: int | None = None
    delivered: int = 0
    parked: int = 0
    buffered_bytes: int | None = None
    buffer_limit: int | None = None
    held: Held | None = None


class Splitting(_Model):
    """The parent that is being taken apart."""

    identity: str
    correlation: str
    size: int
    read: int | None
    """How many of its bytes have been read. An archive is read through once before its first part. Unknown
    while no daemon runs, as is `parts`.
    """
    member: str
    records: int
    """How many records have been read. While no daemon runs: how many every sink is done with."""
    parts: int | None
    """How many parts every sink is done with, counting earlier runs."""
    full_identity: str = ""
    """Set if the identity is so long that it travels as a hash."""


class ReplicaStatus(_Model):
    name: str
    release: str
    state: State
    detail: str = ""
    since: float
    """When the replica joined."""
    holds: str
    """The replica's claims, in words."""
    slots: list[int]
    """The slots that the replica has claimed. Ordering keys are hashed into slots."""
    in_flight: int = 0
    backlog: int | None = None
    held: Held | None = None


class Snapshot(_Model):
    """A connector's status. Times are seconds since the epoch."""

    name: str
    state: State
    since: float | None = None
    detail: str = ""
    backlog: int | None = None
    """Items not yet settled, if the source can count them."""
    oldest: float | None = None
    in_flight: int = 0
    window: int | None = None
    """What `in_flight = "auto"` has chosen for now."""
    delivered: int = 0
    """Each part counts, once for each sink."""
    held: Held | None = None
    passed_over: Reasons = Reasons()
    ignored: Reasons = Reasons()
    parked: int = 0
    safety_copies: int = 0
    journal_dropped: int = 0
    webhooks: dict[str, int] = {}
    """Calls since the start, by outcome."""
    totals: Totals = Totals()
    overdue: list[Overdue] = []
    next_step: str = ""
    paused: bool = False
    """Set while no daemon runs, if the next one will start paused."""
    sinks: list[SinkStatus] = []
    splitting: Splitting | None = None
    replicas: list[ReplicaStatus] = []
    folder: str = ""
    """As in `SourceStatus`."""

    @property
    def summary(self) -> str:
        """The status on one line, for systemd."""
        counts = {
            "delivered": self.delivered,
            "waiting": self.backlog,
            "parked": self.parked,
            "passed over": self.passed_over.count,
        }
        shown = ", ".join(f"{count} {what}" for what, count in counts.items() if count or what == "delivered")
        why = self.detail
        if (held := self.held) and self.state is State.HELD:
            what = f"{held.identity} for {held.sink}:" if held.sink else f"{held.identity}:"
            why = " ".join(filter(None, (what, str(held.status or ""), held.reply)))
        return ": ".join(filter(None, (f"{self.state} ({shown})", why)))

    def add_source(self, status: SourceStatus) -> None:
        self.backlog = None if status.backlog is None else status.backlog + self.in_flight
        self.oldest, self.webhooks, self.folder = status.oldest, dict(status.webhooks), status.folder
        self.passed_over, self.ignored = Reasons.of(status.passed_over), Reasons.of(status.ignored)


class Observer:
    """Works out a running connector's state. It looks at every tick, to know when each state began."""

    def __init__(self, parts: Assembly) -> None:
        self._parts = parts
        self._state, self._detail = State.STARTING, ""
        self._since = time.time()
        self._settled = 0
        self._settled_at = -_STILL_FLOWING

    def look(self) -> State:
        if (settled := self._parts.pump.custody.settled) != self._settled:
            self._settled, self._settled_at = settled, time.monotonic()
        state, self._detail = self._current_state()
        if state != self._state:
            self._state, self._since = state, time.time()
        return state

    def snapshot(self) -> Snapshot:
        self.look()
        parts, pump = self._parts, self._parts.pump
        store = pump.custody.records.store
        held = next((self._held(*pair) for pair in parts.obstacles()), None)
        snapshot = Snapshot(
            name=parts.settings.name,
            state=self._state,
            since=held.since if held and held.since and self._state is State.HELD else self._since,
            detail=printable(self._detail),
            in_flight=sum(1 for job in pump.custody.jobs if job.raw),
            window=None if parts.router else _chosen_window(parts.branches[0]),
            delivered=parts.events.counts["delivered"],
            held=held,
            parked=store.count(Kind.PARKED),
            safety_copies=store.count(Kind.COPY),
            journal_dropped=parts.journal.dropped if parts.journal else 0,
            totals=parts.bookkeeper.totals(),
            overdue=parts.arrivals.overdue(),
        )
        if parts.router:
            parked = store.parked_by_sink()
            snapshot.sinks = [self._sink(branch, parked.get(branch.name, 0)) for branch in parts.branches]
            snapshot.splitting = splitting_of(parts.router)
        snapshot.add_source(parts.context.status)
        return snapshot

    def _held(self, pump: Pump, record: Record) -> Held:
        branch = self._parts.router and self._parts.branch_of(pump)
        held = Held.of(record, branch.name if branch else None)
        for job in pump.custody.held:
            if job.record is record and job.settle_error:
                held.status, held.reply = None, printable(f"cannot settle it: {job.settle_error}")
        if router := self._parts.router:
            held.malformed = any(
                job.record is record and division.is_malformed for job, division in router.divisions.items()
            )
        return held

    def _sink(self, branch: Branch, parked: int) -> SinkStatus:
        pump, buffer, held = branch.pump, branch.buffer, branch.pump.obstacle()
        waiting = buffer.count if buffer and buffer.count else len(pump.custody.jobs)
        state, detail = State.HELD if held else State.FLOWING if waiting else State.IDLE, ""
        if pump.paused:
            state = State.PAUSED
        elif buffer and buffer.trouble:
            state, detail = State.STATE_UNWRITABLE, buffer.trouble
        elif self.is_away(branch):
            state, detail = State(branch.configured.manifest.outage), str(pump.outage.answer)
        return SinkStatus(
            name=branch.name,
            type=branch.configured.manifest.type,
            state=state,
            detail=printable(detail),
            waiting=waiting,
            window=_chosen_window(branch),
            delivered=branch.events.counts["delivered"],
            parked=parked,
            buffered_bytes=buffer.bytes if buffer else None,
            buffer_limit=buffer.limit if buffer else None,
            held=self._held(pump, held) if held else None,
        )

    def is_away(self, branch: Branch) -> bool:
        pump = branch.pump
        return pump.waiting_for_sink or (pump.outage.active and bool(self._parts.pump.custody.returns.copies))

    def _current_state(self) -> tuple[State, str]:
        """The state and its reason. `HELD` has no reason here, since the held message gives it."""
        parts, pump = self._parts, self._parts.pump
        status = parts.context.status
        if not parts.events.counts["started"]:
            return State.STARTING, ""
        if parts.storage.trouble:
            return State.DATABASE_UNAVAILABLE, parts.storage.trouble
        if parts.storage.standby:
            return State.STANDBY, parts.storage.standby
        if pump.paused:
            return State.PAUSED, ""
        troubles = [each.custody.records.trouble for each in parts.pumps]
        troubles += [branch.buffer.trouble for branch in parts.branches if branch.buffer]
        if trouble := next(filter(None, [*troubles, parts.router and parts.router.ledger.trouble]), None):
            return State.STATE_UNWRITABLE, trouble
        for branch in parts.branches:
            if not branch.pump.paused and self.is_away(branch):
                which = f"{branch.name}: " if parts.router else ""
                return State(branch.configured.manifest.outage), f"{which}{branch.pump.outage.answer}"
        if status.trouble:
            return State.SOURCE_UNAVAILABLE, status.trouble
        if any(each.obstacle() and not each.paused for each in parts.pumps):
            return State.HELD, ""
        if paused := [branch.name for branch in parts.branches if branch.pump.paused]:
            return State.PAUSED, f"only for {', '.join(paused)}"
        if overdue := parts.arrivals.overdue():
            return State.OVERDUE, ", ".join(each.name for each in overdue)
        lately = time.monotonic() - self._settled_at < _STILL_FLOWING
        if not pump.is_drained or status.backlog or lately:
            return State.FLOWING, ""
        return (State.STANDBY, status.standby) if status.standby else (State.IDLE, status.blind_spot)


def if_hashed(identity: str) -> str:
    is_legible = unquote(wire_identity(identity), errors="surrogateescape") == identity
    return "" if is_legible else printable(identity)


def _chosen_window(branch: Branch) -> int | None:
    return branch.pump.admission.limit if branch.configured.delivery.in_flight == "auto" else None


def splitting_of(router: Router) -> Splitting | None:
    for job, division in router.divisions.items():
        if (splitter := division.splitter) and not job.safe:
            return Splitting(
                identity=wire_identity(job.record.identity),
                correlation=job.record.correlation,
                size=splitter.size,
                read=splitter.offset,
                member=printable(splitter.member),
                records=splitter.records,
                parts=division.parts_done,
                full_identity=if_hashed(job.record.identity),
            )
    return None
