"""How the counting door holds a sender back."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

SMALL_BURST = 20


@dataclass(frozen=True)
class Pace:
    delay: float = 0
    """Seconds before each answer."""
    per_second: int | None = None
    """Requests beyond this rate are answered 429."""
    burst: int = SMALL_BURST
    capacities: tuple[int, ...] = ()
    """How many requests it serves at once, in each phase. After the last, any number."""
    phase_seconds: float = 0
    turns_away: bool = False
    """Requests beyond the capacity are answered 503, and do not wait their turn."""


AT_ONCE = Pace()


class Allowance:
    """A token bucket. It starts with a small burst whatever it holds, since more would flatter the rate."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._level = float(SMALL_BURST)
        self._filled_at: float | None = None

    def spend(self, now: float) -> bool:
        if self._pace.per_second is None:
            return True
        earned = 0 if self._filled_at is None else (now - self._filled_at) * self._pace.per_second
        self._level, self._filled_at = min(self._level + earned, self._pace.burst), now
        allowed = self._level >= 1
        self._level -= allowed
        return allowed


class Workers:
    """Each request takes one for `delay`. The phases count from the first request."""

    def __init__(self, pace: Pace) -> None:
        self.served = [0] * len(pace.capacities)
        self._pace = pace
        self._busy = 0
        self._waiting: deque[Callable[[], None]] = deque()
        self._began: float | None = None

    def take(self, answer: Callable[[], None]) -> bool:
        """False if the request is turned away."""
        self._began = self._began or time.monotonic()
        if self._pace.turns_away and self._busy >= self._capacity:
            return False
        self._waiting.append(answer)
        self._start_waiting()
        return True

    @property
    def _phase(self) -> int | None:
        if not (self.served and self._began):
            return None
        phase = int((time.monotonic() - self._began) / self._pace.phase_seconds)
        return phase if phase < len(self.served) else None

    @property
    def _capacity(self) -> float:
        return math.inf if (phase := self._phase) is None else self._pace.capacities[phase]

    def _start_waiting(self) -> None:
        while self._waiting and self._busy < self._capacity:
            self._busy += 1
            asyncio.get_running_loop().call_later(self._pace.delay, self._finish, self._waiting.popleft())

    def _finish(self, answer: Callable[[], None]) -> None:
        self._busy -= 1
        if (phase := self._phase) is not None:
            self.served[phase] += 1
        answer()
        self._start_waiting()
