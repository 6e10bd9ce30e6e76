"""When a trouble is told, by an injected clock."""

from concurrent.futures import Future

import pytest

from connectors.runtime.logs import make_log
from connectors.runtime.notices.notice import Trouble
from connectors.runtime.notices.notifier import REMINDER_GAP, SENDING_DEADLINE, Notifier

AFTER = 300


class Bench:
    def __init__(self, path):
        self.path, self.now, self.outcome, self.sent, self.parked = path, 0, True, [], 0
        self.restart()

    def restart(self):
        self.notifier = Notifier(
            self.path, "a", AFTER, self.send, make_log("a", silent=True), lambda: self.now
        )

    def send(self, notice):
        self.sent.append(([trouble.headline for trouble in notice.troubles], [*notice.ended]))
        future = Future()
        if self.outcome is not None:
            future.set_result(self.outcome)
        return {"line 1": future}

    def run(self, seconds, *troubles):
        """What is sent in that time."""
        before = len(self.sent)
        for _ in range(int(seconds) // 10):
            self.notifier.look({key: Trouble(key, "", "") for key in troubles}, self.parked)
            self.now += 10
        return self.sent[before:]


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path / "notices.json")


def test_a_short_trouble_is_not_told_and_a_long_one_once_with_its_end(bench):
    assert bench.run(AFTER - 10, "held") + bench.run(600) == []
    assert bench.run(86400, "held") == [(["held"], [])]
    assert bench.run(600) == [([], ["held"])]


def test_a_burst_is_one_notice(bench):
    sent = (
        bench.run(100, "held")
        + bench.run(100, "held", "parked")
        + bench.run(900, "held", "parked", "overdue")
    )
    assert sent == [(["held", "parked", "overdue"], [])]


def test_a_trouble_that_comes_and_goes_is_one_notice(bench):
    assert [notice for _ in range(50) for notice in bench.run(30, "away") + bench.run(30)] == [(["away"], [])]


def test_a_restart_neither_repeats_it_nor_forgets_its_end(bench):
    bench.run(400, "held")
    bench.restart()
    assert bench.run(900, "held") == []
    bench.restart()
    assert bench.run(900) == [([], ["held"])]


@pytest.mark.parametrize("outcome", [False, None], ids=["refused", "no answer"])
def test_one_that_nobody_took_is_sent_again_at_a_falling_rate(bench, outcome):
    bench.outcome = outcome
    assert 3 <= len(bench.run(3600, "held")) <= 8
    bench.outcome = True
    assert bench.run(2000 + SENDING_DEADLINE, "held") == [(["held"], [])]


def test_a_parked_list_is_told_of_again_only_if_it_grows(bench):
    bench.parked = 1
    assert len(bench.run(3 * REMINDER_GAP, "parked")) == 1
    sent = []
    for _ in range(100):
        bench.parked += 1
        sent += bench.run(30, "parked")
    assert len(sent) == 1
