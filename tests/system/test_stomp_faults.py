"""The daemon against a scripted broker: faults on demand, and the ways of Artemis."""

import time

import pytest

from connectors.runtime.store import Kind
from gateway_client import MEMORY_GUARD
from rig.scripted_door import Gate
from rig.waiting import wait_until
from tests.sources.stomp.observing import records, stored_bodies
from tests.sources.stomp.scripted_broker import ScriptedBroker, frame, message


@pytest.fixture
def start_scripted(cleanup):
    return lambda **options: cleanup.enter_context(ScriptedBroker(**options))


@pytest.fixture
def scripted(start_scripted):
    return start_scripted()


@pytest.fixture
def consume(start_daemon, door):
    return lambda broker, **source: start_daemon(source=broker.source(**source), door=door.settings())


@pytest.fixture(params=["tcp", "tls"])
def tls(request, certificates):
    return certificates if request.param == "tls" else None


def test_it_asks_for_stomp_1_2_individual_acks_and_a_prefetch_in_each_brokers_words(
    scripted, door, start_daemon
):
    source = scripted.source(subscribe_headers={"selector": "a = 1"})
    start_daemon(source=source, door=door.settings(), delivery={"in_flight": 4})
    session = scripted.subscription()
    assert {"accept-version": "1.2", "host": "/"}.items() <= session.frames[0].headers.items()
    assert {
        "ack": "client-individual",
        "prefetch-count": "4",
        "activemq.prefetchSize": "4",
        "consumer-window-size": "30720",
        "subscription-type": "ANYCAST",
        "selector": "a = 1",
    }.items() <= session.sent("SUBSCRIBE")[0].items()


def test_on_artemis_a_refusal_is_never_nacked_and_a_redelivery_keeps_its_identity(scripted, door, consume):
    door.answer(422, 500, 422)
    consume(scripted, hold_limit="300ms")
    first = scripted.subscription()
    first.send(message("17,4711", b"order", {"redelivered": "false"}))
    second = scripted.subscription(2)
    door.answer(202)
    second.send(message("18,4711", b"order", {"redelivered": "true"}))
    assert second.wait_for_acks(1) == ["ack-18,4711"]
    assert first.acks == first.sent("NACK") == second.sent("NACK") == []
    assert {(post.identity, post.correlation) for post in door.posts} == {("4711", door.posts[0].correlation)}


@pytest.mark.parametrize(
    "words",
    [
        "Security Error occurred: User name [orders] or password is invalid",
        "AMQ229031: Unable to validate user from 127.0.0.1. Username: orders",
    ],
)
def test_a_login_refused_in_the_words_of_artemis_exits_77(start_scripted, consume, words):
    broker = start_scripted(greeting=frame("ERROR", {"message": f"{words} (tried s3cret)"}))
    daemon = consume(broker, login="orders", passcode="s3cret")
    assert daemon.wait() == 77
    assert words in daemon.wait_for("exiting")["detail"]
    assert "s3cret" not in daemon.log


def test_frames_after_doubled_heartbeats_are_all_delivered(scripted, door, consume):
    consume(scripted)
    session = scripted.subscription()
    session.send(b"\n\n" + message("1", b"a") + b"\r\n\r\n" + message("2", b"b") + b"\n\n\n")
    assert session.wait_for_acks(2) == ["ack-1", "ack-2"]
    assert door.bodies == [b"a", b"b"]


def test_a_broker_that_ends_frames_with_a_bare_nul_is_understood(start_scripted, door, consume):
    broker = start_scripted(end=b"\0")
    consume(broker)
    session = broker.subscription()
    session.send(message("1", b"text", {"content-length": None}, end=b"\0"))
    assert session.wait_for_acks(1) == ["ack-1"]
    assert door.bodies == [b"text"]


def test_an_error_ends_the_connection_though_the_broker_keeps_it_open(scripted, door, consume):
    door.answer(gate := Gate())
    daemon = consume(scripted)
    first = scripted.subscription()
    first.send(message("1", b"order"))
    door.wait_for_posts()
    first.send(frame("ERROR", {"message": "Unexpected ACK"}, b"Unexpected ACK received\n\tat org.apache"))
    second = scripted.subscription(2)
    assert daemon.wait_for("source_unavailable")["detail"].endswith(
        "the broker said: Unexpected ACK received."
    )
    gate.release()
    second.send(message("2", b"next"))
    assert second.wait_for_acks(1) == ["ack-2"]
    assert first.acks == []
    wait_until(lambda: scripted.open_connections == 1, "the first connection to close")


def test_a_peer_that_closes_is_noticed_without_heartbeats(start_scripted, consume, tls):
    broker = start_scripted(tls=tls)
    daemon = consume(broker, heartbeat=0)
    broker.subscription()
    broker.cut()
    daemon.wait_for("source_unavailable")
    assert broker.subscription(2).sent("SUBSCRIBE")


