"""Held messages on real brokers: give-backs, safety copies, and a quorum queue's delivery limit."""

import pytest

from connectors.runtime.store import Kind
from rig.brokers import Message
from rig.scripted_door import Silence
from rig.waiting import wait_until
from tests.sources.stomp.observing import is_store_empty, prefetches, records, refusing, stored_bodies
from tests.system.operating import status_of

LIMIT = 3
ORDERS = [b"order %02d" % number for number in range(12)]

at_any_width = pytest.mark.parametrize("in_flight", [1, 8])


@pytest.fixture
def daemon_for(make_daemon, door):
    def daemon_for(broker, queue, in_flight=1, flow_file=None, **source):
        return make_daemon(
            source=broker.source(queue, **{"hold_limit": "300ms", **source}),
            door=door.settings(flow_file=flow_file),
            delivery={"in_flight": in_flight},
        )

    return daemon_for


@pytest.fixture
def limit():
    return LIMIT


@pytest.fixture
def quorum(rabbitmq, limit):
    """Its dead letters show what the broker has dropped."""
    queue = rabbitmq.new_queue(quorum=True, delivery_limit=limit, dead_letters=True)
    rabbitmq.publish_many(queue, [Message(body, id=body[-2:].decode()) for body in ORDERS])
    return queue


def wait_for_all(door, bodies):
    wait_until(lambda: set(door.bodies) >= set(bodies), "the door to accept every message")


def wait_for_drop(rabbitmq, queue):
    wait_until(lambda: rabbitmq.ready(queue.dead_letters), "the broker to drop a message")


@pytest.mark.slow
def test_a_refused_message_holds_the_queue_until_an_operator_removes_it(broker, door, daemon_for):
    queue = broker.new_queue()
    broker.publish_many(queue, [b"bad", b"behind"])
    door.answer(refusing(b"bad"))
    daemon = daemon_for(broker, queue, hold_limit="1s").start()
    assert queue.destination in daemon.wait_for("given_back")["detail"]
    assert {post.body for post in door.posts} == {b"bad"}
    broker.remove(queue, b"bad")
    daemon.wait_for("parked")
    daemon.wait_for("delivered")
    assert daemon.stop() == 0
    assert door.bodies == [b"behind"]
    assert stored_bodies(daemon, Kind.PARKED) == [b"bad"]
    assert broker.drain(queue) == []


def test_a_message_over_the_ceiling_is_held_unposted_until_the_ceiling_is_raised(
    broker, door, daemon_for, tmp_path
):
    flow = tmp_path / "flow.md"
    flow.write_text("---\nmax_body_size: 10\n---\n")
    queue = broker.new_queue()
    broker.publish_many(queue, [b"x" * 11, b"behind"])
    daemon = daemon_for(broker, queue, flow_file=flow).start()
    daemon.wait_for("too_large", size=11)
    daemon.wait_for("given_back", times=2)
    assert door.posts == []
    flow.write_text("---\nmax_body_size: 1 KiB\n---\n")
    door.wait_for_accepted(2)
    assert door.bodies == [b"x" * 11, b"behind"]


def test_an_activemq_text_message_with_a_bad_length_property_is_held_unposted(activemq, door, daemon_for):
    queue = activemq.new_queue()
    # ActiveMQ takes "+5" for a length, and passes it on as a property of the text message.
    activemq.publish(queue, b"hello", headers={"amq-msg-type": "text", "content-length": "+5"})
    activemq.publish(queue, b"behind")
    daemon = daemon_for(activemq, queue).start()
    assert "cannot be read exactly" in daemon.wait_for("failed")["detail"]
    daemon.wait_for("given_back", times=2)
    assert daemon.stop() == 0
    assert door.posts == []
    assert activemq.drain(queue) == [b"hello", b"behind"]


@pytest.mark.slow
@pytest.mark.parametrize("identity", ["order-1", None], ids=["the publisher's id", "the broker's id"])
def test_correlation_refusals_and_time_held_survive_give_backs_and_restarts(
    broker, door, daemon_for, identity
):
    queue = broker.new_queue()
    broker.publish(queue, b"bad", id=identity)
    door.answer(422)
    daemon = daemon_for(broker, queue).start()
    daemon.wait_for("given_back")
    [early] = records(daemon, Kind.COPY)
    daemon.wait_for("given_back", times=2)
    daemon.kill()
    [killed] = records(daemon, Kind.COPY)
    daemon.start().wait_for("refused")
    assert daemon.stop() == 0
    [late] = records(daemon, Kind.COPY)
    assert 0 < early.refusals <= killed.refusals < late.refusals
    assert early.since == late.since is not None
    door.answer(202)
    assert daemon.once() == 0
    assert {post.correlation for post in door.posts} == {early.correlation}
    assert door.bodies == [b"bad"]
    assert is_store_empty(daemon)


