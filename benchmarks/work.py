"""A backlog to drain, and one measured run of it."""

import os
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from benchmarks.feeds import Feed
from benchmarks.pace import AT_ONCE, Pace
from benchmarks.profile import profiled
from benchmarks.results import Run
from benchmarks.senders import Job
from benchmarks.tally import BODY_SIZE
from benchmarks.trial import trial
from rig.service import Service


@dataclass(frozen=True)
class Work:
    title: str
    source: str
    """A case that `trial.feeds` knows."""
    in_flight: int = 32
    count: int = 10_000
    size: int = BODY_SIZE
    pace: Pace = AT_ONCE
    tls: bool = False
    min_age: int | None = None
    peers: tuple[str, ...] = ()
    runs: int = 3
    unit: str = "messages"
    """What `count` counts."""


def measure(
    work: Work,
    make_feed: Callable[[Path], Feed],
    make_sender: Callable[[Job], Service],
    profile: Path | None = None,
) -> Run:
    """Every contender goes through these same steps."""
    with trial(make_feed, make_sender, work.count, work.in_flight, work.size, work.pace, tls=work.tls) as run:
        run.feed.source["min_age"] = work.min_age
        run.feed.produce(range(work.count), work.size)
        os.sync()  # Or the disk would write this backlog out during one run and not another.
        launched_at = time.monotonic()
        run.sender.start()
        with profiled(run.sender, profile) if profile else nullcontext():
            run.wait_for(work.count)
            emptied_at = run.wait_until_empty()
        tally = run.finish(work.count)
    ended_at = max(tally.last_at, emptied_at)
    return Run(
        rate=tally.arrived / (ended_at - tally.first_at),
        seconds_to_first=tally.first_at - launched_at,
        seconds_to_last=ended_at - launched_at,
        cpu_per_message=run.meter.cpu_seconds / work.count,
        peak_memory=run.meter.peak_memory,
        throttled_share=tally.throttled / (tally.throttled + tally.arrived),
    )