def test_a_peer_that_goes_silent_is_left(start_scripted, start_proxy, consume, tls):
    broker = start_scripted(tls=tls, heartbeat="250,250")
    proxy = start_proxy(broker.port)
    daemon = consume(broker, brokers=[proxy.address], heartbeat="250ms")
    daemon.wait_for("subscribed")
    proxy.half_open()
    assert "was silent for" in daemon.wait_for("source_unavailable")["detail"]
    daemon.wait_for("subscribed", times=2)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ({"greeting": b""}, "no answer within 0.5 s"),
        ({"ignored": ["SUBSCRIBE"]}, "no answer within 0.5 s"),
        ({"greeting": b"HTTP/1.1 400 Bad Request\r\n\r\n"}, "not STOMP"),
        ({"greeting": frame("CONNECTED", {"version": "1.1"})}, "does not speak STOMP 1.2"),
    ],
    ids=["mute", "no receipt", "http", "old"],
)
def test_a_peer_that_is_no_working_broker_is_named_and_tried_again(start_scripted, consume, script, words):
    daemon = consume(start_scripted(**script), connect_timeout="500ms")
    daemon.wait_for("source_unavailable", attempt=2)
    assert any(words in event["detail"] for event in daemon.events("source_unavailable"))


def test_sigterm_while_connecting_to_a_mute_broker_exits_0(start_scripted, consume):
    broker = start_scripted(greeting=b"")
    daemon = consume(broker, connect_timeout="1h")
    wait_until(lambda: broker.sessions and broker.sessions[0].frames, "CONNECT")
    assert daemon.stop() == 0


@pytest.mark.slow
def test_sigterm_does_not_wait_for_ever_for_a_goodbye(start_scripted, consume):
    broker = start_scripted(ignored=["DISCONNECT"])
    daemon = consume(broker, connect_timeout="1h")
    daemon.wait_for("subscribed")
    assert daemon.stop() == 0
    assert broker.subscription().sent("DISCONNECT")


@pytest.mark.slow
def test_a_slow_message_counts_as_life_even_ahead_of_the_subscriptions_receipt(start_scripted, door, consume):
    broker = start_scripted(heartbeat="250,250", ignored=["SUBSCRIBE"])
    consume(broker, heartbeat="250ms", connect_timeout="1s")
    session = broker.subscription()
    session.send(message("1", b"", {"content-length": 40}, end=b""))
    for _ in range(40):
        session.send(b"x")
        time.sleep(0.05)  # the fault itself: a link that takes longer than either deadline
    session.send(b"\0\n")
    assert session.wait_for_acks(1) == ["ack-1"]
    assert (door.bodies, broker.connections) == ([b"x" * 40], 1)


@pytest.mark.slow
def test_once_does_not_take_a_stalled_connection_for_an_empty_queue(start_scripted, door, make_daemon):
    broker = start_scripted(ignored=["ABORT"])
    assert make_daemon(source=broker.source(), door=door.settings()).once("--timeout", "2") == 75


@pytest.mark.parametrize(
    ("length", "body", "words"),
    [
        (2, b"hello", "does not end where its content-length header says"),
        (500, b"hello", "shorter than its content-length header says"),
        (None, b"hel\0lo", "NUL in its body"),
    ],
    ids=["longer", "shorter", "nul"],
)
def test_a_frame_that_cannot_be_read_exactly_holds_the_queue_unposted(
    scripted, door, consume, length, body, words
):
    daemon = consume(scripted)
    session = scripted.subscription()
    session.send(message("1", body, {"content-length": length}))
    assert words in daemon.wait_for("failed", identity="1")["detail"]
    session.send(message("2", b"next"))
    daemon.wait_for("failed", attempt=4)
    assert daemon.stop() == 0
    assert door.posts == session.acks == []
    assert stored_bodies(daemon, Kind.COPY) == [body]


def test_the_copy_of_an_unreadable_frame_is_never_posted_even_if_it_came_during_a_pause(
    scripted, door, consume
):
    daemon = consume(scripted)
    session = scripted.subscription()
    assert daemon.command("pause").returncode == 0
    session.send(message("1", b"hello", {"content-length": 2}))
    daemon.wait_for("picked_up")
    session.hang_up()
    daemon.wait_for("withdrawn")
    assert daemon.command("resume").returncode == 0
    second = scripted.subscription(2)
    second.send(message("2", b"next"))
    second.wait_for_acks(1)
    assert door.bodies == [b"next"]
    assert stored_bodies(daemon, Kind.PARKED) == [b"hello"]


@pytest.mark.slow
def test_a_body_over_the_memory_guard_is_held_with_a_copy_and_never_loaded(scripted, door, consume):
    daemon = consume(scripted)
    session, piece = scripted.subscription(), bytes(range(256)) * 4096
    size = MEMORY_GUARD + len(piece)
    session.send(message("1", b"", {"content-length": size}, end=b""))
    for _ in range(size // len(piece)):
        session.send(piece)
    session.send(b"\0\n")
    daemon.wait_for("too_large", size=size)
    with open(f"/proc/{daemon.pid}/status") as status:
        peak_kib = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    assert peak_kib * 1024 < MEMORY_GUARD
    assert [(copy.size, copy.has_body) for copy in records(daemon, Kind.COPY)] == [(size, True)]
    assert door.posts == session.acks == []