@pytest.mark.slow
def test_two_identical_bodies_with_unstable_identities_stay_two_messages(rabbitmq, door, daemon_for):
    queue = rabbitmq.new_queue()
    rabbitmq.publish_many(queue, [b"twin", b"twin"])
    door.answer(422)
    daemon = daemon_for(rabbitmq, queue, in_flight=2).start()
    daemon.wait_for("given_back", times=3)
    assert daemon.stop() == 0
    correlations = sorted(copy.correlation for copy in records(daemon, Kind.COPY))
    door.answer(202)
    assert daemon.once() == 0
    assert sorted(post.correlation for post in door.accepted) == correlations
    assert len({post.correlation for post in door.posts}) == 2
    assert is_store_empty(daemon)


def test_the_prefetch_is_1_while_a_message_is_refused_and_wide_again_after(
    broker, door, daemon_for, start_proxy
):
    queue, proxy = broker.new_queue(), start_proxy(broker.port, record=True)
    broker.publish(queue, b"bad")
    door.answer(422)
    daemon = daemon_for(broker, queue, in_flight=8, brokers=[proxy.address]).start()
    daemon.wait_for("subscribed", times=3)
    broker.publish_many(queue, ORDERS)
    door.answer(202)
    wait_for_all(door, [b"bad", *ORDERS])
    first, *between, last = prefetches(proxy)
    assert (first, set(between), last) == (8, {1}, 8)


@pytest.mark.slow
def test_in_an_outage_it_leaves_a_quorum_queue_alone_and_tries_a_copy(rabbitmq, quorum, door, daemon_for):
    door.answer(503)
    daemon = daemon_for(rabbitmq, quorum, in_flight=4).start()
    # Only the second delivery shows that the queue counts.
    daemon.wait_for("withdrawn", times=5)
    rabbitmq.wait_for_consumers(quorum, 0)
    before = len(door.posts)
    scouts = door.wait_for_posts(before + 6)[before + 1 :]
    assert sorted(stored_bodies(daemon, Kind.COPY)) == ORDERS[:4]
    assert len({post.body for post in scouts}) == 1
    assert (len(daemon.events("subscribed")), len(door.probes)) == (2, 1)
    door.answer(202)
    wait_for_all(door, ORDERS)
    wait_until(lambda: is_store_empty(daemon), "the copies to be removed")
    assert len({(post.identity, post.correlation) for post in door.posts}) == len(ORDERS)
    assert sorted(door.bodies) == ORDERS


@pytest.mark.slow
def test_in_an_outage_it_comes_back_to_a_queue_that_does_not_count(broker, door, daemon_for):
    queue = broker.new_queue()
    broker.publish_many(queue, [Message(body, id=body.decode()) for body in ORDERS])
    door.answer(503)
    daemon = daemon_for(broker, queue, in_flight=4).start()
    daemon.wait_for("given_back", times=3)
    assert status_of(daemon)[0]["state"] == "door unavailable"
    door.answer(202)
    wait_for_all(door, ORDERS)
    wait_until(lambda: is_store_empty(daemon), "the copies to be removed")
    assert len({(post.identity, post.correlation) for post in door.posts}) == len(ORDERS)
    assert sorted(door.bodies) == ORDERS


@pytest.mark.parametrize("quorum", [False, True])
def test_twins_without_ids_arrive_once_each_though_a_copy_ends_the_outage(rabbitmq, door, daemon_for, quorum):
    queue = rabbitmq.new_queue(quorum=quorum)
    rabbitmq.publish_many(queue, [Message(b"twin")] * 3)
    door.answer(503)
    daemon = daemon_for(rabbitmq, queue, in_flight=2).start()
    daemon.wait_for("withdrawn", times=2)
    door.answer(202)
    daemon.wait_for("picked_up", times=5)
    door.wait_for_accepted(3)
    wait_until(lambda: is_store_empty(daemon), "the copies to be removed")
    assert daemon.stop() == 0
    assert (door.bodies, rabbitmq.drain(queue)) == ([b"twin"] * 3, [])


