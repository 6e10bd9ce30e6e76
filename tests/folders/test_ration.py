"""The share of a core that listing gets, on a clock of the test's own."""

import pytest

from connectors.folders import _ration
from connectors.folders._ration import Ration


class Clock:
    now = cpu = 0.0

    def monotonic(self):
        return self.now

    def process_time(self):
        return self.cpu


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(_ration, "time", clock := Clock())
    return clock


def starts(clock, ration, seconds, cost=0.25):
    """The seconds from now at which work begins, if it is wanted in each."""
    began, found = clock.now, []
    for second in range(seconds):
        clock.now = began + second
        if ration.is_due:
            found.append(second)
            with ration.spending():
                clock.cpu += cost
    return found


def test_work_that_is_always_wanted_keeps_to_its_share_from_the_start(clock):
    assert starts(clock, Ration(1 / 16, saves=30), 400) == [*range(0, 400, 4)]


@pytest.mark.parametrize(("saves", "expected"), [(0, [0, 4, 8, 12]), (9, [0, 1, 2, 3, 7, 11, 15])])
def test_a_quiet_day_buys_only_what_may_be_saved(clock, saves, expected):
    ration = Ration(1 / 16, saves)
    clock.now += 86_400
    assert starts(clock, ration, 16) == expected


def test_no_rest_is_longer_than_a_minute_and_a_rest_can_be_ended(clock):
    ration = Ration(1 / 16, saves=30)
    assert starts(clock, ration, 130, cost=10) == [0, 60, 120]
    ration.end_rest()
    assert starts(clock, ration, 5) == [0, 4]
