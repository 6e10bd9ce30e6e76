"""Doorstep alone, draining a backlog of 1 KiB messages at any in_flight. Measured as in `make bench`."""

import argparse

from benchmarks.results import Series
from benchmarks.senders import DOORSTEP, doorstep
from benchmarks.trial import CASES, feeds, plain_failures, positive
from benchmarks.usage import MIB
from benchmarks.work import Work, measure

_ROW = "{:<13} {:>9} {:>11} {:>16} {:>15} {:>9}"


def summary(series: Series) -> list[str]:
    return [
        f"{series.median('rate'):,.0f}",
        "{:,.0f} to {:,.0f}".format(*series.rate_range),
        f"{series.median('cpu_per_message') * 1e6:,.0f}",
        f"{series.median('peak_memory') / MIB:.1f}",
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
                work = Work(case, case, in_flight, options.count)
                runs = [measure(work, make_feed, doorstep) for _ in range(options.runs)]
                series = Series(case, work.count, DOORSTEP, runs)
                print(_ROW.format(case, in_flight, *summary(series)), flush=True)
    print("Every message arrived once, byte for byte, and in order where in_flight was 1.")


if __name__ == "__main__":
    with plain_failures():
        main()
