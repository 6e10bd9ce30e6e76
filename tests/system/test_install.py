"""Doorstep as a user gets it: in a new environment, with only its declared dependencies."""

import base64
import subprocess
import sys
from pathlib import Path

import pytest

from rig.commands import doorstep
from rig.console import Console

ROOT = Path(__file__).parents[2]
EVERY_BYTE = bytes(range(256))

pytestmark = pytest.mark.timeout(600)


def run(*argv, cwd):
    result = subprocess.run(argv, cwd=cwd, capture_output=True, text=True, timeout=500)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(folder):
    # By way of the source distribution, so that a file missing from either shows.
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT, cwd=folder)
    (built,) = folder.glob("*.whl")
    return built


def git_head(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}@{run('git', 'rev-parse', 'HEAD', cwd=ROOT).strip()}"


@pytest.fixture(params=[wheel, pytest.param(git_head, marks=pytest.mark.slow)])
def bin_dir(request, tmp_path):
    venv = tmp_path / "venv"
    requirement = request.param(tmp_path)
    run(sys.executable, "-m", "venv", "--without-pip", venv, cwd=tmp_path)
    python = venv / "bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", requirement, cwd=tmp_path)
    found = run(python, "-c", "import connectors; print(connectors.__file__)", cwd=tmp_path)
    assert Path(found.strip()).is_relative_to(venv)
    return python.parent


def test_both_installed_daemons_deliver_to_the_installed_door(
    rabbitmq, bin_dir, make_local_door, start_daemon, inbox, tmp_path
):
    door = make_local_door(bin_dir=bin_dir)
    door.set_flow("documents")
    door.set_credential("documents")
    door.start()
    queue = rabbitmq.new_queue()
    rabbitmq.publish(queue, b"message" + EVERY_BYTE, id="order-1")
    inbox.put("scan.bin", b"file" + EVERY_BYTE)

    daemons = [
        start_daemon(name=name, source=source, door=door.settings(name, flow=name), bin_dir=bin_dir)
        for name, source in {
            "orders": rabbitmq.source(queue),
            "documents": inbox.source(after="delete"),
        }.items()
    ]
    for daemon in daemons:
        daemon.wait_for("delivered")

    assert [daemon.stop() for daemon in daemons] == [0, 0]
    assert sorted((m["credential"], base64.b64decode(m["body_base64"])) for m in door.messages()) == [
        ("documents", b"file" + EVERY_BYTE),
        ("orders", b"message" + EVERY_BYTE),
    ]
    assert inbox.names() == []
    assert rabbitmq.drain(queue) == []
    for daemon in daemons:
        checked = daemon.command("check")
        assert checked.returncode == 0, checked.stdout + checked.stderr
    assert doorstep("--version", bin_dir=bin_dir).stdout.startswith("doorstep ")
    with Console(tmp_path, bin_dir=bin_dir) as console, console.signed_in() as client:
        assert "/connectors/documents" in client.get("/").text
