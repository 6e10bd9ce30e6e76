"""Expected arrivals, by an injected clock."""

import random
from datetime import date, datetime

import pytest
from pydantic import ValidationError

from connectors.runtime.arrivals import Arrivals
from connectors.runtime.logs import make_log
from connectors.runtime.settings.expectations import Expectation

HOUR = 3600


def at(text):
    return datetime.fromisoformat(text).timestamp()


class Watch:
    def __init__(self, path, start, **keys):
        self.path, self.now = path, at(start)
        self.keys = {"name": "orders", "timezone": "Europe/Prague", **keys}
        self.restart()

    def restart(self):
        self.arrivals = Arrivals(
            self.path, [Expectation(**self.keys)], make_log("t", silent=True), lambda: self.now
        )

    def deliver(self, moment, name="a.edi"):
        self.now = at(moment)
        self.arrivals.note(name)

    def missing(self, moment):
        self.now = at(moment)
        return sum(overdue.missing for overdue in self.arrivals.overdue())


@pytest.fixture
def watch(tmp_path):
    return lambda start, **keys: Watch(tmp_path / "arrivals.json", start, **keys)


@pytest.mark.parametrize(
    ("by", "start", "deadlines"),
    [
        ("0 6 * * *", "2027-03-27T00:00Z", ["2027-03-27T05:00Z", "2027-03-28T04:00Z", "2027-03-29T04:00Z"]),
        ("0 6 * * *", "2026-10-24T00:00Z", ["2026-10-24T04:00Z", "2026-10-25T05:00Z", "2026-10-26T05:00Z"]),
        # The hour that is skipped, and the one that comes twice: each has one deadline.
        ("30 2 * * *", "2027-03-27T00:00Z", ["2027-03-27T01:30Z", "2027-03-28T01:00Z", "2027-03-29T00:30Z"]),
        ("30 2 * * *", "2026-10-24T00:00Z", ["2026-10-24T00:30Z", "2026-10-25T00:30Z", "2026-10-26T01:30Z"]),
        ("30 2 * * *", "2026-10-25T01:10Z", ["2026-10-26T01:30Z"]),
        ("0 * * * *", "2026-10-24T23:30Z", ["2026-10-25T00:00Z", "2026-10-25T01:00Z", "2026-10-25T02:00Z"]),
    ],
)
def test_deadlines_follow_the_clock_on_the_wall_through_both_changes(watch, by, start, deadlines):
    orders = watch(start, by=by)
    for deadline in deadlines:
        orders.now = at(deadline) - 1
        assert orders.arrivals.overdue() == []
        orders.now += 1
        assert [overdue.since for overdue in orders.arrivals.overdue()] == [at(deadline)]
        # The late message ends it, and a fresh watch waits for the next deadline.
        orders.arrivals.note("a.edi")
        assert orders.arrivals.overdue() == []
        orders.path.unlink()
        orders.restart()


@pytest.mark.parametrize("start", ["2027-03-27T23:30Z", "2026-10-24T23:30Z"])
def test_an_interval_is_real_time_through_both_changes(start):
    assert (
        Expectation(name="a", every="3h", timezone="Europe/Prague").deadline_after(at(start))
        == at(start) + 3 * HOUR
    )


def test_it_takes_enough_matching_messages_in_each_period(watch):
    orders = watch("2026-12-01T00:00Z", by="0 6 * * *", match="acme/*.edi", at_least=2)
    for name in ("acme/1.edi", "acme/2.edi", "acme/3.edi"):
        orders.deliver("2026-12-01T01:00Z", name)
    orders.deliver("2026-12-01T09:00Z", "acme/4.edi")
    orders.deliver("2026-12-01T09:00Z", "other/5.edi")
    assert [orders.missing(moment) for moment in ("2026-12-02T04:59Z", "2026-12-02T05:00Z")] == [0, 1]
    orders.deliver("2026-12-02T07:00Z", "acme/6.edi")
    assert orders.missing("2026-12-02T07:01Z") == 0


def test_days_off_and_weekends_have_no_deadline(watch):
    orders = watch("2026-12-24T06:00Z", by="0 6 * * 1-5", **{"except": [date(2026, 12, 25)]})
    assert [orders.missing(moment) for moment in ("2026-12-28T04:59Z", "2026-12-28T05:00Z")] == [0, 1]


def test_days_off_do_not_count_toward_an_interval(watch):
    orders = watch("2026-12-24T22:00Z", every="2h", **{"except": ["2026-12-25", "2026-12-26"]})
    assert [orders.missing(moment) for moment in ("2026-12-26T23:59Z", "2026-12-27T00:00Z")] == [0, 1]


def test_a_deadline_that_passes_while_it_is_down_is_noticed_and_stays_so(watch):
    orders = watch("2026-12-01T00:00Z", by="* * * * *")
    orders.deliver("2026-12-01T00:00:30Z")
    orders.now = at("2027-12-01T00:00Z")
    for _ in range(2):
        orders.restart()
        assert [overdue.since for overdue in orders.arrivals.overdue()] == [at("2026-12-01T00:02Z")]


def test_a_new_schedule_finds_no_deadline_in_the_past(watch):
    orders = watch("2026-12-01T06:00Z", by="0 6 * * *")
    assert orders.missing("2026-12-01T20:00Z") == 0
    orders.keys["by"] = "0 12 * * *"
    orders.restart()
    assert [orders.missing(moment) for moment in ("2026-12-01T20:01Z", "2026-12-02T11:00Z")] == [0, 1]


@pytest.mark.parametrize("seed", range(20))
def test_an_interval_is_overdue_exactly_while_too_few_came_within_it(watch, seed):
    chance = random.Random(seed)
    orders = watch("2026-12-01T00:00Z", every="2h", at_least=(wanted := chance.randint(1, 3)))
    start, deliveries = orders.now, []
    for _ in range(60):
        orders.now += chance.uniform(1, 1.2 * HOUR)
        if chance.random() < 0.6:
            deliveries.append(orders.now)
            orders.arrivals.note("a")
        lately = sum(moment > orders.now - 2 * HOUR for moment in deliveries)
        expected = max(0, wanted - lately) if orders.now >= start + 2 * HOUR else 0
        assert sum(overdue.missing for overdue in orders.arrivals.overdue()) == expected
        if chance.random() < 0.2:
            orders.restart()


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"by": "6:00"}, "is no schedule"),
        ({"by": "0 6 31 2 *"}, "is no schedule"),
        ({"every": "2h", "timezone": "Prague"}, "is no known time zone"),
        ({"every": "2h", "timezone": "../../etc/passwd"}, "is no known time zone"),
        ({"every": "2h", "timezone": "Europe"}, "is no known time zone"),
        ({"every": "2h", "by": "0 6 * * *"}, "stands in place of by"),
        ({}, "is missing"),
    ],
)
def test_a_wrong_schedule_is_refused(keys, words):
    with pytest.raises(ValidationError, match=words):
        Expectation(name="orders", **keys)
