"""`in_flight = "auto"` beside fixed windows, at a door whose capacity changes twice."""

import time
from dataclasses import replace

from benchmarks.pace import Pace
from benchmarks.senders import doorstep
from benchmarks.trial import feeds, trial
from benchmarks.work import Work

CAPACITIES = (8, 32, 4)
_DELAY = 0.05
_LARGEST = 64


def shares_of_the_best(work: Work, *, turns_away: bool) -> list[float]:
    """For each phase: what "auto" delivered, as a share of what the best fixed window did."""
    # The backlog must outlast the phases.
    seconds = 0.9 * work.count * _DELAY / sum(CAPACITIES)
    work = replace(
        work, pace=Pace(_DELAY, capacities=CAPACITIES, phase_seconds=seconds, turns_away=turns_away)
    )
    fixed = [_served(work, window) for window in (*CAPACITIES, _LARGEST)]
    return [ours / max(1, *theirs) for ours, *theirs in zip(_served(work, "auto"), *fixed, strict=True)]


def _served(work: Work, in_flight: int | str) -> list[int]:
    with (
        feeds(work.source) as make_feed,
        trial(make_feed, doorstep, work.count, in_flight, pace=work.pace) as run,
    ):
        run.feed.produce(range(work.count), work.size)
        run.sender.start()
        ends_at = run.wait_for(1).first_at + len(CAPACITIES) * work.pace.phase_seconds
        time.sleep(max(0, ends_at - time.monotonic()))
        run.sender.stop()
        tally = run.door.tally()
        tally.verify(tally.arrived, ordered=False)
        return tally.by_phase
