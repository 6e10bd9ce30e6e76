"""A file that is too large to hold is taken apart as a stream, wherever it lies."""

import pytest

from rig.scripted_door import Gate

BODY = b"".join(b"%07d%b\n" % (number, b"." * 5000) for number in range(1000))
PLACES = ["local", "openssh", "samba", "pyftpdlib", "minio"]


@pytest.fixture
def daemon(place, daemon_at):
    place.put("orders.txt", BODY)
    daemon = daemon_at(place, after="move", move_to=place.archive)
    daemon.config["parts"] = {"split": "lines", "batch": 100}
    return daemon


@pytest.mark.parametrize("place", PLACES, indirect=True)
def test_it_is_moved_after_its_last_part(place, daemon, door):
    assert daemon.once() == 0
    assert b"".join(door.bodies) == BODY
    assert (place.files(), place.archived()) == ({}, {"orders.txt": BODY})


@pytest.mark.parametrize("place", PLACES, indirect=True)
def test_one_that_is_replaced_before_it_is_settled_goes_too(place, daemon, door):
    door.answer(*[202] * 9, gate := Gate(), 202)
    daemon.start()
    door.wait_for_posts(10)
    place.put("orders.txt", other := BODY.replace(b".", b"-"))
    gate.release()

    door.wait_for_accepted(20)
    assert b"".join(door.bodies) == BODY + other
