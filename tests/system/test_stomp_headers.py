"""Headers that real brokers pass on from publishers: huge, odd or imitated. None may end the connection."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from connectors.runtime.store import Kind
from rig.brokers import Message
from tests.sources.stomp.observing import stored_bodies

HUGE = "x" * 1_100_000
ORDERS = [b"order %02d" % number for number in range(40)]


@pytest.fixture
def daemon_for(make_daemon, door):
    def daemon_for(broker, queue, in_flight=1, **source):
        source = broker.source(queue, **source)
        return make_daemon(source=source, door=door.settings(), delivery={"in_flight": in_flight})

    return daemon_for


def send(broker, queue, body, headers):
    """Over STOMP, since AMQP 0-9-1 has no room for such headers."""
    with broker.connect() as client:
        client.request("SEND", {"destination": queue.destination, "persistent": "true", **headers}, body)


@pytest.mark.slow
@pytest.mark.parametrize(
    "ballast",
    [{"note": HUGE}, {f"note-{number}": "x" * 100 for number in range(12_000)}, {"ack": HUGE}],
    ids=["one", "many", "imitation"],
)
def test_headers_over_a_mebibyte_cost_a_quorum_queue_nothing(rabbitmq, door, daemon_for, ballast):
    queue = rabbitmq.new_queue(quorum=True)
    used = {"order": "o-1", "tenant": "north", "content-type": "text/csv"}
    send(rabbitmq, queue, b"heavy", ballast | used)
    rabbitmq.publish_many(queue, ORDERS)
    daemon = daemon_for(rabbitmq, queue, 32, identity_header="order", forward_headers=["tenant"])
    assert daemon.once("--timeout", "10") == 0
    assert sorted(door.bodies) == [b"heavy", *ORDERS]
    [heavy] = (post for post in door.posts if post.body == b"heavy")
    assert [heavy.identity, heavy.headers["tenant"], heavy.headers["content-type"]] == list(used.values())
    assert (len(daemon.events("subscribed")), rabbitmq.drain(queue)) == (1, [])


@pytest.mark.parametrize(
    "setting", [{"identity_header": "note"}, {"order_by": "note"}, {"forward_headers": ["note"]}]
)
def test_a_huge_header_that_is_in_use_holds_its_message_with_the_body(rabbitmq, door, daemon_for, setting):
    queue = rabbitmq.new_queue(quorum=True)
    send(rabbitmq, queue, b"heavy", {"note": HUGE})
    rabbitmq.publish(queue, b"behind")
    daemon = daemon_for(rabbitmq, queue, **setting).start()
    assert "its note header is over 1 MiB" in daemon.wait_for("failed")["detail"]
    assert daemon.command("park").returncode == 0
    daemon.wait_for("delivered")
    assert daemon.stop() == 0
    assert (door.bodies, stored_bodies(daemon, Kind.PARKED)) == ([b"behind"], [b"heavy"])
    assert len(daemon.events("subscribed")) == 1


def test_odd_headers_survive_a_refusal_a_safety_copy_and_a_restart(rabbitmq, door, daemon_for):
    tables = [
        {"table": {"a": [1]}, "void": None, "flag": True, "price": Decimal("1.5"), "at": datetime.now(UTC)},
        {"": "nameless", b"\xff": "x", "a\n\nb": "\\q\\", "\r": "\r"},
        {"key": b"\xff\0\n"},
        {"ack": "", "message-id": "", "redelivered": "true", "content-length": 1},
        {"x-delivery-count": "9" * 5000, "x-acquired-count": "-1"},
    ]
    messages = [Message(b"body %d" % n, b"\xfe%d" % n, table, b"\xfd") for n, table in enumerate(tables)]
    queue = rabbitmq.new_queue(quorum=True)
    rabbitmq.publish_many(queue, messages)
    door.answer(422)
    daemon = daemon_for(rabbitmq, queue, 8, order_by="key", forward_headers=["key"]).start()
    daemon.wait_for("refused", attempt=2)
    assert daemon.stop() == 0
    assert len(stored_bodies(daemon, Kind.COPY)) == len(messages)
    door.answer(202)
    assert daemon.once("--timeout", "10") == 0
    assert sorted(door.bodies) == [message.body for message in messages]
    assert (daemon.events("source_unavailable"), rabbitmq.drain(queue)) == ([], [])


@pytest.mark.slow
def test_a_jms_publisher_that_blanks_the_message_id_does_not_end_the_connection(activemq, door, daemon_for):
    queue = activemq.new_queue()
    activemq.publish_jms([(queue, "text-with-blank-id")])
    assert daemon_for(activemq, queue).once("--timeout", "10") == 0
    assert (door.bodies, activemq.drain(queue)) == ([b"order 4711"], [])
