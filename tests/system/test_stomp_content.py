"""Empty bodies from real brokers: those that are empty go, and those that lost their content stay."""

import pytest

from rig.brokers import Message
from tests.sources.stomp.observing import is_store_empty

LOST_ON_THE_WAY = ["map", "object", "stream", "blob"]
LOOKALIKES = ["bodiless", "empty-text"]
TO_JSON = {"subscribe_headers": {"transformation": "jms-json"}}


@pytest.fixture
def daemon_for(make_daemon, door):
    def daemon_for(broker, queue, delivery=None, **source):
        source = broker.source(queue, **{"forward_headers": ["kind"], **source})
        return make_daemon(source=source, door=door.settings(), delivery=delivery or {})

    return daemon_for


def queue_of(activemq, *kinds):
    queue = activemq.new_queue()
    activemq.publish_jms((queue, kind) for kind in kinds)
    return queue


def kinds(door):
    return [post.headers["kind"] for post in door.posts]


@pytest.mark.slow
def test_a_jms_message_without_its_content_is_never_posted_copied_or_parked(activemq, door, daemon_for):
    held = [*LOST_ON_THE_WAY, *LOOKALIKES]
    queue = queue_of(activemq, *held, "empty-bytes", "text")
    daemon = daemon_for(activemq, queue, {"in_flight": 8, "park_after": 1}).start()
    door.wait_for_accepted(2)
    detail = daemon.wait_for("failed", attempt=2)["detail"]
    assert "JMS map" in detail
    assert "source.doubtful_empty" in detail
    assert "jms-json" in daemon.command("status").stdout
    refusal = daemon.command("park")
    assert refusal.returncode == 1
    assert "move or remove it at the broker" in refusal.stderr
    assert daemon.stop() == 0
    assert is_store_empty(daemon)
    assert daemon.once("--timeout", "1") == 75
    assert sorted(kinds(door)) == ["empty-bytes", "text"]
    assert len(activemq.drain(queue)) == len(held)


@pytest.mark.slow
def test_it_is_given_back_for_an_operator_to_remove_and_leaves_nothing_behind(activemq, door, daemon_for):
    queue = queue_of(activemq, "map", "text")
    daemon = daemon_for(activemq, queue, hold_limit="2s").start()
    daemon.wait_for("given_back")
    assert "JMS map" in daemon.command("status").stdout
    activemq.remove(queue, b"")
    daemon.wait_for("delivered")
    assert daemon.stop() == 0
    assert kinds(door) == ["text"]
    assert is_store_empty(daemon)


@pytest.mark.slow
def test_a_setting_lets_empty_texts_go(activemq, door, daemon_for):
    queue = queue_of(activemq, *LOOKALIKES)
    assert daemon_for(activemq, queue, doubtful_empty="deliver").once() == 0
    assert (kinds(door), door.bodies, activemq.drain(queue)) == (LOOKALIKES, [b"", b""], [])


def test_an_empty_body_published_over_stomp_needs_no_setting(broker, door, daemon_for):
    queue = broker.new_queue()
    with broker.connect() as client:
        for length in ({}, {"content-length": "0"}):
            client.request("SEND", {"destination": queue.destination, **length})
    assert daemon_for(broker, queue).once("--timeout", "10") == 0
    assert door.bodies == [b"", b""]


@pytest.mark.slow
def test_a_transformation_brings_maps_and_objects_and_the_rest_stays_held(start_activemq, door, daemon_for):
    activemq = start_activemq(transforms=True)
    queue, untrusted, from_stomp = (activemq.new_queue() for _ in range(3))
    activemq.publish_jms(
        [*((queue, kind) for kind in ("map", "object", "text", "stream")), (untrusted, "untrusted-object")]
    )
    as_map = {"content-length": None, "transformation": "jms-map-xml"}
    a_map = b"<map><entry><string>order</string><int>1</int></entry></map>"
    activemq.publish_many(from_stomp, [Message(body, headers=as_map) for body in (b"<map", a_map)])

    daemon = daemon_for(activemq, queue, forward_headers=["transformation"], **TO_JSON).start()
    assert "JMS map" in daemon.wait_for("failed")["detail"]
    assert daemon.stop() == 0
    assert [(post.headers["transformation"], post.body) for post in door.posts] == [
        ("jms-map-json", b'{"map":{"entry":{"string":["order",4711]}}}'),
        ("jms-object-json", b'{"string":"order 4711"}'),
        ("jms-json", b"order 4711"),
    ]
    assert len(activemq.drain(queue)) == 1

    daemon = daemon_for(activemq, untrusted, **TO_JSON).start()
    assert "must trust the class" in daemon.wait_for("source_unavailable")["detail"]
    assert daemon.stop() == 0
    assert len(activemq.drain(untrusted)) == 1

    # The broker keeps the malformed one as text, and makes a MapMessage of the other.
    daemon = daemon_for(activemq, from_stomp, forward_headers=["transformation-error"]).start()
    assert "JMS map" in daemon.wait_for("failed")["detail"]
    assert door.bodies[3:] == [b"<map"]
    assert "transformation-error" in door.posts[3].headers


def test_a_broker_without_the_jars_for_a_transformation_is_named_as_the_cause(activemq, door, daemon_for):
    queue = activemq.new_queue()
    activemq.publish(queue, b"order", headers={"content-length": None})
    daemon = daemon_for(activemq, queue, **TO_JSON).start()
    assert "XStream" in daemon.wait_for("source_unavailable")["detail"]
    assert daemon.stop() == 0
    assert (door.posts, activemq.drain(queue)) == ([], [b"order"])
