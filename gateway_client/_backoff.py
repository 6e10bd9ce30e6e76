"""How long to wait before trying again."""

import random
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Backoff:
    initial: float = 0.5
    maximum: float = 30.0

    def delay(self, failures: int) -> float:
        """Doubles with each failure. Jitter keeps connectors that failed together from retrying together."""
        return min(self.initial * 2.0 ** min(failures - 1, 64), self.maximum) * random.uniform(0.5, 1)


def is_milestone(count: int) -> bool:
    """True at 1, 2, 4, 8, …: a long retry is reported at a falling rate."""
    return count.bit_count() == 1
