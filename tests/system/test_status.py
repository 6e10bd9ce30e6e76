"""`doorstep status`, with a daemon in each state and with none."""

import json
import signal

import pytest

from rig.commands import BIN_DIR, doorstep, environment
from rig.process import Process
from rig.scripted_door import Gate, Reply
from tests.system.operating import state_becomes, status_of


@pytest.mark.slow
def test_it_is_flowing_with_a_backlog_and_then_idle(inbox, door, start_daemon):
    door.answer(gate := Gate())
    oldest = inbox.put("a", b"1").stat().st_mtime
    inbox.put("b", b"2")
    daemon = start_daemon(source=inbox.source(), door=door.settings())
    door.wait_for_posts()

    status, code = state_becomes(daemon, "flowing")
    assert (code, status["backlog"], status["in_flight"], status["oldest"]) == (0, 2, 1, oldest)

    gate.release()
    status, code = state_becomes(daemon, "idle")
    assert (code, status["backlog"], status["delivered"], status["next_step"]) == (0, 0, 2, "")


def test_a_held_message_is_named_with_the_doors_last_words_and_what_to_do(inbox, door, start_daemon):
    door.answer(Reply(422, body=b"total is missing \x1b[31m"))
    inbox.put("order.json", b"{}")
    daemon = start_daemon(source=inbox.source(), door=door.settings())
    refused = daemon.wait_for("refused", attempt=2)

    status, code = status_of(daemon)
    assert (status["state"], code) == ("held", 2)
    assert status["held"]["correlation"] == refused["correlation"]
    assert status["held"]["attempts"] >= 2
    text = daemon.command("status").stdout
    for expected in ("order.json", r"422 total is missing \x1b[31m", f"doorstep park {daemon.config_file}"):
        assert expected in text

    daemon.restart()
    assert state_becomes(daemon, "held")[0]["since"] == status["since"]


def test_a_door_that_is_down_is_not_blamed_on_the_message(inbox, door, start_daemon):
    door.stop()
    inbox.put("a", b"1")
    daemon = start_daemon(source=inbox.source(), door=door.settings())
    status, code = state_becomes(daemon, "door unavailable")
    assert code == 2
    assert "refused" in status["detail"]
    assert status["held"]["refusals"] == 0


def test_a_lost_directory_is_an_unavailable_source_and_status_still_answers(inbox, door, start_daemon):
    daemon = start_daemon(source=inbox.source(), door=door.settings())
    daemon.wait_for("started")
    inbox.path.rmdir()
    status, code = state_becomes(daemon, "source unavailable")
    assert code == 2
    assert str(inbox.path) in status["detail"]

    daemon.stop()
    assert "cannot read the directory" in status_of(daemon)[0]["detail"]


def test_files_that_are_passed_over_are_listed_with_their_reasons(inbox, door, start_daemon):
    inbox.put("empty\n.csv", b"")
    inbox.put("upload.part", b"1")
    daemon = start_daemon(source=inbox.source(), door=door.settings())
    daemon.wait_for("passed_over")
    status, code = state_becomes(daemon, "idle")
    assert code == 1
    assert "placeholder" in status["passed_over"]["examples"]["empty\\n.csv"]
    assert "temporary" in status["ignored"]["examples"]["upload.part"]


@pytest.mark.slow
def test_a_daemon_that_died_or_froze_is_never_shown_as_flowing(inbox, door, start_daemon):
    door.answer(Gate())
    inbox.put("a", b"1")
    daemon = start_daemon(source=inbox.source(), door=door.settings())
    state_becomes(daemon, "flowing")

    daemon.signal(signal.SIGSTOP)
    status, code = status_of(daemon)
    assert (status["state"], code) == ("not responding", 2)
    assert str(daemon.pid) in status["detail"]

    daemon.kill()
    status, code = status_of(daemon)
    assert (status["state"], code, status["backlog"]) == ("stopped", 2, 1)
    assert "killed" in status["detail"]


def test_a_stopped_daemon_says_why_it_stopped(inbox, door, make_daemon):
    daemon = make_daemon(source=inbox.source(), door=door.settings())
    assert "never run" in status_of(daemon)[0]["detail"]
    assert not daemon.state_dir.exists()

    door.answer_probes(401)
    assert daemon.start().wait() == 77
    assert "door.token" in status_of(daemon)[0]["detail"]


def test_a_message_that_was_given_back_is_still_shown_as_held(rabbitmq, door, start_daemon):
    queue = rabbitmq.new_queue()
    rabbitmq.publish(queue, b"bad", id="order-1")
    door.answer(422)
    daemon = start_daemon(source=rabbitmq.source(queue, hold_limit="1s"), door=door.settings())
    daemon.wait_for("given_back")
    status, _ = status_of(daemon)
    assert (status["state"], status["held"]["identity"], status["backlog"]) == ("held", "order-1", None)

    daemon.kill()
    status, _ = status_of(daemon)
    assert (status["state"], status["held"]["status"], status["safety_copies"]) == ("stopped", 422, 1)


def test_several_configs_share_a_table_and_a_wrong_one_hides_no_other(inbox, door, make_daemon, tmp_path):
    running = make_daemon(name="one", source=inbox.source(), door=door.settings()).start()
    stopped = make_daemon(name="two", source=inbox.source(), door=door.settings())
    state_becomes(running, "idle")

    result = doorstep("status", running.config_file, stopped.config_file)
    assert [line.split()[:2] for line in result.stdout.splitlines()[1:3]] == [
        ["one", "idle"],
        ["two", "stopped"],
    ]
    assert result.returncode == 2

    result = doorstep("status", tmp_path / "missing.toml", running.config_file)
    assert result.returncode == 78
    assert "missing.toml" in result.stderr
    assert "idle" in result.stdout


@pytest.mark.slow
def test_watch_shows_a_change_of_state(inbox, door, make_daemon, tmp_path):
    daemon = make_daemon(source=inbox.source(), door=door.settings())
    command = [BIN_DIR / "doorstep", "status", daemon.config_file, "--watch", "--json"]
    watch = Process(command, log_file=tmp_path / "watch.log", env=environment({}))

    def states():
        return [
            json.loads(line)[0]["state"] for line in (tmp_path / "watch.log").read_text().split("\n")[:-1]
        ]

    try:
        assert watch.wait_until(states, "the first report")[0] == "stopped"
        daemon.start()
        watch.wait_until(lambda: "idle" in states(), "a report of the running daemon")
    finally:
        watch.kill()


def test_a_state_directory_with_a_long_path_can_be_reached(inbox, door, start_daemon):
    daemon = start_daemon(source=inbox.source(), door=door.settings(), state_dir="long" * 40)
    assert state_becomes(daemon, "idle")[1] == 0
