"""Replicas on one queue."""

import signal

import pytest

from rig.brokers import Message
from rig.scripted_door import Silence
from rig.waiting import wait_until
from tests.system.operating import done, parked, refusing, status_of

pytestmark = pytest.mark.slow


def records(cluster):
    return cluster.database.rows("SELECT kind, owner IS NOT NULL FROM records")


def test_the_broker_shares_the_work(cluster, rabbitmq, door):
    queue = rabbitmq.new_queue(quorum=True)
    replicas = cluster.configure(source=rabbitmq.source(queue), door=door.settings(), in_flight=2).start(
        "a", "b"
    )
    rabbitmq.wait_for_consumers(queue, 2)
    bodies = [b"%03d" % number for number in range(100)]
    rabbitmq.publish_many(queue, [Message(body, body.decode()) for body in bodies])
    door.wait_for_accepted(100)
    assert all(replica.wait_for("delivered") and replica.stop() == 0 for replica in replicas)
    assert (sorted(door.bodies), rabbitmq.drain(queue), records(cluster)) == (bodies, [], [])


def test_an_ordered_queue_has_one_consumer_whose_heartbeats_fit_the_lease(
    cluster, rabbitmq, door, start_proxy
):
    queue, proxy = rabbitmq.new_queue(), start_proxy(rabbitmq.port, record=True)
    source = rabbitmq.source(queue, order_by="customer", heartbeat="30s", brokers=[proxy.address])
    a, b = cluster.configure(source=source, door=door.settings(), in_flight=8).one_by_one("a", "b")
    a.wait_for("subscribed")
    assert not b.events("subscribed")
    assert b"heart-beat:12000,12000" in proxy.passed("to_server")
    a.stop()
    b.wait_for("subscribed")


@pytest.mark.parametrize("message_id", ["order-1", None], ids=["with an id", "without"])
@pytest.mark.parametrize("quorum", [True, False], ids=["quorum", "classic"])
def test_a_killed_replicas_copy_of_what_another_has_delivered_is_neither_posted_nor_parked(
    cluster, rabbitmq, door, quorum, message_id
):
    queue = rabbitmq.new_queue(quorum=quorum)
    cluster.configure(source=rabbitmq.source(queue), door=door.settings(), in_flight=2, lease="4s")
    (a,) = cluster.start("a")
    door.answer(422, Silence(), 202)
    rabbitmq.publish(queue, b"order", id=message_id)
    door.wait_for_posts(2)
    assert records(cluster) == [("copy", True)]
    b = cluster.make("b").start()
    b.wait_for("subscribed")
    a.kill()
    door.wait_for_accepted()
    wait_until(lambda: not records(cluster), "the copy to go")
    assert (b.stop(), door.bodies, b.events("parked")) == (0, [b"order"], [])


def test_a_message_that_is_given_back_takes_its_record_to_the_next_replica(cluster, rabbitmq, door):
    queue = rabbitmq.new_queue(quorum=True)
    delivery = {"retry_initial": "1h", "retry_max": "1h", "park_after": 2}
    cluster.configure(source=rabbitmq.source(queue), door=door.settings(), in_flight=2, delivery=delivery)
    (a,) = cluster.start("a")
    door.answer(refusing(b"bad"))
    rabbitmq.publish(queue, b"bad", id="order-1")
    correlation = a.wait_for("refused")["correlation"]
    b = cluster.make("b").start()
    b.wait_for("subscribed")
    a.stop()
    assert b.wait_for("parked")["correlation"] == correlation
    assert [(each["identity"], each["refusals"]) for each in parked(cluster.desk, "--copies")] == [
        ("order-1", 2)
    ]


def test_what_the_queue_has_dropped_is_delivered_from_a_dead_replicas_copy(cluster, rabbitmq, door):
    queue = rabbitmq.new_queue(quorum=True, delivery_limit=1, dead_letters=True)
    cluster.configure(source=rabbitmq.source(queue), door=door.settings(), in_flight=2, lease="4s")
    door.answer(Silence())
    rabbitmq.publish(queue, b"order", id="order-1")
    for posts, label in enumerate(("a", "b"), 1):
        replica = cluster.make(label).start()
        door.wait_for_posts(posts)
        replica.kill()
    wait_until(lambda: rabbitmq.ready(queue.dead_letters), "the queue to drop it")
    door.answer(202)
    cluster.start("c", "d")
    door.wait_for_accepted()
    wait_until(
        lambda: records(cluster) == [("note", False)], "the copy to give way to a note of its delivery"
    )
    assert door.bodies == [b"order"]


def test_a_frozen_replica_does_not_post_late(cluster, rabbitmq, door):
    queue = rabbitmq.new_queue(quorum=True)
    source = rabbitmq.source(queue, heartbeat="1s")
    (a,) = cluster.configure(source=source, door=door.settings(), in_flight=2, lease="4s").start("a")
    door.answer(503, Silence(), 202)
    rabbitmq.publish(queue, b"order", id="order-1")
    door.wait_for_posts(2)
    a.signal(signal.SIGSTOP)
    b = cluster.make("b").start()
    door.wait_for_accepted()
    wait_until(lambda: not records(cluster), "the copy to go")
    posts = len(door.posts)
    a.signal(signal.SIGCONT)
    cluster.settle(a, b)
    assert (a.stop(), len(door.posts), status_of(b)[0]["parked"]) == (0, posts, 0)


def test_a_parent_goes_on_at_another_replica(cluster, rabbitmq, door):
    queue = rabbitmq.new_queue()
    parts = {"split": "lines", "batch": 1}
    cluster.configure(source=rabbitmq.source(queue), door=door.settings(), in_flight=2, parts=parts)
    (a,) = cluster.start("a")
    door.answer(lambda request: 202 if int(request.body) < 6 else 503)
    rabbitmq.publish(queue, b"".join(b"%d\n" % number for number in range(10)), id="rows")
    door.wait_for_accepted(6)
    a.wait_for("unavailable")
    assert a.stop() == 0
    door.answer(202)
    assert cluster.make("b").once() == 0
    assert sorted(map(int, door.bodies)) == [*range(10)]
    assert "10" in done(cluster.desk, "trace", "rows")
