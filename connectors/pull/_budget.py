"""An adaptive rate limit for one key. Pure arithmetic, on a state that several processes share."""

import math
from dataclasses import dataclass

from connectors.pull._reply import Quota

FORGOTTEN_AFTER = 6 * 3600.0

_SLACK = 0.05
"""A caller that wakes late may catch up by this many seconds."""
_FAST = 0.4
_CAUTION = 0.002
_CAREFREE = _FAST / _CAUTION
_SLOW_CLIMB = 10
_STEP = 20
"""Growth is counted in steps: this many units, one second or one pause, whichever is longest."""
_SLOWEST = 1 / 600


@dataclass
class Budget:
    """The rate halves on overload, climbs back fast to what was sustained, and then probes with caution.

    Halving alone would average 75% of a limit. And a burst allowance hides the limit for a while, so the
    throughput between two overloads is a better measure than the rate at an overload.
    """

    rate: float
    touched_at: float = 0
    next_at: float = 0
    paused_until: float = 0
    spacing: float = 0
    """The minimum time per unit, while a quota is running low."""
    is_binding: bool = False
    """True if callers want more than the rate, so that a successful reply shows the rate to be safe."""
    sustained: float = 0
    calm_steps: float = _CAREFREE
    pause: float = 0
    counting_since: float | None = None
    counted: float = 0

    def is_stale(self, now: float) -> bool:
        """Whether the budget has long been unused, or the clock has been set back."""
        return now > max(self.touched_at + FORGOTTEN_AFTER, self.paused_until) or now < self.touched_at - 5

    def take(self, now: float) -> float:
        """Spends one unit and returns 0, or returns how long to wait before asking again."""
        free_at = max(self.next_at, self.paused_until)
        if now < free_at:
            return free_at - now
        self.is_binding = now - free_at < _SLACK
        if now - free_at > max(2, self.pause):
            self.counting_since = None
        self.next_at = max(free_at, now - _SLACK) + self._time_for(1)
        return 0

    def passed(self, now: float, cost: float, quota: Quota | None) -> None:
        self.next_at += self._time_for(cost - 1)
        self.counted += cost
        self.spacing = 0
        if quota and quota.remaining <= 0:
            self.paused_until = max(self.paused_until, now + quota.resets_in)
        elif quota and quota.remaining < quota.limit / 5:
            self.spacing = quota.resets_in / quota.remaining
        elif self.is_binding:
            # However costly, one reply is only one sign that the rate is safe.
            steps = min(cost / max(_STEP, self.rate * max(1, self.pause)), 1)
            self.calm_steps += steps
            recovering = self.rate < 0.95 * self.sustained
            self.rate *= math.exp(steps * (_FAST if recovering else min(_FAST, _CAUTION * self.calm_steps)))

    def overloaded(self, now: float, pause: float) -> None:
        # Requests that were in flight together count as one overload.
        if now >= self.paused_until:
            measured = self.counted / (now - self.counting_since) if self.counting_since else 0
            # After a slow climb, the limit cannot be far below.
            climbed = 0.9 * self.rate if _SLOW_CLIMB < self.calm_steps < _CAREFREE else 0
            self.sustained = min(max(measured, climbed), self.rate)
            self.rate = max(self.rate / 2, _SLOWEST)
            self.calm_steps, self.pause, self.counting_since, self.counted = 0, pause, now, 0
        self.paused_until = max(self.paused_until, now + pause)

    def _time_for(self, units: float) -> float:
        return units * max(1 / self.rate, self.spacing)
