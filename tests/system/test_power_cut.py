"""A power cut, as the disk sees it: the image of a mounted file system holds only what was synced to it."""

import shutil
import subprocess
from contextlib import contextmanager

import pytest

from rig.waiting import wait_until
from tests.system.operating import done, parked


@contextmanager
def mounted(image, folder):
    folder.mkdir()
    # With a long commit interval, nothing reaches the image unless somebody asks for it.
    result = subprocess.run(["mount", "-o", "loop,commit=600", image, folder], capture_output=True, text=True)
    if result.returncode:
        pytest.skip(f"cannot mount a loop device: {result.stderr}")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.skipif(not shutil.which("mkfs.ext4"), reason="needs mkfs.ext4")
def test_a_power_cut_costs_no_parked_message_and_no_skip(inbox, door, make_daemon, tmp_path):
    subprocess.run(["mkfs.ext4", "-q", tmp_path / "disk", "32M"], check=True, capture_output=True)
    inbox.put("old", b"old")
    door.answer(422)
    with mounted(tmp_path / "disk", tmp_path / "before") as disk:
        daemon = make_daemon(
            source=inbox.source(after="delete"),
            door=door.settings(),
            delivery={"park_after": 1},
            state_dir=disk / "state",
        )
        done(daemon, "pause")
        daemon.start().wait_for("picked_up")
        done(daemon, "skip")
        done(daemon, "resume")
        inbox.put("order", b"the only copy")
        wait_until(lambda: inbox.names() == ["old"], "the order to be parked and deleted")
        daemon.kill()
        shutil.copy(tmp_path / "disk", tmp_path / "disk at the cut")

    with mounted(tmp_path / "disk at the cut", tmp_path / "after") as disk:
        daemon.config["state_dir"] = disk / "state"
        door.answer(202)
        assert daemon.once() == 0
        assert len(parked(daemon)) == 1
        done(daemon, "parked replay", "--all")
    assert (door.bodies, inbox.names()) == ([b"the only copy"], ["old"])
