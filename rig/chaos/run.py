"""Takes one scenario through its plan, and has the evidence judged."""

import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from rig.chaos import checker, parents
from rig.chaos.beside import OtherSink
from rig.chaos.checker import Violation
from rig.chaos.door_proxy import Trap
from rig.chaos.evidence import Evidence, Fault
from rig.chaos.faults import FAULTS
from rig.chaos.plan import Moment, Plan, Step
from rig.chaos.stage import PATIENCE, Stage
from rig.chaos.timeline import write_timeline
from rig.chaos.views import by_sink
from rig.commands import BIN_DIR


@dataclass(frozen=True)
class Result:
    scenario: str
    messages: int
    deliveries: int  # the messages or parts that were produced, for each sink
    requests: int
    landed: Counter[str]
    missed: int
    repeats: int
    most_repeats: int  # after one fault, at one sink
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
    views = by_sink(evidence).values()
    repeats = [checker.repeats(view) for view in views]
    counts = [len(posts) for by_fault, _ in repeats for posts in by_fault.values()]
    return Result(
        scenario.name,
        messages=len(evidence.produced),
        deliveries=sum(len(view.produced) for view in views),
        requests=len(evidence.posts),
        landed=Counter(fault.name.partition(",")[0] for fault in landed),
        missed=len(evidence.faults) - len(landed),
        repeats=sum(counts),
        most_repeats=max(counts, default=0),
        repeats_after_crashes=sum(forgotten for _, forgotten in repeats),
        dead_letters=len(evidence.dead_letters),
        rescues=stage.operator.rescues,
        retries=stage.operator.retries,
        slowest_recovery=max((f.recovered - f.began for f in evidence.faults if f.recovered), default=0),
        seconds=time.monotonic() - began,
        violations=violations,
    )


def _play(stage: Stage, step: Step, bodies: list[bytes]) -> None:
    scenario = stage.scenario
    stage.aimed = stage.outlets[step.sink]
    requests = sum(len(parents.parts_in(body)) for body in bodies) if scenario.splits else len(bodies)
    trap = stage.proxy.trap = Trap(step.moment, step.after * requests // len(bodies))
    other = OtherSink(stage, step, requests) if scenario.second else None

    def sprung() -> bool:
        if other:
            other.let_go_if_overdue()
        return trap.sprung.is_set()

    stage.source.produce(bodies)
    if step.moment is Moment.ANY:
        # No polling here: the batch would be over before the next look.
        trap.sprung.wait(PATIENCE)
        time.sleep(step.strength / 200)
    else:
        stage.attend_until(sprung, "the request at which the fault is to strike")
        stage.let_pass(0.5, unless=lambda: len(trap.caught) >= scenario.windows[step.sink])
    where = f" at {stage.aimed.name}, the other sink {step.beside}" if other else ""
    fault = Fault(f"{step.name}, {step.moment}{where}", time.monotonic())
    stage.evidence.faults.append(fault)
    if other:
        other.strike()
    FAULTS[step.fault](stage, step)
    if other:
        other.note_cost()
    stage.until_all_settled()
    fault.recovered = time.monotonic()
