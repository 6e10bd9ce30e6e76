"""Messages from real brokers to the door: bytes, order, identity, headers and acknowledgement."""

import gzip
import random
import signal

import pytest

from rig.brokers import Message, Queue
from rig.scripted_door import Gate, Silence
from rig.waiting import wait_until
from tests.sources.stomp.observing import beats, commands, is_store_empty, prefetches


@pytest.fixture
def daemon_for(make_daemon, door):
    def daemon_for(broker, queue, in_flight=1, **source):
        source = broker.source(queue, **source)
        return make_daemon(source=source, door=door.settings(), delivery={"in_flight": in_flight})

    return daemon_for


@pytest.mark.slow
@pytest.mark.timeout(720)
def test_ten_thousand_messages_arrive_byte_for_byte_and_in_order(broker, door, daemon_for):
    chance = random.Random(1)
    bodies = [b"%d:" % number + chance.randbytes(chance.randrange(600)) for number in range(10_000)]
    queue = broker.new_queue()
    broker.publish_many(queue, (Message(body, id=str(number)) for number, body in enumerate(bodies)))
    assert daemon_for(broker, queue).once(timeout=600) == 0
    assert door.bodies == bodies
    assert [post.identity for post in door.posts] == [str(number) for number in range(10_000)]
    assert len({post.correlation for post in door.posts}) == 10_000
    assert broker.drain(queue) == []


def test_any_bytes_arrive_unchanged_with_default_settings_and_once_then_exits(broker, door, daemon_for):
    bodies = [bytes(range(256)), b"", b"\0", b"\n\n", gzip.compress(b"order"), b"\0\nMESSAGE\nack:1\n\n\0\n"]
    queue = broker.new_queue()
    broker.publish_many(queue, bodies)
    daemon = daemon_for(broker, queue)
    assert daemon.once() == 0
    assert door.bodies == bodies
    assert broker.drain(queue) == []
    assert is_store_empty(daemon)


@pytest.mark.slow
def test_once_exits_75_and_leaves_what_the_door_refuses(broker, door, daemon_for):
    queue = broker.new_queue()
    broker.publish_many(queue, [b"good", b"bad", b"behind"])
    door.answer(202, 422)
    daemon = daemon_for(broker, queue)
    assert daemon.once("--timeout", "2") == 75
    assert "422" in daemon.wait_for("exiting")["detail"]
    assert broker.drain(queue) == [b"bad", b"behind"]


@pytest.mark.slow
def test_a_large_binary_message_arrives_over_a_link_slower_than_every_deadline(
    broker, door, daemon_for, start_proxy
):
    body = random.Random(2).randbytes(12 * 2**20)
    queue, proxy = broker.new_queue(), start_proxy(broker.port)
    broker.publish(queue, body)
    proxy.throttle(2 * 2**20)
    daemon_for(broker, queue, brokers=[proxy.address], heartbeat="1s", connect_timeout="4s").start()
    assert door.wait_for_accepted()[0].body == body
    assert proxy.connections == 1


def test_messages_that_outgrow_the_read_buffer_all_arrive(rabbitmq, door, daemon_for):
    bodies = [bytes([number]) * 12 * 2**20 for number in range(9)]
    queue = rabbitmq.new_queue()
    rabbitmq.publish_many(queue, bodies)
    door.answer(gate := Gate())
    daemon = daemon_for(rabbitmq, queue, in_flight=16).start()
    door.wait_for_posts(6)
    gate.release()
    assert sorted(post.body for post in door.wait_for_accepted(9)) == bodies
    assert len(daemon.events("subscribed")) == 1


def test_the_prefetch_follows_in_flight_and_only_an_accepted_message_is_acked(
    broker, door, daemon_for, start_proxy
):
    queue, proxy = broker.new_queue(), start_proxy(broker.port, record=True)
    broker.publish_many(queue, [b"%d" % number for number in range(8)])
    door.answer(lambda post: 202 if post.body == b"2" else Silence())
    daemon = daemon_for(broker, queue, in_flight=4, brokers=[proxy.address]).start()
    wait_until(lambda: door.bodies and "ACK" in commands(proxy), "the ACK")
    door.wait_for_posts(4)
    door.answer(422)
    door.cut()
    daemon.wait_for("refused")
    assert daemon.stop() == 0
    assert prefetches(proxy) == [4]
    assert proxy.passed("to_client").count(b"MESSAGE\n") <= 5
    assert sorted(broker.drain(queue)) == [b"0", b"1", b"3", b"4", b"5", b"6", b"7"]


