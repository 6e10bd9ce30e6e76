"""The pacer against rate limiters, on a clock of the test's own."""

from types import SimpleNamespace

import pytest

from connectors.contract import Answer, Outcome
from connectors.runtime import pacer
from tests.runtime.pump_bench import ACCEPTED, UNAVAILABLE

THROTTLED = Answer(Outcome.UNAVAILABLE, 429, retry_after=1)
UNPACED_RATE = 3000


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(pacer, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def bucket(rate, burst):
    level, filled_at = burst, 0

    def admits(now):
        nonlocal level, filled_at
        level, filled_at = min(burst, level + (now - filled_at) * rate), now
        if admitted := level >= 1:
            level -= 1
        return admitted

    return admits


def fixed_window(rate):
    counts = {}

    def admits(now):
        counts[int(now)] = counts.get(int(now), 0) + 1
        return counts[int(now)] <= rate

    return admits


def send(clock, subject, admits, seconds):
    """The rate of acceptances, and the share of attempts that were throttled."""
    began, accepted, throttled = clock.now, 0, 0
    while clock.now < began + seconds:
        if wait := subject.admit():
            clock.now += max(wait, 1e-6)
        elif admits(clock.now):
            subject.note(ACCEPTED, 0)
            accepted += 1
            clock.now += 1 / UNPACED_RATE
        else:
            subject.note(THROTTLED, 1)
            throttled += 1
            clock.now += 1
    return accepted / (clock.now - began), throttled / (accepted + throttled)


@pytest.mark.parametrize(
    ("rate", "burst"), [(200, 20), (200, 200), (200, 5), (200, None), (1000, 100), (20, 20), (5, 5)]
)
def test_it_finds_most_of_a_limit_with_few_throttled(clock, rate, burst):
    admits = bucket(rate, burst) if burst else fixed_window(rate)
    achieved, share = send(clock, pacer.Pacer(), admits, 100)
    assert achieved > 0.85 * rate
    assert share < 0.1


def test_a_limit_that_is_lifted_is_forgotten(clock):
    subject = pacer.Pacer()
    send(clock, subject, bucket(5, 5), 60)
    assert subject.pace(clock.now) < 10
    assert subject.pace(clock.now + 120) is None


def test_one_stray_429_slows_it_for_seconds_only(clock):
    subject = pacer.Pacer()
    send(clock, subject, lambda _: True, 1)
    subject.note(THROTTLED, 1)
    assert subject.pace(clock.now + 2) > UNPACED_RATE


def test_other_outages_and_a_429_before_any_acceptance_set_no_pace(clock):
    subject = pacer.Pacer()
    subject.note(THROTTLED, 1)
    subject.note(ACCEPTED, 0)
    subject.note(UNAVAILABLE, 1)
    assert subject.pace(clock.now) is None
