"""Events outlast the process that made them, and say why it ended."""

import json
import signal

import pytest

from rig.scripted_door import Reply, Silence
from rig.waiting import wait_until
from tests.system.operating import done, parked, status_of

BODIES = [b"%d" % number for number in range(60)]


def names(events):
    return [event["event"] for event in events]


def traced(daemon, wanted):
    return json.loads(done(daemon, "trace", wanted, "--json"))["events"]


def test_after_kills_every_request_has_its_picked_up_and_every_settled_message_its_delivered(
    feed, door, make_daemon
):
    daemon = make_daemon(source=feed.source(), door=door.settings(), delivery={"in_flight": 4})
    feed.put(*BODIES)

    def accept_or_kill(request):
        if request is fatal():
            daemon.signal(signal.SIGKILL)
        return 202

    def fatal():
        return door.posts[kill_at] if len(door.posts) > kill_at else None

    door.answer(accept_or_kill)
    for kill_at in (14, 40):  # noqa: B007 - `fatal` reads it
        assert daemon.start().wait() == -signal.SIGKILL
    last = door.posts[kill_at]
    assert names(traced(daemon, last.correlation))[0] == "picked_up"
    assert "it was killed" in done(daemon, "trace", last.correlation)
    assert daemon.once() == 0

    assert {post.correlation for post in door.posts} <= {e["correlation"] for e in door.journal("picked_up")}
    assert {post.identity for post in door.posts} == {e["identity"] for e in door.journal("delivered")}
    assert (set(door.bodies), feed.left()) == (set(BODIES), [])
    assert len(door.journal("crashed", cause="it was killed, or its machine went down")) == 2
    assert names(traced(daemon, last.correlation))[:2] == ["picked_up", "crashed"]


@pytest.mark.parametrize("fault", [503, 401, Silence()], ids=["unavailable", "denying", "hanging"])
def test_what_the_journal_did_not_take_arrives_once_and_in_order_after_the_next_start(
    inbox, door, make_daemon, fault
):
    door.answer_journal(fault)
    door.answer(Reply(422, b"confidential"), 202)
    inbox.put("a", b"a")
    daemon = make_daemon(source=inbox.source(), door=door.settings())
    assert daemon.once() == 0

    door.answer_journal(202)
    assert (daemon.once(), daemon.once()) == (0, 0)

    first_run = ["started", "picked_up", "refused", "delivered", "stopped"]
    assert names(door.journal()) == first_run + 2 * ["started", "stopped"]
    assert door.journal_batches[-2].body.startswith(door.journal_batches[0].body)
    assert "confidential" not in str(door.journal())
    assert "journal_dropped" not in daemon.log


def test_events_outlast_a_reload_and_commands_that_run_with_no_daemon(inbox, door, start_daemon):
    door.answer_journal(503)
    door.answer(422)
    inbox.put("a", b"a")
    inbox.put("b", b"b")
    daemon = start_daemon(source=inbox.source(), door=door.settings(), delivery={"park_after": 1})
    daemon.wait_for("parked", times=2)
    daemon.signal(signal.SIGHUP)
    daemon.wait_for("started", times=2)
    assert daemon.stop() == 0
    a, b = parked(daemon)
    door.answer(202)
    done(daemon, "parked drop", str(a["id"]), "--yes")
    done(daemon, "parked replay", str(b["id"]))

    door.answer_journal(202)
    assert daemon.once() == 0

    before = ["picked_up", "refused", "parked"]
    assert names(door.journal(correlation=a["correlation"])) == [*before, "dropped"]
    assert names(door.journal(correlation=b["correlation"])) == [*before, "replayed", "delivered"]
    assert [(event.get("exit_code"), event["cause"]) for event in door.journal("stopped")] == [
        (None, "it is reloading its config"),
        (0, "it was told to stop"),
        (0, "it had finished"),
    ]


def test_the_history_of_an_older_version_is_traced_and_not_sent_again(inbox, door, make_daemon):
    daemon = make_daemon(source=inbox.source(), door=door.settings())
    daemon.state_dir.mkdir()
    (daemon.state_dir / "history.jsonl").write_text(
        '\n{"event":"picked_up","level":"info","time":"2026-12-27T12:00:00.120000Z","connector":"orders",'
        '"correlation":"5f0c1e9a7b3d4c62a8e1f04b9d27c6e3","identity":"/in/old:1:1","size":1,"flow":"orders"}'
    )
    assert daemon.once() == 0
    assert names(door.journal()) == ["started", "stopped"]
    assert names(traced(daemon, "old")) == ["picked_up"]
    assert "damaged" not in done(daemon, "trace", "old") + daemon.log