@pytest.mark.slow
def test_a_run_of_500s_is_retried_in_the_process_and_never_nacked(broker, door, daemon_for, start_proxy):
    queue, proxy = broker.new_queue(), start_proxy(broker.port, record=True)
    broker.publish_many(queue, [b"first", b"second"])
    door.answer(*[500] * 8, 202)
    assert daemon_for(broker, queue, brokers=[proxy.address]).once() == 0
    assert door.bodies == [b"first", b"second"]
    assert (proxy.connections, commands(proxy).count("ACK"), commands(proxy).count("NACK")) == (1, 2, 0)


@pytest.mark.slow
def test_a_door_slower_than_many_heartbeats_costs_one_connection_and_one_post(
    broker, door, daemon_for, start_proxy
):
    queue, proxy = broker.new_queue(), start_proxy(broker.port, record=True)
    broker.publish(queue, b"order")
    door.answer(gate := Gate())
    daemon = daemon_for(broker, queue, brokers=[proxy.address], heartbeat="1s").start()
    wait_until(lambda: beats(proxy) >= 10, "five seconds of heartbeats")
    gate.release()
    daemon.wait_for("delivered")
    assert (proxy.connections, len(door.posts)) == (1, 1)


@pytest.mark.slow
def test_sporadic_traffic_on_activemq_causes_no_reconnect(activemq, door, daemon_for, start_proxy):
    queue, proxy = activemq.new_queue(), start_proxy(activemq.port, record=True)
    daemon_for(activemq, queue, brokers=[proxy.address], heartbeat="1s").start().wait_for("subscribed")
    for count in (1, 2):
        activemq.publish(queue, b"order")
        door.wait_for_accepted(count)
        wait_until(lambda seen=beats(proxy, "to_client"): beats(proxy, "to_client") > seen, "the next beat")  # noqa: B008
    assert proxy.connections == 1


@pytest.mark.slow
def test_heartbeats_that_pile_up_before_a_message_do_not_swallow_it(rabbitmq, door, daemon_for, start_proxy):
    queue, proxy = rabbitmq.new_queue(), start_proxy(rabbitmq.port, record=True)
    daemon = daemon_for(rabbitmq, queue, brokers=[proxy.address], heartbeat="1s").start()
    wait_until(lambda: "ABORT" in commands(proxy), "the daemon to be idle")
    daemon.signal(signal.SIGSTOP)
    before = beats(proxy, "to_client")
    wait_until(lambda: beats(proxy, "to_client") >= before + 2, "two beats")
    rabbitmq.publish(queue, b"order")
    wait_until(lambda: b"MESSAGE" in proxy.passed("to_client") or not proxy.open_connections, "the message")
    daemon.signal(signal.SIGCONT)
    assert door.wait_for_accepted()[0].body == b"order"


def test_after_sigkill_mid_post_the_message_returns_with_its_identity(broker, door, daemon_for):
    queue = broker.new_queue()
    broker.publish(queue, b"order", id=None if broker.name == "activemq" else "order-1")
    door.answer(Silence(), 202)
    daemon = daemon_for(broker, queue).start()
    door.wait_for_posts()
    daemon.kill()
    broker.wait_for_consumers(queue, 0)
    assert daemon.once() == 0
    first, again = door.posts
    assert (again.body, again.identity) == (b"order", first.identity)
    assert first.identity.startswith(("ID:", "order-1"))
    assert daemon.events("unstable_identity") == []


def test_sigterm_lets_the_request_in_flight_finish_and_acks_it(broker, door, daemon_for):
    queue = broker.new_queue()
    broker.publish_many(queue, [b"first", b"second"])
    daemon = daemon_for(broker, queue)

    def stop_then_accept(_):
        daemon.signal(signal.SIGTERM)
        return 202

    door.answer(stop_then_accept, 503)
    assert daemon.start().wait() == 0
    assert broker.drain(queue) == [b"second"]


def test_no_ack_crosses_a_reconnect(broker, door, daemon_for, start_proxy):
    """On RabbitMQ a stale ACK would take whichever message has that delivery number now."""
    queue, proxy = broker.new_queue(), start_proxy(broker.port, record=True)
    broker.publish(queue, b"first", id="1")
    door.answer(gate := Gate(), 422)
    daemon = daemon_for(broker, queue, brokers=[proxy.address]).start()
    door.wait_for_posts()
    proxy.refuse()
    proxy.cut()
    daemon.wait_for("withdrawn")
    broker.remove(queue, b"first")
    broker.publish(queue, b"second", id="2")
    proxy.start()
    daemon.wait_for("subscribed", times=2)
    gate.release()
    daemon.wait_for("refused", identity="2")
    assert daemon.stop() == 0
    assert "ACK" not in commands(proxy)
    assert broker.drain(queue) == [b"second"]


