"""`make bench`: Doorstep against its peers and its targets. docs/performance.md has the method."""

import argparse
import sys
import time
from pathlib import Path

from benchmarks import tables
from benchmarks.bench import FAILURES, Bench, Options, Race
from benchmarks.cases import CASES
from benchmarks.profile import find_py_spy
from benchmarks.render import render
from benchmarks.results import Results, load, save
from benchmarks.senders import ROOT
from benchmarks.tally import BenchmarkError
from benchmarks.trial import plain_failures, positive
from benchmarks.work import Work
from rig.brokers import BrokerMissingError


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(["cases:", *(f"  {name:<16}{case.work.title}" for name, case in CASES.items())]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--only", choices=CASES, nargs="+", action="extend", metavar="NAME", help="cases to run (all)")
    add("--count", type=positive, help="messages a run (each case has its own)")
    add("--runs", type=positive, help="runs for each sender (each case has its own)")
    add("--no-peers", action="store_true", help="run Doorstep alone")
    add("--idle-seconds", type=positive, default=30, help="how long `idle` is watched (%(default)s)")
    add("--results", type=Path, default=ROOT / "build/benchmark.json", help="(build/benchmark.json)")
    add("--render", type=Path, metavar="DOCS", help="run nothing: put the saved results into this folder")
    add(
        "--profile",
        type=Path,
        metavar="FOLDER",
        help="run Doorstep alone, once, under py-spy; save no result",
    )
    arguments = parser.parse_args()
    if arguments.count and arguments.count < 10:
        parser.error("--count must be 10 or more")
    return arguments


def run(names: list[str], options: Options, file: Path) -> None:
    results: Results = {}
    races: dict[Work, Race] = {}
    failed = []
    for name in names:
        case, bench, began = CASES[name], Bench(name, options, races), time.monotonic()
        print(f"\n{name}", flush=True)
        try:
            result = bench.result(case.work.title, case.run(bench, bench.sized(case.work)))
        except (*FAILURES, BrokerMissingError) as error:
            print(f"{name} failed: {error}", file=sys.stderr)
            failed.append(name)
            continue
        results[name] = result
        show(tables.measurements({name: result}), tables.targets({name: result}))
        print(f"{case.checked} Took {time.monotonic() - began:.0f} s.", flush=True)
        if not options.profile:
            save(file, name, result)
    if len(results) > 1:
        show("\nAll cases", tables.targets(results), tables.settings(results))
    if failed:
        raise BenchmarkError(f"no figures for {', '.join(failed)}: the causes are above")


def show(*blocks: str) -> None:
    print(*filter(None, blocks), sep="\n\n", end="\n\n")


def main() -> None:
    arguments = parse()
    saved = load(arguments.results)  # An unusable file should not cost a run.
    if arguments.render:
        render(saved, arguments.render)
        return
    if arguments.profile:
        find_py_spy()
        arguments.runs, arguments.no_peers = 1, True
    options = Options(
        arguments.count, arguments.runs, not arguments.no_peers, arguments.idle_seconds, arguments.profile
    )
    run(arguments.only or list(CASES), options, arguments.results)


if __name__ == "__main__":
    with plain_failures():
        main()
