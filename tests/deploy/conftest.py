"""Root file systems, booted or made into an image. Each is built once for a run."""

import os

import pytest

from rig.deploy import supplies
from rig.deploy.podman import Podman
from tests.deploy.units import Connector


@pytest.fixture(scope="session")
def scratch(tmp_path_factory):
    """For what takes gigabytes, and so is not left for inspection."""
    if os.geteuid():
        pytest.fail("Booting systemd and running podman need root.", pytrace=False)
    folder = tmp_path_factory.mktemp("deploy")
    yield folder
    supplies.run("rm", "--recursive", "--force", "--one-file-system", folder, check=False)


@pytest.fixture(scope="session")
def debian_with_wheels(scratch):
    """debian_with_wheels(name) gives a new root with systemd and Python, where pip can install Doorstep."""
    wheels = supplies.wheels(scratch / "wheels")

    def make(name):
        root = supplies.debian(scratch / name, "dbus", "python3-venv", "systemd")
        supplies.offer_wheels(root, wheels)
        return root

    return make


@pytest.fixture(scope="session")
def podman(scratch, debian_with_wheels):
    podman = Podman(scratch)
    podman.build(debian_with_wheels("base"))
    return podman


@pytest.fixture
def connector(machine, door):
    """connector(template, **config) makes one that is not yet started."""
    made = []

    def connector(template="doorstep-file", **config):
        made.append(Connector(machine, door, template, **config))
        return made[-1]

    yield connector
    for unit in made:
        unit.systemctl("stop")
        print(*(entry["MESSAGE"] for entry in unit.journal()), sep="\n")


@pytest.fixture
def taken_port(start_door):
    return start_door().address
