"""What an operator has dropped, replayed or removed at the broker stays away from the door."""

import pytest

from connectors.runtime.store import Kind
from rig.brokers import Message
from rig.waiting import wait_until
from tests.sources.stomp.observing import records, stored_bodies
from tests.system.operating import done, parked, refusing, state_becomes

pytestmark = pytest.mark.slow

KINDS = ["classic", "classic without ids", "quorum", "quorum without ids", "activemq"]


@pytest.fixture(params=[pytest.param(kind, marks=pytest.mark.broker) for kind in KINDS])
def stuck(request, door, make_daemon):
    """stuck(status) is a daemon whose first message gets that answer, with its broker and its queue."""
    kind = request.param
    broker = request.getfixturevalue("activemq" if kind == "activemq" else "rabbitmq")
    queue = broker.new_queue(quorum=True) if "quorum" in kind else broker.new_queue()
    has_ids = "without ids" not in kind
    broker.publish_many(queue, [Message(body, body.decode() * has_ids or None) for body in (b"bad", b"next")])

    def stuck(status, **source):
        door.answer(refusing(b"bad", status=status))
        daemon = make_daemon(source=broker.source(queue, **source), door=door.settings()).start()
        daemon.wait_for("refused" if status == 422 else "unavailable")
        return daemon, broker, queue

    return stuck


def assert_only_these_arrive(bodies, daemon, broker, queue, door):
    wait_until(lambda: b"next" in door.bodies, "the queue to move")
    state_becomes(daemon, "idle")
    assert daemon.stop() == 0
    assert (door.bodies, broker.drain(queue), parked(daemon)) == (bodies, [], [])
    assert records(daemon, Kind.REMOVED) == []


@pytest.mark.parametrize("status", [422, 404])
def test_a_message_dropped_while_the_daemon_is_stopped_does_not_come_back(stuck, door, status):
    daemon, broker, queue = stuck(status)
    daemon.stop()
    done(daemon, "park")
    done(daemon, "parked drop", "--all", "--yes")
    door.answer(202)
    assert_only_these_arrive([b"next"], daemon.start(), broker, queue, door)


def test_a_message_dropped_during_a_long_pause_does_not_come_back(stuck, door):
    daemon, broker, queue = stuck(422, hold_limit="300ms")
    done(daemon, "pause")
    broker.wait_for_consumers(queue, 0)
    done(daemon, "park")
    done(daemon, "parked drop", "--all", "--yes")
    door.answer(202)
    done(daemon, "resume")
    assert_only_these_arrive([b"next"], daemon, broker, queue, door)


def test_the_original_of_a_corrected_replay_does_not_come_back(stuck, door, tmp_path):
    daemon, broker, queue = stuck(422)
    daemon.kill()
    done(daemon, "park")
    (tmp_path / "mended").write_bytes(b"mended")
    door.answer(202)
    done(daemon, "parked replay", str(parked(daemon)[0]["id"]), "--body", tmp_path / "mended")
    assert_only_these_arrive([b"mended", b"next"], daemon.start(), broker, queue, door)


def test_a_drop_holds_although_the_acknowledgement_is_lost(broker, door, start_daemon, start_proxy):
    queue, proxy = broker.new_queue(), start_proxy(broker.port)
    broker.publish_many(queue, [Message(b"bad", "1"), Message(b"next", "2")])
    door.answer(refusing(b"bad"))
    daemon = start_daemon(source=broker.source(queue, brokers=[proxy.address]), door=door.settings())
    daemon.wait_for("refused")
    proxy.stall("to_server")
    done(daemon, "park")
    done(daemon, "parked drop", "--all", "--yes")
    door.answer(202)
    proxy.cut()
    proxy.resume()
    assert_only_these_arrive([b"next"], daemon, broker, queue, door)


def test_a_dropped_message_that_is_published_again_is_delivered(broker, door, start_daemon):
    queue = broker.new_queue()
    broker.publish(queue, b"order", headers={"number": "1"})
    door.answer(422)
    daemon = start_daemon(source=broker.source(queue, identity_header="number"), door=door.settings())
    daemon.wait_for("refused")
    daemon.stop()
    done(daemon, "park")
    done(daemon, "parked drop", "--all", "--yes")
    broker.remove(queue, b"order")
    broker.publish(queue, b"order", headers={"number": "1"})
    door.answer(202)
    assert (daemon.once(), door.bodies) == (0, [b"order"])


@pytest.mark.parametrize("running", [True, False], ids=["given back", "stopped"])
def test_the_copy_of_a_message_removed_in_an_outage_is_parked_unsent(broker, door, start_daemon, running):
    queue = broker.new_queue()
    broker.publish_many(queue, [Message(b"bad", "1"), Message(b"next", "2")])
    door.answer(refusing(b"bad", status=404))
    daemon = start_daemon(source=broker.source(queue, hold_limit="1s"), door=door.settings())
    daemon.wait_for("given_back")
    if not running:
        daemon.stop()
    broker.remove(queue, b"bad")
    door.answer(202)
    if not running:
        daemon.start()
    door.wait_for_accepted()
    state_becomes(daemon, "idle")
    assert (door.bodies, stored_bodies(daemon, Kind.PARKED)) == ([b"next"], [b"bad"])
    assert "it was removed" in parked(daemon)[0]["reason"]
