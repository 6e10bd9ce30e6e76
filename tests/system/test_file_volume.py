"""Many files and large ones arrive byte for byte."""

import random

import pytest


@pytest.mark.parametrize("in_flight", [1, pytest.param(32, marks=pytest.mark.slow)])
def test_10_000_files_arrive_byte_for_byte_and_in_order_at_one_in_flight(make_daemon, inbox, door, in_flight):
    chance = random.Random(in_flight)
    bodies = [chance.randbytes(chance.randint(8, 2048)) for _ in range(10_000)]
    names = [chance.randbytes(8).hex() for _ in bodies]
    for name, body in zip(names[:5000], bodies, strict=False):
        inbox.put(name, body)
    source = inbox.source(after="delete")
    daemon = make_daemon(source=source, door=door.settings(), delivery={"in_flight": in_flight}).start()
    door.wait_for_accepted()
    for name, body in zip(names[5000:], bodies[5000:], strict=True):  # these race with the scans
        inbox.put(name, body)
    door.wait_for_accepted(len(bodies), timeout=150)
    assert daemon.stop() == 0
    arrange = list if in_flight == 1 else sorted
    assert arrange(door.bodies) == arrange(bodies)
    assert inbox.names() == []


def test_files_of_several_megabytes_arrive_byte_for_byte(make_daemon, inbox, door):
    bodies = [random.Random(size).randbytes(size) for size in (2**20, 2**20 + 1, 10 * 2**20 - 1)]
    for number, body in enumerate(bodies):
        inbox.put(str(number), body)
    assert make_daemon(source=inbox.source(after="delete"), door=door.settings()).once() == 0
    assert door.bodies == bodies
    assert inbox.names() == []
