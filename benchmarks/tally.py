"""Numbered bodies, and the count that shows whether they all arrived intact."""

import hashlib
import time
from dataclasses import dataclass

BODY_SIZE = 1024
_DIGITS = 12


class BenchmarkError(Exception):
    """The daemon did not do its job, so its figures mean nothing."""


def body(number: int) -> bytes:
    """Its number, then bytes of every value that follow from it: checking needs no copy of what was sent."""
    label = b"%0*d" % (_DIGITS, number)
    return label + hashlib.shake_128(label).digest(BODY_SIZE - _DIGITS)


@dataclass
class Tally:
    arrived: int = 0
    altered: int = 0
    repeated: int = 0
    out_of_order: int = 0
    journal_events: int = 0
    first_at: float = 0
    last_at: float = 0

    @property
    def rate(self) -> float:
        """Messages a second, from the first request to the last."""
        return (self.arrived - 1) / (self.last_at - self.first_at)

    def verify(self, count: int, *, ordered: bool) -> None:
        faults = {
            "missing": count - self.arrived,
            "altered": self.altered,
            "repeated": self.repeated,
            "out of order": self.out_of_order if ordered else 0,
        }
        if found := [f"{number} {fault}" for fault, number in faults.items() if number]:
            raise BenchmarkError(f"of {count} messages: {', '.join(found)}")
        if not self.journal_events:
            raise BenchmarkError("the journal got no event")


class Checker:
    """Expects the bodies numbered from 0 to `count` - 1."""

    def __init__(self, count: int) -> None:
        self.tally = Tally()
        self._seen = bytearray(count)

    def take(self, received: bytes) -> None:
        tally = self.tally
        tally.last_at = time.monotonic()
        tally.first_at = tally.first_at or tally.last_at
        label = received[:_DIGITS]
        if not label.isdigit() or (number := int(label)) >= len(self._seen) or received != body(number):
            tally.altered += 1
        elif self._seen[number]:
            tally.repeated += 1
        else:
            self._seen[number] = True
            tally.out_of_order += number != tally.arrived
            tally.arrived += 1
