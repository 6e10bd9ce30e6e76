"""A connector's throughput and backlog over the last hour."""

from bisect import bisect_right
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

from connectors.runtime.history import History
from connectors.runtime.snapshot import Snapshot, State

SAMPLE_INTERVAL = 10.0
SAMPLES = 360
_SAMPLES_A_MINUTE = 6
_RECALLED_BYTES = 1024 * 1024


class _Sample(NamedTuple):
    time: float
    total: int
    """Deliveries so far. It keeps rising through restarts, which reset a daemon's own count."""
    backlog: int | None


@dataclass(frozen=True, slots=True)
class Point:
    time: float
    per_minute: float
    backlog: int | None


class Trend:
    def __init__(self) -> None:
        self._samples = deque[_Sample](maxlen=SAMPLES)
        self._total = 0
        self._delivered: int | None = None
        self.sinks: dict[str, Trend] = {}
        """Each sink's trend, if there are several sinks or parts. A sink's backlog is what waits for it."""

    @classmethod
    def recalled(cls, state_dir: Path, now: float) -> Self:
        """A trend that starts with the deliveries in the local history. Past backlogs are not recorded."""
        deliveries, reach = _latest_deliveries(state_dir, now)
        trend = cls._of(deliveries[None], reach, now)
        trend.sinks = {sink: cls._of(times, reach, now) for sink, times in deliveries.items() if sink}
        return trend

    @classmethod
    def _of(cls, deliveries: list[float], reach: float, now: float) -> Self:
        trend = cls()
        trend._total = len(deliveries)
        for steps_back in range(min(SAMPLES, int((now - reach) / SAMPLE_INTERVAL)), 0, -1):
            then = now - steps_back * SAMPLE_INTERVAL
            trend._samples.append(_Sample(then, bisect_right(deliveries, then), None))
        return trend

    def add(self, snapshot: Snapshot, now: float) -> None:
        is_known = snapshot.state is not State.NOT_RESPONDING  # If so, its counts are unknown, not zero.
        self._add(snapshot.delivered if is_known else None, snapshot.backlog, now)
        for sink in snapshot.sinks:
            self.sinks.setdefault(sink.name, Trend())._add(sink.delivered, sink.waiting, now)

    def _add(self, delivered: int | None, backlog: int | None, now: float) -> None:
        if delivered is not None:
            before = delivered if self._delivered is None else self._delivered
            self._total += delivered - (before if delivered >= before else 0)
            self._delivered = delivered
        if self._samples and now < self._samples[-1].time:  # The clock was set back.
            self._samples.clear()
        if not self._samples or now - self._samples[-1].time >= SAMPLE_INTERVAL:
            self._samples.append(_Sample(now, self._total, backlog))

    @property
    def per_minute(self) -> float | None:
        """The delivery rate over the last minute, or as much of it as is known."""
        if len(self._samples) < 2:
            return None
        minute_ago = self._samples[max(0, len(self._samples) - 1 - _SAMPLES_A_MINUTE)]
        return _point(minute_ago, self._samples[-1]).per_minute

    def points(self, most: int = SAMPLES) -> list[Point]:
        """Oldest first, thinned evenly to `most`."""
        samples = list(self._samples)
        stride = max(1, -(-(len(samples) - 1) // most))
        return [_point(old, new) for old, new in pairwise(samples[::-stride][::-1])]


def _point(old: _Sample, new: _Sample) -> Point:
    return Point(new.time, 60 * (new.total - old.total) / (new.time - old.time), new.backlog)


def _latest_deliveries(state_dir: Path, now: float) -> tuple[dict[str | None, list[float]], float]:
    """Recent delivery times in order, by sink (None for all), and the oldest time that was read."""
    deliveries, reach = defaultdict[str | None, list[float]](list), now
    with suppress(OSError):  # A history that cannot be read only shortens the chart.
        for entry in History(state_dir).latest(_RECALLED_BYTES):
            moment = datetime.fromisoformat(entry["time"]).timestamp()
            reach = min(reach, moment)
            if now - moment > SAMPLES * SAMPLE_INTERVAL:
                break
            if entry["event"] == "delivered" and moment <= now:
                for sink in {None, entry.get("sink")}:
                    deliveries[sink].append(moment)
    for times in deliveries.values():
        times.sort()
    return deliveries, reach
