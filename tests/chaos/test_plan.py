from itertools import islice

import pytest

from rig.chaos import parents
from rig.chaos.faults import FAULTS
from rig.chaos.plan import STATUSES, Moment, make_plan
from rig.chaos.scenarios import SCENARIOS


def test_a_seed_decides_the_faults_and_the_bodies():
    first, again, other = (make_plan(SCENARIOS[0], seed, 1000, 40) for seed in (1, 1, 2))
    assert first.steps == again.steps != other.steps
    bodies = [list(islice(plan.bodies(), 50)) for plan in (first, again, other)]
    assert bodies[0] == bodies[1] != bodies[2]


def test_parents_are_plain_and_zipped_and_some_of_each_are_streamed():
    scenario = next(scenario for scenario in SCENARIOS if scenario.splits)
    bodies = list(islice(make_plan(scenario, 1, 1000, 40).bodies(), 107))
    kinds = {(parents.is_zipped(body), len(body) > parents.STREAMED_OVER) for body in bodies}
    assert len(kinds) == 4
    parts = [part for body in bodies for part in parents.parts_in(body)]
    assert len(set(parts)) == len(parts) > len(bodies)


@pytest.mark.parametrize("seed", range(5))
def test_a_full_run_has_its_size_and_is_sure_to_land_every_fault_and_status(seed):
    plans = [make_plan(scenario, seed, 7700, 39) for scenario in SCENARIOS]
    held = [step for plan in plans for step in plan.steps if step.moment is not Moment.ANY]
    assert len(held) == 39 * len(plans)
    assert all(sum(step.messages for step in plan.steps) >= 7700 for plan in plans)
    assert {step.fault for step in held} == FAULTS.keys()
    assert {step.status for step in held if step.status} == set(STATUSES)
