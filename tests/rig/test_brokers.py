import pytest

from rig.brokers import Message, StompClient


def subscribe(client, queue):
    prefetch = {"prefetch-count": "1", "activemq.prefetchSize": "1"}
    client.request(
        "SUBSCRIBE", {"id": "0", "destination": queue.destination, "ack": "client-individual", **prefetch}
    )


@pytest.mark.slow
def test_a_published_message_reaches_a_consumer_with_its_id_and_headers(broker):
    queue = broker.new_queue()
    broker.publish(queue, bytes(range(256)), id="a:1", headers={"tenant": "x\ny"}, content_type="image/png")
    with broker.connect() as client:
        subscribe(client, queue)
        frame = client.receive()
        assert broker.consumers(queue) == 1
    assert frame.body == bytes(range(256))
    assert {
        "amqp-message-id": "a:1",
        "tenant": "x\ny",
        "content-type": "image/png",
    }.items() <= frame.headers.items()


def test_drain_returns_in_order_whatever_was_not_removed(broker):
    queue = broker.new_queue()
    bodies = [b"%d" % number for number in range(700)] + [b""]
    broker.publish_many(queue, bodies)
    broker.remove(queue, b"1")
    assert broker.drain(queue) == [body for body in bodies if body != b"1"]
    assert broker.drain(queue) == []


def test_a_message_cannot_be_removed_until_its_consumer_gives_it_back(broker):
    queue = broker.new_queue()
    broker.publish_many(queue, [b"held", b"next"])
    with broker.connect() as client:
        subscribe(client, queue)
        assert client.receive().body == b"held"
        with pytest.raises(TimeoutError, match="to be free"):
            broker.remove(queue, b"held", timeout=1)
    broker.remove(queue, b"held")
    assert broker.drain(queue) == [b"next"]


def test_a_quorum_queue_dead_letters_a_message_past_its_delivery_limit(rabbitmq):
    queue = rabbitmq.new_queue(quorum=True, delivery_limit=0, dead_letters=True)
    rabbitmq.publish(queue, b"order")
    for source in (queue, queue.dead_letters):
        with rabbitmq.connect() as client:
            subscribe(client, source)
            assert client.receive().body == b"order"


@pytest.mark.slow
def test_a_killed_broker_returns_with_its_messages_login_and_tls(start_broker, certificates):
    broker = start_broker(login=("orders", "s3cret"), tls=certificates)
    queue = broker.new_queue()
    broker.publish_many(queue, [Message(b"kept", id="1")])
    broker.kill()
    broker.start()
    with pytest.raises(ConnectionError, match="ERROR"):
        StompClient(broker.port, ("orders", "wrong"))
    with pytest.raises(OSError, match=r"(?i)certificate|EOF|closed|reset|pipe"):
        StompClient(broker.tls_port, broker.login, tls=certificates.client_context(client_cert=False))
    with StompClient(broker.tls_port, broker.login, tls=certificates.client_context()) as client:
        subscribe(client, queue)
        assert client.receive().body == b"kept"


@pytest.mark.slow
def test_a_standby_takes_over_the_store_of_a_killed_activemq(start_activemq):
    active = start_activemq()
    standby = start_activemq(store=active.store, wait=False)
    queue = active.new_queue()
    active.publish(queue, b"kept")
    active.kill()
    standby.wait_until_ready()
    assert standby.drain(queue) == [b"kept"]
