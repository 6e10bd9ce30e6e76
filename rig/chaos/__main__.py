"""Takes real daemons through seeded faults, and checks that nothing is lost. Exits 1 if a rule is broken."""

import argparse
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from rig.brokers import BrokerMissingError
from rig.chaos import report
from rig.chaos.plan import make_plan
from rig.chaos.run import run
from rig.chaos.scenarios import SCENARIOS
from rig.chaos.server import ServerMissingError


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m rig.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--messages", type=int, default=100_000, help="at least, over all scenarios")
    parser.add_argument("--faults", type=int, default=500, help="at least, over all scenarios")
    parser.add_argument("--only", default="", metavar="TEXT", help="the scenarios with this in their names")
    parser.add_argument("--jobs", type=int, default=5, help="how many scenarios run at once")
    options = parser.parse_args()
    if min(options.messages, options.faults, options.jobs) < 1:
        parser.error("--messages, --faults and --jobs must be at least 1")
    # A scenario's share does not depend on --only, so that one can be replayed alone.
    messages, faults = (-(-total // len(SCENARIOS)) for total in (options.messages, options.faults))
    plans = [make_plan(s, options.seed, messages, faults) for s in SCENARIOS if options.only in s.name]
    if not plans:
        parser.error(f"--only matches none of: {', '.join(scenario.name for scenario in SCENARIOS)}")

    began, folder = time.monotonic(), Path(tempfile.mkdtemp(prefix="doorstep-chaos-"))
    print(f"Seed {options.seed}, in {folder}\n\n{report.HEADING}", flush=True)
    results = []
    with ProcessPoolExecutor(options.jobs) as pool:
        for future in as_completed([pool.submit(run, plan, folder / plan.scenario.name) for plan in plans]):
            results.append(future.result())
            print(report.row(results[-1]), flush=True)
    print(report.summary(results, time.monotonic() - began))
    if failed := [result.scenario for result in results if result.violations]:
        sizes = f"SEED={options.seed} MESSAGES={options.messages} FAULTS={options.faults}"
        print(f"Logs and timelines are in {folder}. To replay: make chaos {sizes} ONLY={failed[0]}")
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BrokerMissingError, ServerMissingError) as missing:
        sys.exit(str(missing))
