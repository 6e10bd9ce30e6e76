import subprocess
import sys
import tomllib

import httpx
import psutil
import pytest

from rig.waiting import wait_until

PARENT = """
import pathlib, sys
from rig.process import Process
print(Process(["sleep", "600"], log_file=pathlib.Path(sys.argv[1])).pid, flush=True)
sys.stdin.read()
"""


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_child_dies_with_a_parent_that_is_killed(tmp_path, pytestconfig):
    argv = [sys.executable, "-c", PARENT, tmp_path / "log"]
    with subprocess.Popen(
        argv, cwd=pytestconfig.rootpath, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        assert not has_ended(child)
        parent.kill()
    wait_until(lambda: has_ended(child), "the child to die")


def test_a_config_reads_back_as_it_was_given(make_daemon, tmp_path):
    source = {"path": tmp_path, "content_type": {"*.é": 'a"\\\n'}, "include": ["x"], "on": True, "gone": None}
    written = tomllib.loads(make_daemon(source=source).config_file.read_text("utf-8"))["source"]
    assert written == {"path": str(tmp_path), "content_type": {"*.é": 'a"\\\n'}, "include": ["x"], "on": True}


def test_waiting_on_a_program_that_has_exited_fails_with_its_last_words(make_local_door):
    with pytest.raises(ChildProcessError, match=r"(?s)'listening'.*exited with 78.*colour"):
        make_local_door(colour="red").start()


def test_the_local_door_keeps_its_port_and_messages_across_a_kill(local_door):
    headers = {"Authorization": f"Bearer {local_door.token()}", "X-Correlation-Id": "a" * 32}
    local_door.kill()
    local_door.start()
    reply = httpx.post(f"{local_door.url}/queues/orders", content=b"order", headers=headers, trust_env=False)
    assert reply.status_code == 202
    local_door.kill()
    assert [message["correlation"] for message in local_door.messages()] == ["a" * 32]
    assert local_door.trace("a" * 32) == local_door.journal(correlation="a" * 32) != []
