"""Parking messages, and what an operator can then do with them."""

import json

import pytest

from rig.scripted_door import Reply, Silence
from rig.waiting import wait_until
from tests.system.operating import NEVER_BY_ITSELF, done, parked, refusing, state_becomes, status_of

BAD = bytes(range(256))


@pytest.fixture
def with_parked(inbox, door, start_daemon):
    """A running daemon that has parked one file, and delivered the next."""
    door.answer(lambda request: Reply(422, body=b"no total") if request.body == BAD else 202)
    inbox.put("bad order.json", BAD)
    inbox.put("good.json", b"good")
    daemon = start_daemon(
        source=inbox.source(after="delete"), door=door.settings(), delivery={"park_after": 3}
    )
    door.wait_for_accepted()
    wait_until(lambda: not inbox.names(), "both files to be settled")
    return daemon


def test_a_parked_file_outlives_a_crash_and_can_be_seen_and_exported(with_parked, door, tmp_path):
    daemon = with_parked
    assert [post.body for post in door.posts] == [BAD, BAD, BAD, b"good"]
    assert status_of(daemon)[1] == 1
    daemon.kill()

    (entry,) = parked(daemon)
    assert (entry["identity"], entry["correlation"]) == (door.posts[0].identity, door.posts[0].correlation)
    assert (entry["status"], entry["reply"], entry["refusals"]) == (422, "no total", 3)
    assert "422 no total" in done(daemon, "parked list")
    shown = done(daemon, "parked show", str(entry["id"]))
    assert "bad order.json" in shown
    assert "\x1b" not in shown

    done(daemon, "parked export", "--all", "--to", tmp_path / "out")
    exported = tmp_path / "out" / f"{entry['id']}-bad_order.json"
    assert exported.read_bytes() == BAD
    assert json.loads((tmp_path / "out" / f"{entry['id']}.json").read_text()) == entry

    exported.write_bytes(b"an edit")
    assert daemon.command("parked export", "--all", "--to", tmp_path / "out").returncode == 1
    assert exported.read_bytes() == b"an edit"


@pytest.mark.parametrize("running", [True, False])
def test_a_replay_keeps_identity_and_correlation_and_the_original_until_accepted(
    with_parked, door, tmp_path, running
):
    daemon, first = with_parked, door.posts[0]
    if not running:
        daemon.stop()
    (tmp_path / "fixed").write_bytes(b"fixed")
    record_id = str(parked(daemon)[0]["id"])

    door.answer(Reply(400, body=b"still wrong"))
    refused = daemon.command("parked replay", record_id, "--body", tmp_path / "fixed")
    assert (refused.returncode, refused.stderr.strip()) == (
        1,
        f"{record_id} is still parked: 400 still wrong",
    )
    door.answer(503)
    assert daemon.command("parked replay", "--all", "--timeout", "1s").returncode == 75
    assert door.posts[-1].body == BAD

    door.answer(202)
    done(daemon, "parked replay", record_id, "--body", tmp_path / "fixed")
    last = door.accepted[-1]
    assert (last.body, last.identity, last.correlation) == (b"fixed", first.identity, first.correlation)
    for header in ("content-type", "content-disposition"):
        assert last.headers[header] == first.headers[header]
    assert parked(daemon) == []
    wait_until(lambda: door.journal("delivered", correlation=first.correlation), "the journal to have it")


def test_a_replay_passes_a_held_message(inbox, door, start_daemon):
    door.answer(422)
    inbox.put("a", b"a")
    inbox.put("b", b"b")
    daemon = start_daemon(source=inbox.source(), door=door.settings(), delivery=NEVER_BY_ITSELF)
    daemon.wait_for("refused")
    done(daemon, "park")
    daemon.wait_for("refused", times=2)
    door.answer(refusing(b"b"))
    done(daemon, "parked replay", "--all")
    assert door.bodies == [b"a"]
    assert status_of(daemon)[0]["state"] == "held"


@pytest.mark.parametrize("running", [True, False])
def test_drop_asks_first_and_is_journalled(with_parked, door, running):
    daemon = with_parked
    if not running:
        daemon.stop()
    for reply in ("n\n", ""):
        assert daemon.command("parked drop", "--all", input=reply).returncode == 1
    (entry,) = parked(daemon)
    done(daemon, "parked drop", str(entry["id"]), input="y\n")
    assert parked(daemon) == []
    wait_until(lambda: door.journal("dropped", correlation=entry["correlation"]), "the journal to have it")


