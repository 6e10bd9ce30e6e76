"""Keeps attempts just under the rate at which a sink starts to throttle them."""

import math
import time
from collections import deque

from connectors.contract import Answer, Outcome

_LOOK_BACK = 0.5
_ENOUGH_TO_COUNT = 10
_MARGIN = 0.92
_SLOWEST = 1.0
_FASTEST = 20_000.0
"""Attempts a second. Past this, pacing ends."""
_TIMER_SLACK = 0.003
"""If a timer fires at most this late, the next attempt comes earlier to make up for it."""


class Pacer:
    """Each throttled answer pauses all lanes, so the aim is to get few of them.

    The first one sets the pace to the rate achieved so far, pause included. The pace then doubles twice a
    second. The second one marks the limit: the pace restarts just below it and gains 10% in 20 s, then ever
    faster, so that a limit which has been lifted is forgotten within two minutes.
    """

    def __init__(self) -> None:
        self._accepted: deque[float] = deque(maxlen=int(_FASTEST * _LOOK_BACK))
        self._base: float | None = None
        self._limit_known = False
        self._resumed_at = 0.0
        self._next_at = 0.0

    def pace(self, now: float) -> float | None:
        """Attempts a second, or None while no pacing is needed."""
        if self._base:
            seconds = max(0, now - self._resumed_at)
            doublings = 0.14 * (seconds / 20) ** 3 if self._limit_known else 2 * seconds
            if (pace := self._base * math.exp2(min(doublings, 64))) < _FASTEST:
                return pace
            self._base = None
        return None

    def admit(self) -> float:
        """0 if an attempt may begin now, which is then counted. Otherwise, the seconds to wait."""
        if not self._base or not (pace := self.pace(now := time.monotonic())):
            return 0
        if now < self._next_at:
            return self._next_at - now
        self._next_at = (self._next_at if now - self._next_at < _TIMER_SLACK else now) + 1 / pace
        return 0

    def note(self, answer: Answer, pause: float) -> None:
        """Learns from an answer. `pause` is the first wait of the outage that it began, or 0 if it began
        none.
        """
        now = time.monotonic()
        if answer.outcome is Outcome.ACCEPTED:
            self._accepted.append(now)
        elif answer.throttled and pause and self._accepted:
            lately = sum(accepted > now - _LOOK_BACK for accepted in self._accepted)
            pace = self.pace(now)
            self._limit_known = pace is not None
            self._base = max(_SLOWEST, self._estimate(lately, pace, pause))
            self._resumed_at = now + pause

    def _estimate(self, lately: int, pace: float | None, pause: float) -> float:
        if pace is None:
            return lately / pause if pause > _LOOK_BACK else lately / _LOOK_BACK / 2
        achieved = lately / _LOOK_BACK if lately > _ENOUGH_TO_COUNT else _MARGIN * pace
        return _MARGIN * min(pace, achieved)
