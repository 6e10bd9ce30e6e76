"""Takes three replicas through seeded faults, and checks the rules. Exits 1 if a rule is broken."""

import argparse
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from rig.brokers import BrokerMissingError
from rig.chaos.replicas.run import Result, run
from rig.chaos.replicas.scenarios import CALM, SCENARIOS, rounds_of
from rig.chaos.server import ServerMissingError

_ROW = "{:<24}{:>9}{:>7}{:>13}{:>8}{:>6}{:>10}{:>12}{:>7}  {}"
_HEADING = (
    "scenario",
    "messages",
    "faults",
    "calm repeats",
    "repeats",
    "most",
    "takeover",
    "after stop",
    "time",
    "",
)
_EXAMPLES = 5


def row(result: Result) -> str:
    calm = [round for round in result.rounds if round.fault in CALM]
    faults = [round for round in result.rounds if round.fault not in CALM]
    takeovers = (
        max((each.takeover for each in some if each.takeover), default=None) for some in (faults, calm)
    )
    line = _ROW.format(
        result.scenario.name,
        sum(len(round.produced) for round in result.rounds),
        len(faults),
        sum(round.repeats for round in calm),
        sum(round.repeats for round in faults),
        max((round.repeats for round in faults), default=0),
        *("-" if seconds is None else f"{max(0, seconds):.1f} s" for seconds in takeovers),
        f"{result.seconds:.0f} s",
        "FAILED" if result.violations else "ok",
    )
    return "\n".join([line, *(f"    {each.rule}: {each.detail}" for each in result.violations[:_EXAMPLES])])


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m rig.chaos.replicas", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--messages", type=int, default=300_000, help="at least, over all scenarios")
    parser.add_argument("--turns", type=int, default=2, help="how often each fault strikes in each scenario")
    parser.add_argument("--only", default="", metavar="TEXT", help="the scenarios with this in their names")
    parser.add_argument("--jobs", type=int, default=3, help="how many scenarios run at once")
    options = parser.parse_args()
    if not (chosen := [scenario for scenario in SCENARIOS if options.only in scenario.name]):
        parser.error(f"--only matches none of: {', '.join(scenario.name for scenario in SCENARIOS)}")
    weights = sum(scenario.weight for scenario in SCENARIOS)

    began, folder = time.monotonic(), Path(tempfile.mkdtemp(prefix="doorstep-chaos-"))
    print(f"Seed {options.seed}, in {folder}\n\n{_ROW.format(*_HEADING)}", flush=True)
    with ProcessPoolExecutor(options.jobs) as pool:
        runs = [
            pool.submit(
                run,
                scenario,
                rounds_of(options.seed, scenario, options.turns),
                options.messages * scenario.weight // weights,
                folder / scenario.name,
                seed=options.seed,
            )
            for scenario in chosen
        ]
        for future in as_completed(runs):
            print(row(future.result()), flush=True)
    results = [future.result() for future in runs]
    messages = sum(len(round.produced) for result in results for round in result.rounds)
    violations = sum(len(result.violations) for result in results)
    print(f"\n{messages:,} messages in {time.monotonic() - began:.0f} s: {violations} violations.")
    if violations:
        print(f"The logs are in {folder}.")
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BrokerMissingError, ServerMissingError) as missing:
        sys.exit(str(missing))
