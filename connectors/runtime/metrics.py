"""A connector's Prometheus metrics."""

import time
from collections.abc import Iterator
from functools import partial
from operator import attrgetter

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.metrics import disable_created_metrics
from prometheus_client.registry import Collector

from connectors.contract import Outcome
from connectors.runtime.assembly import Assembly
from connectors.runtime.snapshot import Observer, Snapshot, State
from connectors.runtime.version import installed_version

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_MOVING = (State.FLOWING, State.IDLE)


def registry_for(parts: Assembly, observer: Observer) -> CollectorRegistry:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry, labels = CollectorRegistry(), ["connector", "sink"] if parts.router else ["connector"]
    attempts = Counter(
        "doorstep_attempts", "Attempts to deliver, by outcome.", [*labels, "outcome"], registry=registry
    )
    durations = Histogram(
        "doorstep_attempt_duration_seconds",
        "How long an attempt took.",
        labels,
        buckets=_BUCKETS,
        registry=registry,
    )
    for branch in parts.branches:
        values = [parts.settings.name, branch.name][: len(labels)]
        # Create each counter at zero, so that Prometheus sees its first increase.
        by_outcome = {outcome: attempts.labels(*values, outcome.name.lower()) for outcome in Outcome}
        branch.pump.on_attempt = partial(_count, by_outcome, durations.labels(*values))
    registry.register(_Status(parts, observer))
    ProcessCollector(registry=registry)
    return registry


def exposition(registry: CollectorRegistry) -> str:
    return generate_latest(registry).decode()


def _count(attempts: dict[Outcome, Counter], durations: Histogram, outcome: Outcome, seconds: float) -> None:
    attempts[outcome].inc()
    durations.observe(seconds)


def _of_sinks_and_parts(status: Snapshot) -> Iterator[Metric]:
    figures = (
        ("waiting_messages", "Messages or parts that the sink has yet to accept.", attrgetter("waiting")),
        ("parked_messages", "Messages or parts that are parked for the sink.", attrgetter("parked")),
        ("buffered_bytes", "How much of the sink's buffer is in use.", attrgetter("buffered_bytes")),
        ("buffer_limit_bytes", "The size of the sink's buffer.", attrgetter("buffer_limit")),
        ("moving", "0 while the sink is unavailable, held or paused.", lambda sink: sink.state in _MOVING),
    )
    for name, meaning, read in figures:
        gauge = GaugeMetricFamily(f"doorstep_sink_{name}", meaning, labels=["connector", "sink"])
        for sink in status.sinks:
            if (value := read(sink)) is not None:
                gauge.add_metric([status.name, sink.name], value)
        if gauge.samples:
            yield gauge
    if parent := status.splitting:
        for name, meaning, value in (
            ("size_bytes", "The size of the message that is being taken apart.", parent.size),
            ("read_bytes", "How far it has been read.", parent.read),
            ("parts_done", "How many of its parts every sink is done with.", parent.parts),
        ):
            gauge = GaugeMetricFamily(f"doorstep_splitting_{name}", meaning, labels=["connector"])
            gauge.add_metric([status.name], value or 0)
            yield gauge


class _Status(Collector):
    """What `doorstep status` shows, read at each scrape."""

    def __init__(self, parts: Assembly, observer: Observer) -> None:
        self._parts = parts
        self._observer = observer

    def collect(self) -> Iterator[Metric]:
        now, status = time.time(), self._observer.snapshot()
        # The first in line during an outage is not held: nothing is wrong with it.
        held = status.held
        held_since = held.since if held and (held.refusals or status.state is State.HELD) else None

        def age(since: float | None) -> float:
            return max(0, now - since) if since else 0

        gauges = (
            ("in_flight_messages", "Messages taken from the source and not yet settled.", status.in_flight),
            ("backlog_messages", "Messages not yet settled, if the source can count them.", status.backlog),
            ("oldest_age_seconds", "The age of the oldest of them, or 0.", age(status.oldest)),
            ("held_age_seconds", "How long the held message has been held, or 0.", age(held_since)),
            ("parked_messages", "Messages in the parked list.", status.parked),
            ("passed_over_messages", "Messages left at the source, undelivered.", status.passed_over.count),
            (
                "last_delivery_timestamp_seconds",
                "When a message was last delivered.",
                status.totals.last_delivery,
            ),
            ("safety_copies", "Messages with a safety copy on disk.", status.safety_copies),
        )
        for name, meaning, value in gauges:
            if value is not None:
                gauge = GaugeMetricFamily(f"doorstep_{name}", meaning, labels=["connector"])
                gauge.add_metric([status.name], value)
                yield gauge

        states = GaugeMetricFamily(
            "doorstep_state", "1 for the state it is in.", labels=["connector", "state"]
        )
        impossible = {State.STOPPED, State.NOT_RESPONDING}  # A daemon in these states answers no scrape.
        if all(
            branch.configured.manifest.outage != State.SINK_UNAVAILABLE for branch in self._parts.branches
        ):
            impossible.add(State.SINK_UNAVAILABLE)
        if not self._parts.settings.expect:
            impossible.add(State.OVERDUE)
        if not self._parts.settings.cluster.is_used:
            impossible.add(State.DATABASE_UNAVAILABLE)
            if not self._parts.context.status.can_stand_by:
                impossible.add(State.STANDBY)
        for state in State:
            if state not in impossible:
                states.add_metric([status.name, state.name.lower()], state is status.state)
        yield states
        yield from _of_sinks_and_parts(status)

        for what in ("delivered", "parked", "dropped"):
            meaning = f"Messages {what}, through all restarts."
            total = CounterMetricFamily(f"doorstep_messages_{what}", meaning, labels=["connector"])
            total.add_metric([status.name], getattr(status.totals, what))
            yield total

        if expectations := self._parts.settings.expect:
            meaning = "1 while an expected message is overdue."
            overdue = GaugeMetricFamily("doorstep_overdue", meaning, labels=["connector", "expect"])
            for each in expectations:
                overdue.add_metric([status.name, each.name], any(o.name == each.name for o in status.overdue))
            yield overdue

        dropped = CounterMetricFamily(
            "doorstep_journal_dropped_events", "Events that never reached the journal.", labels=["connector"]
        )
        dropped.add_metric([status.name], status.journal_dropped)
        yield dropped

        if status.webhooks:
            calls = CounterMetricFamily(
                "doorstep_webhooks", "Webhook calls, by outcome.", labels=["connector", "outcome"]
            )
            for outcome, count in status.webhooks.items():
                calls.add_metric([status.name, outcome], count)
            yield calls

        build = GaugeMetricFamily(
            "doorstep_build_info", "Always 1.", labels=["connector", "source", "version"]
        )
        build.add_metric([status.name, self._parts.settings.source.type, installed_version()], 1)
        yield build
