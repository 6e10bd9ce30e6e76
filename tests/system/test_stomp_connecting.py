"""Reaching real brokers, and reaching them again: logins, TLS, restarts, failover and missing queues."""

import pytest

from rig.brokers import ActiveMQ, BrokerMissingError, Message, Queue, RabbitMQ
from rig.certificates import Certificates
from rig.scripted_door import Gate
from rig.waiting import wait_until

pytestmark = pytest.mark.broker

PASSCODE = r"s3cr3t\pass"


@pytest.fixture(scope="module", params=[RabbitMQ, ActiveMQ], ids=["rabbitmq", "activemq"])
def secured(request, tmp_path_factory, certificates):
    """A private broker with a login, and TLS that wants a client certificate."""
    folder = tmp_path_factory.mktemp("secured")
    try:
        broker = request.param(folder, login=("orders", PASSCODE), tls=certificates)
    except BrokerMissingError as missing:
        pytest.skip(str(missing))
    with broker:
        yield broker


@pytest.fixture
def daemon_for(make_daemon, door):
    return lambda broker, queue, **source: make_daemon(
        source=broker.source(queue, **source), door=door.settings()
    )


def trouble(daemon):
    return daemon.wait_for("source_unavailable")["detail"]


@pytest.mark.slow
def test_it_delivers_over_tls_with_a_client_certificate_and_logs_no_secret(
    secured, door, daemon_for, tmp_path
):
    queue, passcode_file = secured.new_queue(), tmp_path / "passcode"
    passcode_file.write_bytes(f"\ufeff{PASSCODE}\r\n".encode())
    secured.publish(queue, b"confidential")
    daemon = daemon_for(secured, queue, passcode=None, passcode_file=passcode_file)
    assert daemon.once() == 0
    assert door.bodies == [b"confidential"]
    written = daemon.log + str(door.journal())
    assert "delivered" in written
    assert "cr3t" not in written
    assert "confidential" not in written


def test_a_refused_login_exits_77_and_names_the_settings(secured, door, daemon_for):
    daemon = daemon_for(secured, secured.new_queue(), passcode="wr0ng-pass")
    assert daemon.start().wait() == 77
    assert "source.login, source.passcode" in daemon.wait_for("exiting", exit_code=77)["detail"]
    checked = daemon.command("check")
    assert checked.returncode == 77
    assert "wr0ng" not in daemon.log + checked.stdout + checked.stderr


def test_a_certificate_from_an_unknown_ca_is_named_as_the_cause(secured, daemon_for, certificates, tmp_path):
    tls = certificates.settings() | {"ca_file": Certificates(tmp_path / "other").ca_file}
    said = trouble(daemon_for(secured, secured.new_queue(), tls=tls).start())
    assert "its certificate was not accepted" in said
    assert "source.tls.ca_file" in said


def test_a_missing_client_certificate_is_suggested_as_the_cause(secured, daemon_for, certificates):
    daemon = daemon_for(secured, secured.new_queue(), tls=certificates.settings(client_cert=False)).start()
    said = trouble(daemon)
    assert "source.tls.cert_file" in said or "client certificate" in said


def test_plain_tcp_to_the_tls_port_suggests_tls(secured, daemon_for):
    assert "TLS" in trouble(daemon_for(secured, secured.new_queue(), tls=None).start())


@pytest.mark.slow
def test_delivery_resumes_after_each_restart_of_the_broker(secured, door, daemon_for):
    queue = secured.new_queue()
    secured.publish(queue, b"in flight", id="0")
    door.answer(gate := Gate(), 202)
    daemon = daemon_for(secured, queue).start()
    door.wait_for_posts()
    secured.stop()
    daemon.wait_for("source_unavailable", attempt=8)
    gate.release(503)
    secured.start()
    door.wait_for_accepted()
    secured.kill()
    secured.start()
    secured.publish_many(queue, [Message(b"after", id="1")])
    wait_until(lambda: b"after" in door.bodies, "the message published after the restarts")
    assert {(post.identity, post.body) for post in door.accepted} == {("0", b"in flight"), ("1", b"after")}


def test_the_next_broker_is_used_when_one_is_down_or_drops(broker, door, daemon_for, start_proxy):
    queue = broker.new_queue()
    down, first, second = (start_proxy(broker.port) for _ in range(3))
    down.stop()
    daemon = daemon_for(broker, queue, brokers=[down.address, first.address, second.address]).start()
    daemon.wait_for("subscribed", broker=first.address)
    first.stop()
    daemon.wait_for("subscribed", broker=second.address)
    broker.publish(queue, b"order")
    assert door.wait_for_accepted()[0].body == b"order"