def test_a_refused_credential_is_in_the_trace_at_once_and_in_the_journal_after_the_next_start(
    feed, door, make_daemon
):
    door.answer(Reply(401, b"confidential"))
    door.answer_journal(401)
    feed.put(b"a")
    daemon = make_daemon(source=feed.source(), door=door.settings())
    assert daemon.start().wait() == 77
    correlation = door.posts[0].correlation
    assert "the door refused the credential (exit code 77)" in done(daemon, "trace", correlation)

    door.answer(202)
    door.answer_journal(202)
    assert daemon.once() == 0

    assert door.journal("stopped", exit_code=77, status=401, cause="the door refused the credential")
    assert "confidential" not in str(door.journal())
    assert [event["status"] for event in traced(daemon, correlation) if event["event"] == "stopped"] == [401]


def test_a_refusal_at_the_probe_is_recorded(inbox, door, make_daemon):
    door.answer_probes(403)
    inbox.put("a", b"a")
    daemon = make_daemon(source=inbox.source(), door=door.settings())
    assert daemon.start().wait() == 77
    assert door.journal() == door.journal("stopped", exit_code=77, status=403) != []
    trace = daemon.command("trace", "a")
    assert "was refused (403" in trace.stdout + trace.stderr


def test_a_login_that_the_broker_refuses_is_recorded(rabbitmq, local_door, make_daemon):
    source = rabbitmq.source(rabbitmq.new_queue(), login="nobody", passcode="not-the-passcode")
    assert make_daemon(source=source, door=local_door.settings()).start().wait() == 77
    [stopped] = local_door.journal("stopped", exit_code=77)
    assert stopped["cause"] == "the source refused the login or credential"
    assert "not-the-passcode" not in str(stopped)


def test_other_failures_are_recorded_with_their_exit_code(inbox, door, make_daemon):
    door.answer(Reply(503, b"confidential"))
    inbox.put("a", b"a")
    daemon = make_daemon(source=inbox.source(), door=door.settings())
    codes = [daemon.once("--timeout", "1")]
    (daemon.state_dir / "parked.db").write_bytes(b"\xa5" * 8192)
    codes.append(daemon.start().wait())

    assert [event["exit_code"] for event in door.journal("stopped")] == codes == [75, 78]
    assert [event["cause"] for event in door.journal("stopped")] == [
        "it gave up for lack of progress",
        "its state is damaged",
    ]
    assert "confidential" not in str(door.journal())


def test_a_damaged_event_is_named_and_counted_and_keeps_no_other_from_the_journal(
    inbox, door, local_door, make_daemon
):
    door.answer_journal(503)
    inbox.put("a", b"a")
    daemon = make_daemon(source=inbox.source(), door=door.settings())
    assert daemon.once() == 0
    history = daemon.state_dir / "history.jsonl"
    history.write_bytes(history.read_bytes().replace(b'"picked_up","time":"2', b'"picked_up","time":"x'))
    trace = done(daemon, "trace", "a")
    assert f"{history} is damaged" in trace
    assert "delivered" in trace

    daemon.config["door"] = local_door.settings()
    daemon.start()
    wait_until(lambda: len(local_door.journal("started")) == 2, "the journal to catch up")

    assert names(local_door.journal(origin="connector")) == ["started", "delivered", "stopped", "started"]
    assert f"{history} is damaged" in daemon.events("history_damaged")[0]["detail"]
    assert status_of(daemon)[0]["journal_dropped"] == 1


def test_a_damaged_record_of_the_last_run_is_named_until_the_next_start(inbox, door, make_daemon):
    inbox.put("a", b"a")
    daemon = make_daemon(source=inbox.source(), door=door.settings())
    assert daemon.once() == 0
    file = daemon.state_dir / "last-run.json"
    for damage in (b"", b'{"a": 1}', b"\xff" + b"[" * 5000):
        file.write_bytes(damage)
        assert f"{file} is damaged" in status_of(daemon)[0]["detail"]
    assert f"{file} is damaged" in done(daemon, "trace", "a")

    assert daemon.once() == 0
    assert status_of(daemon)[0]["detail"] == "it was told to stop, or had finished"
