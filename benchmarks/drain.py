"""`make bench`: how fast a daemon drains a backlog of 1 KiB messages, and what that costs it.

The rate runs from the door's first request to its last. CPU is the daemon's, user and system, from its
`started` event (seen within 50 ms) to the last message. Peak memory is its VmHWM. A run counts only if every
body arrived once, byte for byte, and at in_flight 1 in order. Files and state lie in $TMPDIR.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks.feeds import Feed
from benchmarks.trial import CASES, feeds, plain_failures, positive, trial
from benchmarks.usage import MIB, Usage

_ROW = "{:<13} {:>9} {:>11} {:>16} {:>15} {:>9}"


def drain(make_feed: Callable[[Path], Feed], count: int, in_flight: int) -> tuple[float, Usage]:
    with trial(make_feed, count, in_flight) as run:
        run.feed.produce(range(count))
        run.daemon.start().wait_for("started")
        start_up = Usage.of(run.daemon.pid).cpu_seconds
        run.wait_for(count)
        usage = Usage.of(run.daemon.pid)
        return run.finish(count).rate, replace(usage, cpu_seconds=usage.cpu_seconds - start_up)


def summary(runs: list[tuple[float, Usage]], count: int) -> list[str]:
    rates = [rate for rate, _ in runs]
    return [
        f"{median(rates):,.0f}",
        f"{min(rates):,.0f} to {max(rates):,.0f}",
        f"{median(usage.cpu_seconds for _, usage in runs) / count * 1e6:,.0f}",
        f"{median(usage.peak_memory for _, usage in runs) / MIB:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.drain", description=__doc__)
    parser.add_argument("--count", type=positive, default=10_000, help="messages a run (%(default)s)")
    parser.add_argument("--runs", type=positive, default=5, help="runs a row (%(default)s)")
    parser.add_argument("--in-flight", type=positive, nargs="+", default=[1, 32], help="(1 and 32)")
    parser.add_argument("--cases", choices=CASES, nargs="+", default=CASES, help="(all)")
    options = parser.parse_args()
    if options.count < 2:
        parser.error("a rate needs a --count of 2 or more")

    print(f"{options.count:,} messages of 1 KiB, median of {options.runs} runs")
    print(_ROW.format("case", "in_flight", "messages/s", "range", "CPU µs/message", "peak MiB"), flush=True)
    for case in options.cases:
        with feeds(case) as make_feed:
            for in_flight in options.in_flight:
                runs = [drain(make_feed, options.count, in_flight) for _ in range(options.runs)]
                print(_ROW.format(case, in_flight, *summary(runs, options.count)), flush=True)
    print("Every message arrived once, byte for byte, and in order where in_flight was 1.")


if __name__ == "__main__":
    with plain_failures():
        main()
