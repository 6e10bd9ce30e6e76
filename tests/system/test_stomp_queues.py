"""One daemon on several queues."""

import pytest

from connectors.runtime.store import Kind
from rig.brokers import Message, Queue
from rig.waiting import wait_until
from tests.sources.stomp.observing import is_store_empty, records
from tests.system.operating import done, parked, refusing, state_becomes


@pytest.fixture
def daemon_for(door, make_daemon):
    def daemon_for(broker, queues, in_flight=1, **keys):
        source = broker.source(queues[0], queues=[queue.destination for queue in queues], **keys) | {
            "queue": None
        }
        return make_daemon(source=source, door=door.settings(), delivery={"in_flight": in_flight})

    return daemon_for


def fill(broker, queue, prefix, count):
    bodies = [b"%b%03d" % (prefix, number) for number in range(count)]
    broker.publish_many(queue, [Message(body, body.decode()) for body in bodies])
    return bodies


def test_each_queue_goes_in_order_to_its_own_flow(broker, door, daemon_for):
    queues = [broker.new_queue() for _ in range(3)]
    sent = [fill(broker, queue, b"%d-" % place, 30 * place) for place, queue in enumerate(queues)]
    daemon = daemon_for(broker, queues)
    daemon.config["door"]["flow"] = "{queue}"

    assert daemon.once() == 0

    for queue, bodies in zip(queues, sent, strict=True):
        assert [post.body for post in door.posts if post.path == f"/queues/{queue.name}"] == bodies
        assert len(door.journal("delivered", queue=queue.name, flow=queue.name)) == len(bodies)
        assert broker.drain(queue) == []


@pytest.mark.slow
@pytest.mark.parametrize("in_flight", [1, 4])
def test_held_messages_hold_only_their_own_queue(broker, door, daemon_for, in_flight):
    stuck, free = broker.new_queue(), broker.new_queue()
    bodies = fill(broker, stuck, b"a", 10)
    door.answer(refusing(*bodies[:in_flight]))
    daemon = daemon_for(broker, [stuck, free], in_flight, hold_limit="1s").start()
    assert stuck.destination in daemon.wait_for("given_back")["detail"]
    others = fill(broker, free, b"b", 50)
    door.wait_for_accepted(50)

    assert sorted(door.bodies) == others
    assert (len(daemon.events("subscribed", queue=free.destination)), parked(daemon)) == (1, [])
    door.answer(202)
    wait_until(lambda: len(set(door.bodies)) == 60 and is_store_empty(daemon), "the rest to arrive")


def test_twins_in_two_queues_are_two_messages(rabbitmq, door, daemon_for):
    queues = [rabbitmq.new_queue(quorum=True) for _ in range(2)]
    for queue in queues:
        rabbitmq.publish(queue, b"twin", id="1")
    door.answer(422)
    daemon = daemon_for(rabbitmq, queues).start()
    daemon.wait_for("refused", attempt=1, times=2)
    daemon.stop()
    done(daemon, "park")
    done(daemon, "parked drop", "--all", "--yes")
    [kept] = records(daemon, Kind.COPY)
    door.answer(202)

    assert daemon.once() == 0
    assert [event["queue"] for event in daemon.events("delivered")] == [kept.line]


def test_a_missing_queue_is_named_while_the_others_flow(rabbitmq, door, daemon_for):
    queue = rabbitmq.new_queue()
    fill(rabbitmq, queue, b"a", 3)
    daemon = daemon_for(rabbitmq, [Queue("gone", "/amq/queue/gone"), queue]).start()
    door.wait_for_accepted(3)
    assert state_becomes(daemon, "source unavailable")[0]["detail"].startswith("/amq/queue/gone: ")


@pytest.mark.slow
def test_an_outage_and_a_kill_lose_nothing_from_quorum_queues(rabbitmq, door, daemon_for):
    queues = [rabbitmq.new_queue(quorum=True, delivery_limit=1) for _ in range(2)]
    bodies = [body for place, queue in enumerate(queues) for body in fill(rabbitmq, queue, b"%d-" % place, 8)]
    door.answer(503)
    daemon = daemon_for(rabbitmq, queues, in_flight=4)
    for _ in range(4):
        daemon.start().wait_for("picked_up", times=2)
        daemon.wait_for("unavailable")
        daemon.kill()
    door.answer(202)
    assert daemon.once() in (0, 75)
    daemon.command("parked replay", "--all")
    assert sorted(set(door.bodies)) == bodies
