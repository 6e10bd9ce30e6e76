"""How a connector is doing, as `doorstep status` shows it."""

import time
from collections.abc import Mapping
from enum import StrEnum
from itertools import islice
from typing import Self

from pydantic import BaseModel, ConfigDict

from connectors.contract import SourceStatus, printable
from connectors.runtime.assembly import Assembly
from connectors.runtime.store import Kind, Record
from gateway_client import wire_identity

EXAMPLES = 20
_STILL_FLOWING = 2.0


class State(StrEnum):
    STARTING = "starting"
    FLOWING = "flowing"
    IDLE = "idle"
    PAUSED = "paused"
    HELD = "held"
    DOOR_UNAVAILABLE = "door unavailable"
    EXTRACT_UNWRITABLE = "extract unwritable"
    SOURCE_UNAVAILABLE = "source unavailable"
    STATE_UNWRITABLE = "state unwritable"
    NOT_RESPONDING = "not responding"
    STOPPED = "stopped"


class _Model(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Held(_Model):
    identity: str
    correlation: str
    since: float | None
    attempts: int
    refusals: int
    status: int | None
    reply: str
    queue: str | None = None
    """Where a connector has several."""

    @classmethod
    def of(cls, record: Record) -> Self:
        shown = {name: getattr(record, name) for name in cls.model_fields.keys() - {"queue"}}
        shown["queue"] = record.line
        return cls(**shown | {"identity": wire_identity(record.identity), "reply": printable(record.reply)})


class Reasons(_Model):
    count: int = 0
    examples: dict[str, str] = {}

    @classmethod
    def of(cls, reasons: Mapping[str, str]) -> Self:
        first = islice(reasons.items(), EXAMPLES)
        return cls(count=len(reasons), examples={printable(name): printable(why) for name, why in first})


class Snapshot(_Model):
    """Times are seconds since the epoch."""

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
    held: Held | None = None
    passed_over: Reasons = Reasons()
    ignored: Reasons = Reasons()
    parked: int = 0
    safety_copies: int = 0
    journal_dropped: int = 0
    webhooks: dict[str, int] = {}
    """Calls since the start, by outcome."""
    next_step: str = ""

    @property
    def summary(self) -> str:
        """All of it that fits on one line."""
        counts = {
            "delivered": self.delivered,
            "waiting": self.backlog,
            "parked": self.parked,
            "passed over": self.passed_over.count,
        }
        shown = ", ".join(f"{count} {what}" for what, count in counts.items() if count or what == "delivered")
        why = self.detail
        if (held := self.held) and self.state is State.HELD:
            why = " ".join(filter(None, (f"{held.identity}:", str(held.status or ""), held.reply)))
        return ": ".join(filter(None, (f"{self.state} ({shown})", why)))

    def add_source(self, status: SourceStatus) -> None:
        self.backlog = None if status.backlog is None else status.backlog + self.in_flight
        self.oldest, self.webhooks = status.oldest, dict(status.webhooks)
        self.passed_over, self.ignored = Reasons.of(status.passed_over), Reasons.of(status.ignored)


class Observer:
    """Looks at every tick, so that it knows since when a state has lasted."""

    def __init__(self, parts: Assembly) -> None:
        self._parts = parts
        self._state = State.STARTING
        self._since = time.time()
        self._settled = 0
        self._settled_at = -_STILL_FLOWING

    def look(self) -> State:
        if (settled := self._parts.pump.custody.settled) != self._settled:
            self._settled, self._settled_at = settled, time.monotonic()
        if (state := self._current_state()) != self._state:
            self._state, self._since = state, time.time()
        return state

    def snapshot(self) -> Snapshot:
        self.look()
        parts, pump = self._parts, self._parts.pump
        records = pump.custody.records
        held = pump.obstacle()
        details = {
            State.DOOR_UNAVAILABLE: pump.outage.answer,
            State.EXTRACT_UNWRITABLE: pump.outage.answer,
            State.SOURCE_UNAVAILABLE: parts.context.status.trouble,
            State.STATE_UNWRITABLE: records.trouble,
        }
        snapshot = Snapshot(
            name=parts.settings.name,
            state=self._state,
            since=held.since if held and held.since and self._state is State.HELD else self._since,
            detail=printable(str(details.get(self._state) or "")),
            in_flight=sum(1 for job in pump.custody.jobs if job.raw),
            window=pump.admission.limit if parts.settings.delivery.in_flight == "auto" else None,
            delivered=parts.events.counts["delivered"],
            held=Held.of(held) if held else None,
            parked=records.store.count(Kind.PARKED),
            safety_copies=records.store.count(Kind.COPY),
            journal_dropped=parts.journal.dropped if parts.journal else 0,
        )
        for job in pump.custody.held:
            if snapshot.held and job.record is held and job.settle_error:
                snapshot.held.status, snapshot.held.reply = (
                    None,
                    printable(f"cannot settle it: {job.settle_error}"),
                )
        snapshot.add_source(parts.context.status)
        return snapshot

    def _current_state(self) -> State:
        parts, pump = self._parts, self._parts.pump
        status = parts.context.status
        if not parts.events.counts["started"]:
            return State.STARTING
        if pump.paused:
            return State.PAUSED
        if pump.custody.records.trouble:
            return State.STATE_UNWRITABLE
        if pump.waiting_for_sink or (pump.outage.active and pump.custody.returns.copies):
            return State(parts.settings.all_sinks[0].manifest.outage)
        if status.trouble:
            return State.SOURCE_UNAVAILABLE
        if pump.obstacle():
            return State.HELD
        lately = time.monotonic() - self._settled_at < _STILL_FLOWING
        return State.FLOWING if pump.custody.jobs or status.backlog or lately else State.IDLE
