"""How the counting door holds a sender back."""

from dataclasses import dataclass

SMALL_BURST = 20


@dataclass(frozen=True)
class Pace:
    delay: float = 0
    """Seconds before each answer."""
    per_second: int | None = None
    """Requests beyond this rate are answered 429."""
    burst: int = SMALL_BURST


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
