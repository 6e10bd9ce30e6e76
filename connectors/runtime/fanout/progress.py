"""How far one message has got at each sink."""

from bisect import bisect_right
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Protocol


@dataclass(slots=True, eq=False)
class Progress:
    """Records are numbered from 0, across all members of an archive. An unsplit message is record 0."""

    correlation: str
    picked_at: float | None = None
    fingerprint: str = ""
    """Empty until it is first needed, and again once no redelivered message may claim this progress."""
    serial: str | None = None
    line: str | None = None
    deliveries: int | None = None
    perishable: bool = False
    content: str = ""
    """Identifies the message's bytes, and the settings that decide how its records are numbered."""
    batch: int | None = None
    ceiling: int | None = None
    """`batch` and `ceiling` never change: a part that grew would keep its identity, and be dropped as a
    repeat.
    """
    finer: list[list[int]] = field(default_factory=list)
    """Each smaller batch and ceiling configured since. Parts are subdivided by these, so no boundary moves.
    """
    skipped_by: dict[str, str] = field(default_factory=dict)
    """The `when` of each sink whose `done` includes parts that it did not want."""
    saved_at: float = 0.0
    """0 while it has never been written."""
    done: dict[str, list[int]] = field(default_factory=dict)
    """For each sink, the ranges of records that it is done with, flattened: start, end, start, end, …"""
    identity: str = ""
    size: int = 0
    """`identity` and `size` are only for `doorstep status`, to show what a stopped connector had begun."""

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
    """Where a `Ledger` keeps progress. Its methods raise `ExitError`."""

    def open(self) -> list[Progress]:
        """The progress that earlier runs have saved."""

    def write(self, changed: Collection[Progress], ended: Collection[str], *, synced: bool) -> None:
        """Saves `changed`, and deletes the progress of the correlations in `ended`."""

    def close(self, *, is_complete: bool) -> None: ...
