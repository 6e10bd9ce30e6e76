"""A connector's recent past as a line, in a box of 100 by 100."""

from collections.abc import Sequence
from typing import NamedTuple

from connectors.operate.inspecting.trend import Point


class Chart(NamedTuple):
    line: str
    peak: float
    since: float


def chart(history: Sequence[Point], measure: str) -> Chart | None:
    known = [(point.time, value) for point in history if (value := getattr(point, measure)) is not None]
    if len(known) < 2:
        return None
    start, span = known[0][0], known[-1][0] - known[0][0]
    peak = max(value for _, value in known)
    corners = (f"{100 * (at - start) / span:.1f},{100 - 96 * value / (peak or 1):.0f}" for at, value in known)
    return Chart(" ".join(corners), peak, start)
