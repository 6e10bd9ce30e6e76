"""`in_flight = "auto"`, against simulated doors whose capacity changes twice."""

import heapq
import random

import pytest

from connectors.runtime.window import AutoWindow

PHASE = 20.0


def queueing(capacity, others, seconds):
    return seconds * max(1, (others + 1) / capacity)


def thrashing(capacity, others, seconds):
    return seconds * max(1, (others + 1) / capacity) ** 1.5


def rejecting(capacity, others, seconds):
    return None if others >= capacity else seconds


def simulate(door, phases, *, jitter=0.1, errors=0.0, seed=1):
    """The share of each phase's capacity that was used, and the window's mean size in it."""
    chance, window = random.Random(seed), AutoWindow(64)
    now, pending, serving = 0.0, [], 0
    served, sizes = [0] * len(phases), [[] for _ in phases]
    while (phase := int(now / PHASE)) < len(phases):
        capacity, seconds = phases[phase]
        while len(pending) < window.size:
            latency = door(capacity, serving, seconds * chance.uniform(1 - jitter, 1 + jitter))
            if chance.random() < errors:
                latency = None
            serving += latency is not None
            heapq.heappush(pending, (now + (latency or 0.001), now, latency is not None))
        now, began, accepted = heapq.heappop(pending)
        sizes[phase].append(window.size)
        if accepted:
            serving -= 1
            served[phase] += 1
            window.served(began, now, len(pending) + 1)
        else:
            window.turned_away(now, len(pending))
    shares = [
        count * seconds / capacity / PHASE for count, (capacity, seconds) in zip(served, phases, strict=True)
    ]
    return shares, [sum(each) / len(each) for each in sizes]


PHASES = {
    "up, down": [(8, 0.05), (40, 0.05), (4, 0.05)],
    "down, up": [(48, 0.05), (3, 0.05), (24, 0.05)],
    "slower, faster": [(16, 0.02), (16, 0.1), (16, 0.01)],
    "from one": [(1, 0.02), (12, 0.05), (2, 0.02)],
}


@pytest.mark.parametrize("phases", PHASES)
@pytest.mark.parametrize("door", [queueing, thrashing, rejecting])
@pytest.mark.parametrize("jitter", [0.05, 0.5])
def test_it_uses_most_of_the_capacity_in_each_phase(door, phases, jitter):
    shares, _ = simulate(door, PHASES[phases], jitter=jitter)
    # The window stays a little above the capacity, which a door that thrashes makes it pay for.
    assert min(shares) > (0.6 if door is thrashing else 0.85), shares


@pytest.mark.parametrize("phases", PHASES)
def test_it_does_not_make_a_door_queue_much(phases):
    _, sizes = simulate(queueing, PHASES[phases])
    for size, (capacity, _) in zip(sizes, PHASES[phases], strict=True):
        assert size < 2 * capacity + 3, sizes


def test_errors_that_have_nothing_to_do_with_the_load_do_not_shrink_it():
    assert min(simulate(queueing, PHASES["up, down"], errors=0.01)[0]) > 0.85


def test_it_stays_within_its_bounds_and_does_not_grow_unused():
    window, idle = AutoWindow(8), AutoWindow(64)
    for step in range(1000):
        window.served(step, step + 0.5, window.size)
        idle.served(step, step + 0.5, 1)
    assert (window.size, idle.size) == (8, 2)
    window.turned_away(1000, others=0, pause=1)
    assert window.size == 1
