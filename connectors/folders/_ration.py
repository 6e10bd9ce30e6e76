"""Keeps a kind of work to a share of one core."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_LONGEST_REST = 60.0


class Ration:
    """Each piece of work is followed by a rest in proportion to its CPU time.

    Up to `saves` seconds of earlier idle time count towards that rest.
    """

    def __init__(self, share: float, saves: float = 0) -> None:
        self._share = share
        self._saves = saves
        self._due_at = time.monotonic()

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    def end_rest(self) -> None:
        self._due_at = min(self._due_at, time.monotonic())

    @contextmanager
    def spending(self) -> Iterator[None]:
        began, spent = time.monotonic(), time.process_time()
        yield
        rests_from = min(max(self._due_at, began - self._saves), began)
        self._due_at = min(rests_from + (time.process_time() - spent) / self._share, began + _LONGEST_REST)
