"""How far one message has got at each sink."""

from bisect import bisect_right
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Protocol


@dataclass(slots=True, eq=False)
class Progress:
    """Records are numbered from 0 through all members. A message that goes whole is the one record 0."""

    correlation: str
    picked_at: float | None = None
    fingerprint: str = ""
    """Empty until it is first saved, and once no returning message may claim it."""
    serial: str | None = None
    line: str | None = None
    deliveries: int | None = None
    perishable: bool = False
    content: str = ""
    """Stands for the bytes, and for the settings that number their records."""
    batch: int | None = None
    ceiling: int | None = None
    """These two stay as they began: a flow would drop a part that grew, as a repeat of the smaller one."""
    finer: list[list[int]] = field(default_factory=list)
    """Each smaller batch and ceiling that was set since. Parts are cut again by those, so no bound moves."""
    skipped_by: dict[str, str] = field(default_factory=dict)
    """The `when` of each sink whose `done` includes parts that it did not want."""
    saved_at: float = 0.0
    """0 while it has never been written."""
    done: dict[str, list[int]] = field(default_factory=dict)
    """For each sink, the bounds of the runs of records that it is done with: start, end, start, end, …"""
    identity: str = ""
    size: int = 0
    """These two are only for an operator, who asks what a stopped connector had begun."""

    def count(self, sink: str) -> int:
        """How many records that sink is done with."""
        bounds = self.done.get(sink, [])
        return sum(bounds[1::2]) - sum(bounds[::2])

    def has(self, sink: str, start: int, end: int) -> bool:
        bounds = self.done.get(sink, ())
        at = bisect_right(bounds, start)
        return at % 2 == 1 and end <= bounds[at]

    def add(self, sink: str, start: int, end: int) -> None:
        bounds = self.done.setdefault(sink, [])
        low, high = bisect_right(bounds, start - 1), bisect_right(bounds, end)
        bounds[low:high] = [start][low % 2 :] + [end][high % 2 :]


class ProgressStore(Protocol):
    """Its methods raise `ExitError`."""

    def open(self) -> list[Progress]:
        """What earlier runs have left."""

    def write(self, changed: Collection[Progress], ended: Collection[str], *, synced: bool) -> None:
        """`ended` are correlations."""

    def close(self, *, is_complete: bool) -> None: ...
