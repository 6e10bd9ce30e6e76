"""`make soak`: whether a long-lived daemon grows.

One daemon takes every message, while a producer keeps a bounded backlog ahead of it. It is measured twice,
each time a second after it has caught up. Its log, in $TMPDIR, takes about 500 bytes a message.
"""

import argparse
import time
from dataclasses import dataclass
from typing import Self

from benchmarks.feeds import Feed
from benchmarks.senders import doorstep
from benchmarks.tally import BenchmarkError
from benchmarks.trial import Trial, feeds, plain_failures, positive, trial
from benchmarks.usage import MIB, Usage
from connectors.runtime.history import FILE_LIMIT
from connectors.runtime.settings import HistorySettings
from rig.daemon import Daemon

CASES = ["files-delete", "rabbitmq"]
_BACKLOG_BATCHES = 3
_ROW = "{:<26} {:>10} {:>10} {:>10}  {}"

MEMORY_TOLERANCE = 5.0
"""MiB. Over 900,000 messages that is 6 bytes each, less than any object that could leak."""
DESCRIPTOR_TOLERANCE = 4
THREAD_TOLERANCE = 2
STATE_TOLERANCE = 4.0
"""MiB: what a write-ahead log may reach before it starts over."""
HISTORY_BOUND = (HistorySettings().max_size + 2 * FILE_LIMIT) / MIB
"""MiB: the default limit, and a file that has joined the archive and is being packed."""


@dataclass(frozen=True)
class Sample:
    """Sizes are in MiB."""

    memory: float
    descriptors: int
    threads: int
    history: float
    other_state: float

    @classmethod
    def of(cls, daemon: Daemon) -> Self:
        usage = Usage.of(daemon.pid)
        history = other_state = 0.0
        for path in daemon.state_dir.rglob("*"):
            try:
                size = path.stat().st_size / MIB
            except FileNotFoundError:  # The daemon renamed it meanwhile.
                continue
            if path.relative_to(daemon.state_dir).parts[0].startswith("history"):
                history += size
            else:
                other_state += size
        return cls(usage.memory / MIB, usage.descriptors, usage.threads, history, other_state)


def compare(early: Sample, late: Sample) -> list[str]:
    """Print a row for each measure, and return those that are over their limit."""
    rows = [
        ("resident memory, MiB", early.memory, late.memory, early.memory + MEMORY_TOLERANCE),
        ("file descriptors", early.descriptors, late.descriptors, early.descriptors + DESCRIPTOR_TOLERANCE),
        ("threads", early.threads, late.threads, early.threads + THREAD_TOLERANCE),
        ("state: history, MiB", early.history, late.history, HISTORY_BOUND),
        ("state: all else, MiB", early.other_state, late.other_state, early.other_state + STATE_TOLERANCE),
    ]
    for name, before, after, limit in rows:
        figures = (round(figure, 1) for figure in (before, after, limit))
        print(_ROW.format(name, *figures, "OVER" if after > limit else "ok"), flush=True)
    return [name for name, _, after, limit in rows if after > limit]


def carry(run: Trial[Feed, Daemon], numbers: range, batch: int) -> Sample:
    for start in numbers[::batch]:
        run.wait_for(start - (_BACKLOG_BATCHES - 1) * batch)
        run.feed.produce(range(start, min(start + batch, numbers.stop)))
    run.wait_for(numbers.stop)
    time.sleep(1)  # The door counts a message before the daemon has settled it and closed its file.
    return Sample.of(run.sender)


def soak(case: str, baseline: int, count: int, batch: int, in_flight: int) -> list[str]:
    print(
        _ROW.format(f"{case}, in_flight {in_flight}", f"{baseline:,}", f"{count:,}", "limit", ""), flush=True
    )
    with feeds(case) as make_feed, trial(make_feed, doorstep, count, in_flight) as run:
        run.sender.start()
        early = carry(run, range(baseline), batch)
        late = carry(run, range(baseline, count), batch)
        over = compare(early, late)
        peak = Usage.of(run.sender.pid).peak_memory / MIB
        rate = run.finish(count).rate
    print(f"All arrived once, byte for byte, at {rate:,.0f} a second. Peak memory: {peak:.1f} MiB.\n")
    return [f"{case} ({name})" for name in over]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--count", type=positive, default=1_000_000, help="messages in all (%(default)s)")
    parser.add_argument("--baseline", type=positive, help="messages before the first measure (a tenth)")
    parser.add_argument("--batch", type=positive, default=5_000, help="produced at a time (%(default)s)")
    parser.add_argument("--in-flight", type=positive, default=32, help="(%(default)s)")
    parser.add_argument("--cases", choices=CASES, nargs="+", default=CASES, help="(both)")
    options = parser.parse_args()
    baseline = options.baseline or options.count // 10
    if not 0 < baseline < options.count:
        parser.error("--baseline must lie between 0 and --count")

    over = []
    for case in options.cases:
        over += soak(case, baseline, options.count, options.batch, options.in_flight)
    if over:
        raise BenchmarkError(f"over the limit: {'; '.join(over)}")


if __name__ == "__main__":
    with plain_failures():
        main()
