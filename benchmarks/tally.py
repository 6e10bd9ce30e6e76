"""Numbered bodies, and the count that shows whether they all arrived intact."""

import hashlib
import time
from dataclasses import dataclass, field
from functools import cache

BODY_SIZE = 1024
_DIGITS = 12
_SHIFTS = 65_521


class BenchmarkError(Exception):
    """The sender did not do its job, so its figures mean nothing."""


def body(number: int, size: int = BODY_SIZE) -> bytes:
    """Its number, then noise from an offset that follows from it: checking needs no copy of what was sent."""
    shift = number % _SHIFTS
    return b"%0*d%b" % (_DIGITS, number, _noise(size)[shift : shift + size - _DIGITS])


@cache
def _noise(size: int) -> bytes:
    return hashlib.shake_128().digest(size + _SHIFTS)


@dataclass
class Tally:
    """Times are `time.monotonic()`, which all processes share."""

    arrived: int = 0
    altered: int = 0
    repeated: int = 0
    out_of_order: int = 0
    throttled: int = 0
    journal_events: int = 0
    first_at: float = 0
    last_at: float = 0
    by_phase: list[int] = field(default_factory=list)

    @property
    def rate(self) -> float:
        """Messages a second, from the first request's headers to the last acceptance."""
        return self.arrived / (self.last_at - self.first_at)

    def verify(self, count: int, *, ordered: bool, journaled: bool = True) -> None:
        faults = {
            "missing": count - self.arrived,
            "altered": self.altered,
            "repeated": self.repeated,
            "out of order": self.out_of_order if ordered else 0,
        }
        if found := [f"{number} {fault}" for fault, number in faults.items() if number]:
            raise BenchmarkError(f"of {count} messages: {', '.join(found)}")
        if journaled and not self.journal_events:
            raise BenchmarkError("the journal got no event")


class Upload:
    """Compares a body piece by piece as it comes, so that a large one is never held."""

    def __init__(self, noise: bytes, size: int) -> None:
        self._noise = noise
        self._expected = size - _DIGITS
        self._label = b""
        self._compared = 0
        self._intact = True

    def add(self, piece: bytes) -> None:
        if lacking := _DIGITS - len(self._label):
            self._label, piece = self._label + piece[:lacking], piece[lacking:]
        self._intact = (
            self._intact
            and self._label.isdigit()
            and self._noise.startswith(piece, int(self._label) % _SHIFTS + self._compared)
        )
        self._compared += len(piece)

    @property
    def number(self) -> int | None:
        """None unless it is one of the bodies, whole and unchanged."""
        return int(self._label) if self._intact and self._compared == self._expected else None


class Checker:
    """Expects the bodies numbered from 0 to `count` - 1."""

    def __init__(self, count: int, size: int = BODY_SIZE) -> None:
        self.tally = Tally()
        self._seen = bytearray(count)
        self._size = size
        self._noise = _noise(size)

    def begin(self) -> Upload:
        self.tally.first_at = self.tally.first_at or time.monotonic()
        return Upload(self._noise, self._size)

    def accept(self, upload: Upload) -> None:
        tally, number = self.tally, upload.number
        tally.last_at = time.monotonic()
        if number is None or number >= len(self._seen):
            tally.altered += 1
        elif self._seen[number]:
            tally.repeated += 1
        else:
            self._seen[number] = True
            tally.out_of_order += number != tally.arrived
            tally.arrived += 1
