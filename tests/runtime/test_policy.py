"""From an answer to an action."""

import pytest

from connectors.contract import Outcome, Oversize
from connectors.runtime.job import Origin
from connectors.runtime.policy import Action, action_for, blamed
from tests.runtime.pump_bench import ACCEPTED, AMBIGUOUS, REFUSED, STOP, TOO_LARGE, UNAVAILABLE

USUAL = {
    "origin": Origin.SOURCE,
    "withdrawn": False,
    "source_wants": Oversize.HOLD_OR_PARK,
    "refusals": 2,
    "park_after": None,
}


@pytest.mark.parametrize(
    ("answer", "case", "action"),
    [
        (ACCEPTED, {"withdrawn": True}, Action.FINISH),
        (STOP, {"withdrawn": True}, Action.STOP),
        (REFUSED, {"withdrawn": True, "park_after": 1}, Action.ABANDON),
        (UNAVAILABLE, {"park_after": 1}, Action.AWAIT_SINK),
        (UNAVAILABLE, {"origin": Origin.SCOUT}, Action.AWAIT_SINK),
        (AMBIGUOUS, {"origin": Origin.SCOUT}, Action.PUT_BACK),
        (AMBIGUOUS, {"origin": Origin.ORPHAN}, Action.AWAIT_SINK),
        (REFUSED, {"origin": Origin.ORPHAN}, Action.PUT_BACK),
        (TOO_LARGE, {"origin": Origin.REPLAY, "park_after": 1}, Action.PUT_BACK),
        (REFUSED, {}, Action.HOLD),
        (REFUSED, {"park_after": 3}, Action.HOLD),
        (REFUSED, {"park_after": 2}, Action.PARK),
        (REFUSED, {"park_after": 2, "source_wants": Oversize.HOLD}, Action.HOLD),
        (REFUSED, {"park_after": 2, "source_wants": Oversize.PASS_OVER}, Action.GIVE_BACK),
        (TOO_LARGE, {}, Action.HOLD),
        (TOO_LARGE, {"park_after": 9}, Action.PARK),
    ],
)
def test_the_action_for_an_answer(answer, case, action):
    assert action_for(answer, **USUAL | case) is action


@pytest.mark.parametrize(
    ("case", "outcome"),
    [
        ({}, Outcome.UNAVAILABLE),
        ({"others_pass": True}, Outcome.REFUSED),
        ({"refused_before": True}, Outcome.REFUSED),
        ({"refused_before": True, "scout": True}, Outcome.UNAVAILABLE),
        ({"origin": Origin.REPLAY}, Outcome.REFUSED),
    ],
)
def test_whose_fault_a_500_is(case, outcome):
    usual = {"origin": Origin.SOURCE, "others_pass": False, "refused_before": False, "scout": False}
    assert blamed(AMBIGUOUS, **usual | case).outcome is outcome
