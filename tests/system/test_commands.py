"""The daemons' command lines: run, --once, --version, completion, and the state directory's lock."""

import os
import pty
import re
import subprocess
from contextlib import suppress
from importlib.metadata import version

import pytest

from rig.commands import BIN_DIR, doorstep

PROGRAMS = ["doorstep", "doorstep-file", "doorstep-stomp"]


def test_run_once_delivers_what_is_there_for_any_type_and_exits_0(feed, door, make_daemon):
    feed.put(b"a", b"b")

    assert make_daemon(source=feed.source(), door=door.settings(), run_with="doorstep run").once() == 0

    assert (door.bodies, feed.left()) == ([b"a", b"b"], [])


@pytest.mark.slow
def test_once_gives_up_with_75_and_the_reason_after_its_timeout(feed, door, make_daemon):
    door.answer(503)
    feed.put(b"a")
    daemon = make_daemon(source=feed.source(), door=door.settings())

    assert daemon.once("--timeout", "3s") == 75

    [line] = daemon.events("exiting", exit_code=75)
    assert "Gave up after 3 s without progress" in line["detail"]
    assert "503" in line["detail"]
    assert feed.left() == [b"a"]


def test_a_timeout_that_is_no_duration_is_a_usage_error():
    result = doorstep("run", "--once", "--timeout", "soon")

    assert result.returncode == 2
    assert "--timeout" in result.stderr
    assert "write seconds" in result.stderr


@pytest.mark.slow
def test_once_shows_a_progress_bar_and_readable_lines_on_a_terminal(inbox, door, make_daemon):
    for name in "abc":
        inbox.put(name, b"x")
    config = make_daemon(source=inbox.source(), door=door.settings()).config_file
    screen, terminal = pty.openpty()
    command = [BIN_DIR / "doorstep-file", config, "--once"]
    shown = b""

    with subprocess.Popen(command, stderr=terminal, env={"TERM": "xterm", "LANG": "C.UTF-8"}) as process:
        os.close(terminal)
        with suppress(OSError):  # Linux reports a terminal's end as an error.
            while chunk := os.read(screen, 65536):
                shown += chunk
    os.close(screen)

    text = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", shown.decode())
    assert process.returncode == 0
    assert re.search("orders ━+ 3/3", text)
    assert len(re.findall(r"\] delivered +correlation=", text)) == 3


@pytest.mark.parametrize(("program", "other"), [("doorstep-file", "stomp"), ("doorstep-stomp", "file")])
def test_each_daemon_refuses_a_config_of_another_type(door, make_daemon, program, other):
    daemon = make_daemon(source={"type": other}, door=door.settings(), run_with=program)

    assert daemon.start().wait() == 78

    [line] = daemon.events("exiting")
    assert line["detail"].startswith(
        f"{daemon.config_file}: source.type: is '{other}', but {program} runs only"
    )
    assert "doorstep run" in line["detail"]


@pytest.mark.parametrize("program", PROGRAMS)
def test_version_needs_no_config(program):
    result = doorstep("--version", program=program)

    assert (result.returncode, result.stdout) == (0, f"doorstep {version('doorstep')}\n")


@pytest.mark.parametrize(
    ("program", "typed", "offered"),
    [
        ("doorstep", "che", "check"),
        ("doorstep-file", "--on", "--once"),
        ("doorstep-stomp", "--ti", "--timeout"),
    ],
)
def test_the_shell_can_complete_commands_and_options(program, typed, offered):
    variable = f"_{program.upper().replace('-', '_')}_COMPLETE"
    asking = {variable: "complete_bash", "COMP_WORDS": f"{program} {typed}", "COMP_CWORD": "1"}

    assert doorstep(program=program, env=asking).stdout.split() == [offered]


def test_one_process_holds_a_state_directory_until_it_dies(inbox, door, make_daemon):
    config = {"source": inbox.source(), "door": door.settings(), "state_dir": "shared"}
    first, second = make_daemon(**config), make_daemon(name="second", **config)
    first.start().wait_for("started")

    assert second.once() == 78
    [line] = second.events("exiting")
    assert f"(pid {first.pid}) holds the state directory {first.state_dir}" in line["detail"]

    first.kill()
    assert second.once() == 0


def test_a_daemon_runs_from_the_environment_alone(inbox, door, tmp_path):
    inbox.put("a", b"a")
    env = {
        "DOORSTEP_SOURCE__PATH": str(inbox.path),
        "DOORSTEP_SOURCE__MIN_AGE": "0",
        "DOORSTEP_DOOR__URL": door.url,
        "DOORSTEP_DOOR__FLOW": "2024",
        "DOORSTEP_DOOR__TOKEN": "012345",
        "XDG_STATE_HOME": str(tmp_path / "home"),
    }

    result = doorstep("--once", program="doorstep-file", env=env)

    assert result.returncode == 0, result.stderr
    [post] = door.posts
    assert (post.path, post.headers["authorization"]) == ("/queues/2024", "Bearer 012345")
    assert (tmp_path / "home/doorstep/file").stat().st_mode & 0o777 == 0o700


def test_the_help_groups_the_commands_and_gives_a_flag_no_value():
    overall, of_skip, of_status = (doorstep(*verb, "--help").stdout for verb in ([], ["skip"], ["status"]))
    assert re.findall(r"─ ([\w ]+) ─", overall) == [
        "Options",
        "Set up",
        "Run",
        "Watch",
        "Act",
        "The receiving end",
    ]
    assert re.search(r"--json +Print JSON", of_status)
    assert re.search(r"--before +TIME", of_skip)
    assert "<bool>" not in overall + of_status + doorstep("--help", program="doorstep-file").stdout
