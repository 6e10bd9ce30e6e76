"""Takes one scenario through its plan, and has the evidence judged."""

import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from rig.chaos import checker
from rig.chaos.checker import Violation
from rig.chaos.door_proxy import Trap
from rig.chaos.evidence import Evidence, Fault
from rig.chaos.faults import FAULTS
from rig.chaos.plan import Moment, Plan, Step
from rig.chaos.stage import PATIENCE, Stage
from rig.chaos.timeline import write_timeline
from rig.commands import BIN_DIR


@dataclass(frozen=True)
class Result:
    scenario: str
    messages: int
    requests: int
    landed: Counter[str]
    missed: int
    repeats: int
    most_repeats: int  # after one fault
    repeats_after_crashes: int
    dead_letters: int
    rescues: int  # dead letters whose copies were parked, and replayed
    retries: int  # that the daemon asked for
    slowest_recovery: float
    seconds: float
    violations: list[Violation]


def run(plan: Plan, folder: Path, bin_dir: Path = BIN_DIR) -> Result:
    """`bin_dir` holds the build to try. Every log stays in `folder`, with a timeline if a rule was broken."""
    began = time.monotonic()
    scenario, bodies = plan.scenario, plan.bodies()
    evidence = Evidence(scenario.in_flight, scenario.stable_identity, scenario.prefetched)
    unfinished = []
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as cleanup:
        stage = Stage(scenario, folder, evidence, cleanup, bin_dir)
        try:
            for step in plan.steps:
                _play(stage, step, list(islice(bodies, step.messages)))
            stage.take_stock()
        except (TimeoutError, ChildProcessError) as error:
            unfinished.append(Violation("unfinished", str(error)))
    violations = unfinished + checker.check(evidence)
    if violations:
        write_timeline(evidence, folder / "timeline.txt")
    landed = checker.landed(evidence)
    by_fault, forgotten = checker.repeats(evidence)
    return Result(
        scenario.name,
        messages=len(evidence.produced),
        requests=len(evidence.posts),
        landed=Counter(fault.name.partition(",")[0] for fault in landed),
        missed=len(evidence.faults) - len(landed),
        repeats=sum(map(len, by_fault.values())),
        most_repeats=max(map(len, by_fault.values()), default=0),
        repeats_after_crashes=forgotten,
        dead_letters=len(evidence.dead_letters),
        rescues=stage.operator.rescues,
        retries=stage.operator.retries,
        slowest_recovery=max((f.recovered - f.began for f in evidence.faults if f.recovered), default=0),
        seconds=time.monotonic() - began,
        violations=violations,
    )


def _play(stage: Stage, step: Step, bodies: list[bytes]) -> None:
    trap = stage.proxy.trap = Trap(step.moment, step.after)
    stage.source.produce(bodies)
    if step.moment is Moment.ANY:
        # No polling here: the batch would be over before the next look.
        trap.sprung.wait(PATIENCE)
        time.sleep(step.strength / 200)
    else:
        stage.attend_until(trap.sprung.is_set, f"request {step.after + 1} of the batch")
        stage.let_pass(0.5, unless=lambda: len(trap.caught) >= stage.scenario.in_flight)
    fault = Fault(f"{step.name}, {step.moment}", time.monotonic())
    stage.evidence.faults.append(fault)
    FAULTS[step.fault](stage, step)
    stage.until_all_settled()
    fault.recovered = time.monotonic()
