"""`in_flight = "auto"`: finds how many requests at once the door can serve."""

import math
from dataclasses import dataclass

_HEADROOM = 1.25
_DIP = 0.75
_FEWEST_SAMPLES = 12
_ROUNDS_BETWEEN_DIPS = 20
_TOLERATED_SHARE = 0.1
"""The share of the window that may fail before it is capped. Fewer errors may not be due to load."""
_SHORTEST_HOLD = 1.0
_HOLD_PER_PAUSE = 10


@dataclass(slots=True)
class _Round:
    """Statistics of the requests that began while the window had one size."""

    began: float
    seconds: float = 0
    count: int = 0
    errors: int = 0
    most_in_flight: int = 0


class AutoWindow:
    """An overloaded door either queues requests or turns them away.

    Queueing shows as latency above the base, and `size * base / latency` is then how many the door serves at
    once. The window stays a quarter above that, so it grows for as long as the latency does not. Now and
    then, and when the latency jumps, the window dips while that lowers the latency, to measure the base
    again.

    Being turned away caps the window at what the door has taken. After a while the cap is raised again.
    """

    def __init__(self, largest: int) -> None:
        self.size = min(2, largest)
        self.base_latency = 0.0
        self._largest = largest
        self._round = _Round(-math.inf)
        self._rounds_since_dip = 0
        self._before_dip: tuple[int, float] | None = None
        """During a dip: the size and the latency of the round before."""
        self._starting = True
        self._cap, self._cap_step, self._capped_until = largest, 1, 0.0

    def served(self, began: float, now: float, in_flight: int) -> None:
        """Notes an answered request. `in_flight` counts this request too."""
        current = self._round
        if began < current.began:
            return
        current.seconds += now - began
        current.count += 1
        current.most_in_flight = max(current.most_in_flight, in_flight)
        latency = max(current.seconds / current.count, 1e-6)
        is_clear = current.count >= 2 * self.size or 0 < 2 * self.base_latency < latency
        if is_clear and current.count >= _FEWEST_SAMPLES:
            self._resize(self._next_size(latency, now), now)

    def turned_away(self, now: float, others: int, pause: float = 0) -> None:
        """Notes an overload answer, with `others` still in flight. `pause` is its Retry-After."""
        self._round.errors += 1
        if pause or self._round.errors >= max(2, _TOLERATED_SHARE * self.size):
            self._cap, self._cap_step, self._starting = max(1, min(others, self.size - 1)), 1, False
            self._capped_until = now + max(_SHORTEST_HOLD, _HOLD_PER_PAUSE * pause)
            self._before_dip = None
            self._resize(self._cap, now)

    def _next_size(self, latency: float, now: float) -> int:
        if self.size >= self._cap and now >= self._capped_until:
            self._cap, self._cap_step = min(self._largest, self._cap + self._cap_step), 2 * self._cap_step
        if self._before_dip:
            return self._after_dip(latency, *self._before_dip)
        if self.size == 1 or not self.base_latency:
            self.base_latency = latency
        elif latency < self.base_latency:
            self.base_latency = (latency + self.base_latency) / 2  # Only halfway: it may be luck.
        served_at_once = self.size * min(1, self.base_latency / latency)
        self._starting &= served_at_once > 0.9 * self.size
        wanted = round(served_at_once * (2 if self._starting else _HEADROOM) + 0.4)
        is_used = self._round.most_in_flight >= self.size
        self._rounds_since_dip += is_used and (self.size < self._cap or self.size == self._largest)
        if wanted < _DIP * self.size or self._rounds_since_dip >= _ROUNDS_BETWEEN_DIPS:
            return self._dip(latency)
        # Grow only if the window was filled: otherwise the latency says nothing about a larger one.
        return min(wanted, self._cap if is_used else self.size)

    def _dip(self, latency: float) -> int:
        self._rounds_since_dip = 0
        if self.size == 1:
            self.base_latency, self._before_dip = latency, None
            return 1
        self._before_dip = self.size, latency
        return max(1, int(self.size * min(_DIP, _HEADROOM * self.base_latency / latency)))

    def _after_dip(self, latency: float, size_before: int, latency_before: float) -> int:
        cut = 1 - self.size / size_before
        # Dip again if latency fell (requests were queueing) or rose a lot (the door is changing).
        if not latency_before * (1 - cut / 2) <= latency <= latency_before * _HEADROOM:
            return self._dip(latency)
        self.base_latency, self._before_dip = latency, None
        return size_before

    def _resize(self, size: int, now: float) -> None:
        self._round = _Round(self._round.began if size == self.size else now)
        self.size = size
