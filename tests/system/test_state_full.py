"""A state disk that parked messages have filled can be emptied by the commands that remove them."""

import os

import pytest

from tests.system.operating import done, parked, state_becomes

KIB = 1024


@pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])
@pytest.mark.parametrize(
    ("disk_size", "body_size"), [(1024 * KIB, 60 * KIB), (16384 * KIB, 2048 * KIB)], ids=["1MiB", "16MiB"]
)
def test_drop_and_replay_work_on_a_full_disk(
    running, disk_size, body_size, mount_disk, inbox, door, start_daemon
):
    disk = mount_disk(disk_size)
    bodies = [os.urandom(body_size) for _ in range(disk_size // body_size + 1)]
    for number, body in enumerate(bodies):
        inbox.put(f"{number:02}", body)
    door.answer(422)
    daemon = start_daemon(
        source=inbox.source(after="delete"),
        door=door.settings(),
        delivery={"park_after": 1},
        state_dir=str(disk.folder / "state"),
    )
    state_becomes(daemon, "state unwritable")
    for name in inbox.names():
        (inbox.path / name).unlink()
    if not running:
        daemon.stop()
    disk.fill()
    first, *rest = (entry["id"] for entry in parked(daemon))
    assert len(rest) >= 2

    done(daemon, "parked drop", str(first), "--yes")
    disk.fill()
    door.answer(202)
    done(daemon, "parked replay", *map(str, rest))
    assert set(bodies[1 : len(rest) + 1]) <= set(door.bodies)
    assert bodies[0] not in door.bodies
    assert parked(daemon) == []