@pytest.mark.slow
def test_an_activemq_standby_takes_over_with_the_message_in_flight(start_activemq, door, daemon_for):
    active = start_activemq()
    standby = start_activemq(store=active.store, wait=False)
    queue = active.new_queue()
    active.publish_many(queue, [b"first", b"second"])
    door.answer(gate := Gate(), 202)
    daemon = daemon_for(active, queue, brokers=[active.address, standby.address])
    assert daemon.command("check").returncode == 0
    daemon.start()
    door.wait_for_posts()
    active.kill()
    daemon.wait_for("subscribed", broker=standby.address, timeout=120)
    gate.release(503)
    wait_until(lambda: b"second" in door.bodies, "the second message")
    assert {(post.identity, post.body) for post in door.accepted[:-1]} == {(door.posts[0].identity, b"first")}


def test_an_unknown_vhost_exits_77(rabbitmq, daemon_for):
    daemon = daemon_for(rabbitmq, rabbitmq.new_queue(), vhost="missing").start()
    assert daemon.wait() == 77
    assert "source.vhost" in daemon.wait_for("exiting")["detail"]


@pytest.mark.slow
def test_a_passcode_with_stomps_special_characters_logs_in_and_a_missing_right_exits_77(
    rabbitmq, door, daemon_for
):
    allowed, forbidden = rabbitmq.new_queue(), rabbitmq.new_queue()
    user = {"login": allowed.name, "passcode": r"a:b\c\x é"}
    rabbitmq.ctl("add_user", *user.values())
    rabbitmq.ctl("set_permissions", user["login"], "^$", "^$", allowed.name)
    rabbitmq.publish(allowed, b"order")
    assert daemon_for(rabbitmq, allowed, **user).once("--timeout", "10") == 0
    assert door.bodies == [b"order"]
    daemon = daemon_for(rabbitmq, forbidden, **user).start()
    assert daemon.wait() == 77
    assert forbidden.name in daemon.wait_for("exiting")["detail"]


def test_an_exclusive_consumer_is_waited_for_and_is_no_refused_login(rabbitmq, door, daemon_for):
    queue = rabbitmq.new_queue()
    with rabbitmq.channel() as channel:
        channel.basic_consume(queue.name, lambda *_: None, exclusive=True)
        daemon = daemon_for(rabbitmq, queue).start()
        assert "another consumer has the queue to itself" in daemon.wait_for("standby")["detail"]
        assert daemon.command("status").returncode == 0
    rabbitmq.publish(queue, b"order")
    assert door.wait_for_accepted()[0].body == b"order"


def test_a_deleted_queue_is_reported_and_consumed_again_once_it_is_back(rabbitmq, door, daemon_for):
    queue = rabbitmq.new_queue()
    daemon = daemon_for(rabbitmq, queue).start()
    daemon.wait_for("subscribed")
    rabbitmq.delete_queue(queue)
    assert "The queue was deleted" in trouble(daemon)
    assert "Create the queue" in daemon.wait_for("source_unavailable", attempt=2)["detail"]
    with rabbitmq.channel() as channel:
        channel.queue_declare(queue.name, durable=True)
    rabbitmq.publish(queue, b"order")
    assert door.wait_for_accepted()[0].body == b"order"


@pytest.mark.slow
def test_once_does_not_take_a_missing_queue_for_an_empty_one(rabbitmq, daemon_for):
    daemon = daemon_for(rabbitmq, Queue("missing", "/amq/queue/missing"))
    assert daemon.once("--timeout", "2") == 75
    assert "Create the queue" in daemon.wait_for("exiting")["detail"]


@pytest.mark.parametrize(
    ("destination", "remedy"),
    [("/queue/{}", "/amq/queue/NAME"), ("/queues/{}", '"/queue/NAME"')],
    ids=["dlx", "typo"],
)
def test_a_destination_that_rabbitmq_rejects_gets_its_remedy(rabbitmq, daemon_for, destination, remedy):
    queue = rabbitmq.new_queue(dead_letters=True)
    assert remedy in trouble(daemon_for(rabbitmq, Queue(queue.name, destination.format(queue.name))).start())
