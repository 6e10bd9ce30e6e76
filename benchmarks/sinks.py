"""The daemon's CPU time for each message with two sinks, against that with one."""

import os
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from benchmarks.door import CountingDoor
from benchmarks.feeds import Feed
from benchmarks.profile import profiled
from benchmarks.senders import doorstep
from benchmarks.trial import trial
from benchmarks.work import Work

ONE, TWO, BUFFERED = "one", "two", "buffered"
_SECOND_SINKS: dict[str, dict[str, str] | None] = {ONE: None, TWO: {}, BUFFERED: {"buffer": "1GiB"}}


@dataclass(frozen=True)
class Cost:
    seconds: float
    against_one: float


def costs(work: Work, make_feed: Callable[[Path], Feed]) -> dict[str, Cost]:
    """The set-ups take turns, and a ratio is taken within its round, since the machine's speed drifts."""
    names, rounds = list(_SECOND_SINKS), []
    for turn in range(work.runs):
        first = turn % len(names)
        rounds.append(
            {name: cpu_per_message(work, make_feed, name) for name in names[first:] + names[:first]}
        )
    return {
        name: Cost(median(each[name] for each in rounds), median(each[name] / each[ONE] for each in rounds))
        for name in names
    }


def cpu_per_message(
    work: Work, make_feed: Callable[[Path], Feed], setup: str, profile: Path | None = None
) -> float:
    """Start-up is left out: it is the same for all, and would flatter the ratio."""
    with trial(make_feed, doorstep, work.count, work.in_flight) as run, ExitStack() as cleanup:
        daemon, second = run.sender, None
        if (keys := _SECOND_SINKS[setup]) is not None:
            second = cleanup.enter_context(
                CountingDoor(daemon.folder / "audit", work.count, work.size, work.pace)
            )
            first = {"type": "door", **daemon.config.pop("door")}
            daemon.config["sinks"] = {"orders": first, "audit": {**first, "url": second.url, **keys}}
        run.feed.produce(range(work.count), work.size)
        os.sync()
        daemon.start().wait_for("started")
        run.meter.read(daemon.pid)
        start_up = run.meter.cpu_seconds
        with profiled(daemon, profile) if profile else nullcontext():
            run.wait_for(work.count)
            if second:
                replace(run, door=second).wait_for(work.count)
        run.finish(work.count)
        if second:
            second.tally().verify(work.count, ordered=work.in_flight == 1, journaled=False)
    return (run.meter.cpu_seconds - start_up) / work.count
