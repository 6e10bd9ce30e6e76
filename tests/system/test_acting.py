"""retry, pause, resume, resend, skip and trace."""

import asyncio
import json
import signal
from datetime import datetime

import pytest

from connectors.operate import acting
from connectors.runtime.errors import ExitError
from rig.scripted_door import Reply
from rig.waiting import wait_until
from tests.system.operating import NEVER_BY_ITSELF, done, parked, refusing, state_becomes


@pytest.mark.parametrize(
    ("answer", "event"),
    [(422, "refused"), (Reply(429, headers={"Retry-After": "900"}), "unavailable"), (413, "too_large")],
)
def test_retry_ends_the_wait_now(answer, event, inbox, door, start_daemon):
    door.answer(answer, 202)
    inbox.put("a", b"a")
    daemon = start_daemon(source=inbox.source(), door=door.settings(), delivery=NEVER_BY_ITSELF)
    daemon.wait_for(event)
    done(daemon, "retry")
    assert door.wait_for_accepted()[0].correlation == door.posts[0].correlation

    daemon.stop()
    result = daemon.command("retry")
    assert (result.returncode, "No daemon is running" in result.stderr) == (1, True)


def test_a_pause_lasts_through_a_restart_until_resume(inbox, door, start_daemon):
    daemon = start_daemon(source=inbox.source(), door=door.settings())
    daemon.wait_for("started")
    done(daemon, "pause")
    inbox.put("a", b"a")
    daemon.wait_for("picked_up")
    daemon.restart()
    daemon.wait_for("picked_up")
    status, code = state_becomes(daemon, "paused")
    assert (code, status["backlog"], door.posts) == (1, 1, [])

    done(daemon, "resume")
    assert door.wait_for_accepted()[0].body == b"a"


@pytest.mark.slow
def test_a_long_pause_gives_messages_back_and_takes_none(rabbitmq, door, start_daemon):
    queue = rabbitmq.new_queue()
    daemon = start_daemon(source=rabbitmq.source(queue, hold_limit="500ms"), door=door.settings())
    daemon.wait_for("subscribed")
    done(daemon, "pause")
    rabbitmq.publish(queue, b"a", id="1")
    daemon.wait_for("withdrawn")
    state_becomes(daemon, "paused")
    assert (len(daemon.events("subscribed")), door.posts) == (1, [])

    done(daemon, "resume")
    door.wait_for_accepted()
    daemon.stop()
    assert (door.bodies, rabbitmq.drain(queue)) == ([b"a"], [])


def test_a_request_that_a_frozen_daemon_did_not_answer_is_not_carried_out_later(
    inbox, door, start_daemon, monkeypatch
):
    door.answer(422)
    inbox.put("a", b"a")
    daemon = start_daemon(source=inbox.source(), door=door.settings())
    daemon.wait_for("refused")
    daemon.signal(signal.SIGSTOP)
    monkeypatch.setattr(acting, "DEADLINE", 0.2)
    with pytest.raises(ExitError, match="did not answer"):
        asyncio.run(acting.act(daemon.config_file, "park"))
    daemon.signal(signal.SIGCONT)
    state_becomes(daemon, "held")
    assert parked(daemon) == []


@pytest.mark.parametrize("running", [True, False])
def test_resend_sends_matching_kept_files_again_under_the_same_identity(running, inbox, door, start_daemon):
    for name in ("a.xml", "b.csv", "c.xml"):
        inbox.put(name, name.encode())
    daemon = start_daemon(source=inbox.source(), door=door.settings())
    daemon.wait_for("delivered", times=3)
    if not running:
        daemon.stop()

    assert daemon.command("resend", "*.pdf").returncode == 1
    assert "2 will be sent again" in done(daemon, "resend", "*.xml")
    if running:
        door.wait_for_accepted(5)
        daemon.stop()
    assert daemon.once() == 0
    identities = [post.identity for post in door.posts]
    assert identities[3:] == [identities[0], identities[2]]


@pytest.mark.slow
def test_skipped_files_are_never_sent_or_deleted(inbox, door, make_daemon):
    inbox.put("2022", b"2022", mtime=datetime(2022, 6, 1).timestamp())
    inbox.put("2023", b"2023", mtime=datetime(2023, 6, 1).timestamp())
    inbox.put("new", b"new")
    daemon = make_daemon(source=inbox.source(after="delete"), door=door.settings())

    for ambiguous in ("01/02/2023", "2023", "12:30"):
        assert daemon.command("skip", "--before", ambiguous).returncode == 2
    assert "Skipped 1" in done(daemon, "skip", "--before", "2023-01-01")
    assert "Skipped 1" in done(daemon, "skip", "--before", "90d")
    assert "1 would go" in done(daemon, "check")
    assert daemon.once() == 0
    assert (door.bodies, inbox.names()) == ([b"new"], ["2022", "2023"])
    assert done(daemon, "trace", "2022") == "Now: 2022: skipped, and kept\n"

    done(daemon, "resend", "2023")
    assert daemon.once() == 0
    assert (door.bodies, inbox.names()) == ([b"new", b"2023"], ["2022"])


def test_skip_on_a_running_daemon_releases_the_held_file_and_those_behind_it(inbox, door, start_daemon):
    door.answer(refusing(b"a"))
    inbox.put("a", b"a")
    inbox.put("b", b"b")
    daemon = start_daemon(source=inbox.source(after="delete"), door=door.settings())
    daemon.wait_for("refused")
    assert "Skipped 2" in done(daemon, "skip")
    inbox.put("c", b"c")
    door.wait_for_accepted()
    wait_until(lambda: inbox.names() == ["a", "b"], "only the new file to go")
    assert door.bodies == [b"c"]


def test_a_queue_cannot_be_skipped_or_resent(door, make_daemon):
    daemon = make_daemon(
        source={"type": "stomp", "brokers": [door.address], "queue": "/queue/q"}, door=door.settings()
    )
    for command in (["skip"], ["resend", "*"]):
        result = daemon.command(*command)
        assert (result.returncode, result.stderr.startswith("The stomp source")) == (1, True)


@pytest.mark.parametrize("name", ["order 17.json", "ü" * 120], ids=["plain", "hashed identity"])
def test_trace_finds_a_message_by_file_identity_or_correlation(name, inbox, door, start_daemon):
    door.answer(503, Reply(422, body=b"no total"), 202)
    path = inbox.put(name, b"a")
    inbox.put(f"x{name}", b"b")
    inbox.put("empty", b"")
    daemon = start_daemon(source=inbox.source(), door=door.settings())
    daemon.wait_for("delivered", times=2)

    def traced(wanted):
        return json.loads(done(daemon, "trace", wanted, "--json"))

    story = ["picked_up", "unavailable", "refused", "delivered"]
    assert [event["event"] for event in traced(name)["events"]] == story
    daemon.stop()
    for wanted in (path, door.posts[0].identity, door.posts[0].correlation):
        assert [event["event"] for event in traced(wanted)["events"]] == story
    text = done(daemon, "trace", name)
    assert "no total" in text
    assert "delivered, and kept" in text
    assert "placeholder" in traced("empty")["now"][0]
    assert daemon.command("trace", "unknown").returncode == 1