def test_only_the_content_type_and_the_forwarded_headers_reach_the_door(broker, door, daemon_for):
    queue = broker.new_queue()
    headers = {"tenant": "é\r\nX-Evil: 1", "private": "hidden", "authorization": "Bearer theirs"}
    broker.publish(queue, b"{}", headers=headers, content_type="application/json")
    broker.publish(queue, b"plain", content_type="not a type")
    assert daemon_for(broker, queue, forward_headers=["tenant", "absent", "authorization"]).once() == 0
    first, second = door.posts
    assert first.headers["tenant"] == "%C3%A9%0D%0AX-Evil:%201"
    assert first.headers["authorization"] == "Bearer rig-secret-token"
    assert first.headers.keys() - second.headers.keys() == {"tenant"}
    assert not {"destination", "message-id", "ack", "subscription"} & first.headers.keys()
    assert [post.headers["content-type"] for post in door.posts] == [
        "application/json",
        "application/octet-stream",
    ]


def test_identity_header_comes_first_and_its_absence_is_reported_once(broker, door, daemon_for):
    queue = broker.new_queue()
    named = Message(b"a", id="1", headers={"order": "o:7 é"})
    broker.publish_many(queue, [named, Message(b"b", id="2"), Message(b"c", id="3")])
    daemon = daemon_for(broker, queue, identity_header="order")
    assert daemon.once() == 0
    assert [post.identity for post in door.posts] == ["o:7%20%C3%A9", "2", "3"]
    assert len(daemon.events("identity_header_missing")) == 1


def test_rabbitmqs_unstable_identity_is_warned_of_once_with_the_remedy(rabbitmq, door, daemon_for):
    queue = rabbitmq.new_queue()
    rabbitmq.publish_many(queue, [b"a", b"b", b"c"])
    daemon = daemon_for(rabbitmq, queue)
    assert daemon.once() == 0
    [warning] = daemon.events("unstable_identity")
    assert "message_id" in warning["detail"]
    assert "source.identity_header" in warning["detail"]
    assert len({post.identity for post in door.accepted}) == 3


def test_a_publishers_headers_cannot_cut_a_frame_or_stand_in_for_rabbitmqs(rabbitmq, door, daemon_for):
    queue = rabbitmq.new_queue()
    imitations = dict.fromkeys(["ack", "subscription", "message-id", "amqp-message-id", "receipt-id"], "1")
    tables = [{"note": "a\0b"}, imitations, {"content-type": "text/fake"}, {"content-length": "2"}]
    messages = [Message(b"body %d" % n, f"id-{n}", table, "text/real") for n, table in enumerate(tables)]
    rabbitmq.publish_many(queue, messages)
    assert daemon_for(rabbitmq, queue, forward_headers=["note"]).once("--timeout", "10") == 0
    assert [(post.body, post.identity, post.headers["content-type"]) for post in door.posts] == [
        (message.body, message.id, "text/real") for message in messages
    ]
    assert door.posts[0].headers["note"] == "a%00b"
    assert rabbitmq.drain(queue) == []


def test_an_activemq_text_message_arrives_without_a_length(activemq, door, daemon_for):
    queue = activemq.new_queue()
    activemq.publish(queue, "größe\n".encode(), headers={"content-length": None})
    assert daemon_for(activemq, queue).once() == 0
    assert door.bodies == ["größe\n".encode()]


@pytest.mark.slow
def test_copies_that_activemq_makes_share_an_identity_and_each_is_delivered(activemq, door, daemon_for):
    queues = [activemq.new_queue(), activemq.new_queue()]
    activemq.publish(Queue("both", ",".join(queue.destination for queue in queues)), b"order")
    for queue in queues:
        assert daemon_for(activemq, queue).once() == 0
    first, second = door.accepted
    assert (first.body, first.identity) == (second.body, second.identity)


@pytest.mark.slow
def test_a_durable_subscription_keeps_what_is_published_while_the_connector_is_away(broker, door, daemon_for):
    name = broker.new_queue().name
    topic = Queue(name, f"/topic/{name}")
    daemon = daemon_for(broker, topic, durable_subscription=name)
    assert daemon.once() == 0
    with broker.connect() as client:
        for body in (b"first", b"second"):
            client.request("SEND", {"destination": topic.destination, "persistent": "true"}, body)
    assert daemon.once() == 0
    assert door.bodies == [b"first", b"second"]


def test_check_passes_and_consumes_nothing(broker, door, daemon_for, start_proxy):
    queue, proxy = broker.new_queue(), start_proxy(broker.port, record=True)
    broker.publish(queue, b"order")
    assert daemon_for(broker, queue, brokers=[proxy.address]).command("check").returncode == 0
    assert commands(proxy) == ["STOMP", "DISCONNECT"]
    assert (door.posts, broker.drain(queue)) == ([], [b"order"])