def test_the_copy_of_a_message_that_the_broker_dropped_is_delivered_first(rabbitmq, door, daemon_for):
    queue = rabbitmq.new_queue(quorum=True, delivery_limit=1)
    rabbitmq.publish(queue, b"first", id="1", content_type="text/plain", headers={"tenant": "a"})
    door.answer(503)
    daemon = daemon_for(rabbitmq, queue, forward_headers=["tenant"], hold_limit="5m")
    for _ in range(2):
        daemon.start().wait_for("unavailable")
        assert daemon.stop() == 0
    rabbitmq.publish(queue, b"second", id="2")
    door.answer(202)
    assert daemon.once() == 0
    assert door.bodies == [b"first", b"second"]
    original, copy = door.posts[0], door.accepted[0]
    for header in ("idempotency-key", "x-correlation-id", "content-type", "tenant"):
        assert copy.headers[header] == original.headers[header]
    assert is_store_empty(daemon)


@pytest.mark.slow
@at_any_width
def test_a_quorum_queue_loses_nothing_to_a_422(rabbitmq, quorum, door, daemon_for, in_flight):
    door.answer(refusing(ORDERS[2]))
    daemon = daemon_for(rabbitmq, quorum, in_flight).start()
    wait_for_drop(rabbitmq, quorum)
    daemon.wait_for("parked")
    wait_for_all(door, ORDERS[:2] + ORDERS[3:])
    assert daemon.stop() == 0
    assert rabbitmq.drain(quorum.dead_letters) == stored_bodies(daemon, Kind.PARKED) == [ORDERS[2]]


@pytest.mark.slow
def test_a_quorum_queue_loses_nothing_when_a_whole_window_is_refused(rabbitmq, quorum, door, daemon_for):
    door.answer(refusing(*ORDERS[:2]))
    daemon = daemon_for(rabbitmq, quorum, in_flight=2).start()
    daemon.wait_for("parked", times=2)
    wait_for_all(door, ORDERS[2:])
    assert daemon.stop() == 0
    assert sorted(stored_bodies(daemon, Kind.PARKED)) == ORDERS[:2]


@pytest.mark.slow
@at_any_width
def test_a_quorum_queue_loses_nothing_to_a_500_for_one_message(rabbitmq, quorum, door, daemon_for, in_flight):
    door.answer(refusing(ORDERS[2], status=500))
    daemon = daemon_for(rabbitmq, quorum, in_flight)
    while not rabbitmq.ready(quorum.dead_letters) and len(door.probes) < 3 * LIMIT:
        # Alone, a 500 is an outage, in which only a restart spends a delivery.
        daemon.start().wait_for("withdrawn", identity="02")
        assert daemon.stop() == 0
    wait_for_drop(rabbitmq, quorum)
    door.answer(202)
    assert daemon.once() in (0, 75)
    assert sorted({*door.bodies, *stored_bodies(daemon, Kind.PARKED)}) == ORDERS


@pytest.mark.slow
@at_any_width
def test_a_quorum_queue_loses_nothing_to_an_outage_of_many_hold_limits(
    rabbitmq, quorum, door, daemon_for, in_flight
):
    door.answer(503)
    daemon = daemon_for(rabbitmq, quorum, in_flight).start()
    daemon.wait_for("withdrawn", times=in_flight)
    door.wait_for_posts(len(door.posts) + 15)
    door.answer(202)
    wait_for_all(door, ORDERS)
    wait_until(lambda: is_store_empty(daemon), "the copies to be removed")
    assert rabbitmq.ready(quorum.dead_letters) == 0


# Returned messages take turns at a prefetch of 1, so eight would need 18 restarts to pass a limit of 3.
@pytest.mark.parametrize(("in_flight", "limit"), [(1, LIMIT), pytest.param(8, 1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL", "exit 77"])
def test_a_quorum_queue_loses_nothing_to_a_restart_loop(
    rabbitmq, quorum, door, daemon_for, in_flight, limit, ending
):
    door.answer({"SIGTERM": 503, "SIGKILL": Silence(), "exit 77": 401}[ending])
    daemon = daemon_for(rabbitmq, quorum, in_flight, hold_limit="5m")
    for run in range(LIMIT + 1):
        posts = len(door.posts)
        daemon.start()
        if ending == "exit 77":
            assert daemon.wait() == 77
        elif ending == "SIGTERM":
            daemon.wait_for("unavailable")
            assert daemon.stop() == 0
        else:
            door.wait_for_posts(posts + (1 if run else in_flight))
            daemon.kill()
        rabbitmq.wait_for_consumers(quorum, 0)
    wait_for_drop(rabbitmq, quorum)
    door.answer(202)
    assert daemon.once() == 0
    assert (door.bodies if in_flight == 1 else sorted(door.bodies)) == ORDERS
    assert is_store_empty(daemon)