def test_a_wrong_choice_of_messages_changes_nothing(with_parked):
    daemon = with_parked
    (entry,) = parked(daemon)
    assert daemon.command("parked drop", "--yes").returncode == 2
    result = daemon.command("parked drop", str(entry["id"]), "999", "--yes")
    assert (result.returncode, "999" in result.stderr) == (1, True)
    assert daemon.command("parked replay", "--all", "--body", daemon.config_file).returncode == 2
    assert parked(daemon) == [entry]


def test_park_after_settles_a_refused_or_oversize_message_at_the_broker(broker, door, make_daemon, tmp_path):
    (tmp_path / "flow.md").write_text("---\nmax_body_size: 100\n---\n")
    queue = broker.new_queue()
    for body in (b"bad", bytes(101), b"good"):
        broker.publish(queue, body, id=str(len(body)))
    door.answer(503, 503, 503, refusing(b"bad"))
    daemon = make_daemon(
        source=broker.source(queue), door=door.settings(flow_file="flow.md"), delivery={"park_after": 2}
    )
    assert daemon.once() == 75
    assert [post.body for post in door.posts] == [b"bad"] * 5 + [b"good"]
    assert [(entry["size"], entry["refusals"]) for entry in parked(daemon)] == [(3, 2), (101, 1)]
    assert broker.drain(queue) == []


@pytest.mark.parametrize("answer", [422, 500, 413, Silence()], ids=str)
def test_park_moves_the_queue_whatever_holds_it(answer, rabbitmq, door, start_daemon):
    queue = rabbitmq.new_queue()
    rabbitmq.publish(queue, b"bad", id="1")
    rabbitmq.publish(queue, b"good", id="2")
    door.answer(refusing(b"bad", status=answer))
    timeout = "1s" if isinstance(answer, Silence) else "30s"
    daemon = start_daemon(source=rabbitmq.source(queue), door=door.settings(timeout=timeout))
    wait_until(lambda: status_of(daemon)[0]["held"], "a held message")

    assert "Parked 1" in done(daemon, "park")
    door.wait_for_accepted()
    assert daemon.stop() == 0
    assert (door.bodies, rabbitmq.drain(queue)) == ([b"good"], [])
    assert json.loads(done(daemon, "parked show", "--all", "--json"))[0]["preview"] == "bad"


@pytest.mark.parametrize("publisher_id", ["1", None])
def test_a_message_parked_while_the_broker_has_it_is_settled_when_it_returns(
    publisher_id, rabbitmq, door, start_daemon
):
    queue = rabbitmq.new_queue()
    rabbitmq.publish(queue, b"bad", id=publisher_id)
    rabbitmq.publish(queue, b"good")
    door.answer(refusing(b"bad"))
    daemon = start_daemon(source=rabbitmq.source(queue), door=door.settings(), delivery=NEVER_BY_ITSELF)
    daemon.wait_for("refused")
    daemon.stop()

    done(daemon, "park")
    daemon.start()
    door.wait_for_accepted()
    daemon.stop()
    assert [post.body for post in door.posts] == [b"bad", b"good"]
    assert (len(parked(daemon, "--copies")), rabbitmq.drain(queue)) == (1, [])


def test_park_reaches_the_copy_that_is_tried_in_an_outage(rabbitmq, door, start_daemon):
    queue = rabbitmq.new_queue()
    rabbitmq.publish(queue, b"bad", id="1")
    rabbitmq.publish(queue, b"good", id="2")
    door.answer(refusing(b"bad", status=500))
    daemon = start_daemon(source=rabbitmq.source(queue, hold_limit="500ms"), door=door.settings())
    daemon.wait_for("withdrawn")
    done(daemon, "park")
    door.wait_for_accepted()
    daemon.stop()
    assert ([entry["identity"] for entry in parked(daemon, "--copies")], rabbitmq.drain(queue)) == (["1"], [])


@pytest.mark.slow
def test_park_leaves_a_file_over_the_ceiling_where_it_is(inbox, door, start_daemon, tmp_path):
    (tmp_path / "flow.md").write_text("---\nmax_body_size: 10\n---\n")
    inbox.put("large", bytes(11))
    inbox.put("small", b"1")
    daemon = start_daemon(
        source=inbox.source(after="delete", oversize="hold"), door=door.settings(flow_file="flow.md")
    )
    daemon.wait_for("too_large")
    assert "stays at its source" in done(daemon, "park")
    door.wait_for_accepted()
    assert "operator" in state_becomes(daemon, "idle")[0]["passed_over"]["examples"]["large"]
    assert (inbox.names(), parked(daemon)) == (["large"], [])

    result = daemon.command("park")
    assert (result.returncode, result.stderr) == (1, "Nothing is held.\n")
