"""Where brokers differ. Artemis is scripted from its source, since no package of it is at hand."""

import pytest

from connectors.runtime.store import Kind
from rig.brokers import Queue
from rig.waiting import wait_until
from tests.sources.stomp.observing import records
from tests.sources.stomp.scripted_broker import ScriptedBroker, frame, message

ARTEMIS = "ActiveMQ-Artemis/2.44.0 ActiveMQ Artemis Messaging Engine"


@pytest.fixture
def artemis():
    with ScriptedBroker(greeting=frame("CONNECTED", {"version": "1.2", "server": ARTEMIS})) as broker:
        yield broker


@pytest.fixture
def daemon_for(make_daemon, door):
    return lambda source: make_daemon(source=source, door=door.settings())


@pytest.mark.parametrize("pattern", ["{0}.*", "{0}.>", "{0}.a,{0}.b", "{0}.a,/queue/{0}.b"])
def test_the_backlog_of_several_activemq_queues_is_delivered(activemq, door, daemon_for, pattern):
    stem = activemq.new_queue().name
    queues = [Queue(f"{stem}.{leaf}", f"/queue/{stem}.{leaf}") for leaf in "ab"]
    bodies = [b"%d" % number for number in range(20)]
    for queue in queues:
        activemq.publish_many(queue, bodies)
    several = Queue(stem, f"/queue/{pattern.format(stem)}")
    assert daemon_for(activemq.source(several, forward_headers=["destination"])).once() == 0
    for queue in queues:
        assert [
            post.body for post in door.posts if post.headers["destination"] == queue.destination
        ] == bodies
        assert activemq.drain(queue) == []


def test_on_rabbitmq_the_same_characters_name_one_queue(rabbitmq, door, daemon_for):
    name = f"{rabbitmq.new_queue().name}.*,b.>"
    queue = Queue(name, f"/queue/{name}")
    with rabbitmq.channel() as channel:
        channel.queue_declare(name, durable=True)
    rabbitmq.publish(queue, b"order")
    assert daemon_for(rabbitmq.source(queue)).once() == 0
    assert door.bodies == [b"order"]


@pytest.mark.slow
def test_every_ping_uses_the_same_transaction(artemis, daemon_for):
    daemon_for(artemis.source()).start()
    session = artemis.subscription()
    wait_until(lambda: session.sent("ABORT"), "a ping")
    session.send(message("1,1", b"order"))
    wait_until(lambda: len(session.sent("ABORT")) > 1, "another ping")
    assert len({headers["transaction"] for headers in session.sent("BEGIN") + session.sent("ABORT")}) == 1


@pytest.mark.parametrize(("queue", "warned"), [("/queue/orders", True), ("orders", False)])
def test_a_prefix_that_artemis_may_take_literally_is_warned_of(artemis, daemon_for, queue, warned):
    daemon = daemon_for(artemis.source(queue=queue))
    checked = daemon.command("check")
    assert (checked.returncode, "anycastPrefix=/queue/" in checked.stdout) == (0, warned)
    daemon.start().wait_for("subscribed")
    assert bool(daemon.events("literal_queue_name")) is warned


def test_a_publishers_ack_header_does_not_replace_artemiss(artemis, daemon_for):
    daemon_for(artemis.source()).start()
    session = artemis.subscription()
    session.send(b"MESSAGE\nmessage-id:7,42\nack:7,41\nack:7,42\n\norder\0\n")
    assert session.wait_for_acks(1) == ["7,42"]


def test_a_message_without_content_is_not_given_back_to_artemis_which_counts_that(artemis, door, daemon_for):
    daemon = daemon_for(artemis.source(hold_limit="100ms")).start()
    session = artemis.subscription()
    session.send(message("7,42", b"", {"content-length": None}))
    daemon.wait_for("failed", attempt=8)
    assert session.sent("DISCONNECT") == session.acks == door.posts == records(daemon, Kind.COPY) == []
