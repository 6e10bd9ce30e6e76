"""What a STOMP connector can tell of a standby on each real broker, and that finding out harms nothing."""

from contextlib import closing

import httpx
import pytest

from rig.brokers import Message
from rig.ports import HOST, Ports
from rig.scripted_door import Gate
from rig.waiting import wait_until
from tests.system.operating import done, state_becomes, status_of

pytestmark = pytest.mark.broker

EXCLUSIVE = {"activemq.exclusive": True}
BLIND = "does not tell its backlog, or whether another consumer is being served"


@pytest.fixture
def join(make_daemon, door, cleanup):
    ports = cleanup.enter_context(closing(Ports()))

    def join(name, broker, queue, first_event="subscribed", **source):
        http = {"listen": f"{HOST}:{ports.reserve()}"}
        door_table = door.settings(journal_path="")
        daemon = make_daemon(name=name, source=broker.source(queue, **source), door=door_table, http=http)
        daemon.start().wait_for(first_event)
        return daemon

    return join


def get(daemon, path):
    return httpx.get(f"http://{daemon.config['http']['listen']}{path}", trust_env=False)


def assert_healthy_standby(daemon, words):
    status, code = state_becomes(daemon, "standby")
    assert (code, words in status["detail"], status["next_step"]) == (0, True, "")
    assert (get(daemon, "/readyz").status_code, get(daemon, "/readyz").text) == (200, "standby\n")
    assert 'state="standby"} 1.0' in get(daemon, "/metrics").text


def wait_for_looks(activemq, queue, count):
    """The broker's log has each browser that has come and gone. No other consumer leaves in these tests."""

    def looks():
        lines = activemq.log.splitlines()
        return sum("removing consumer" in line and line.endswith(queue.name) for line in lines)

    wait_until(lambda: looks() >= count, f"{count} looks into the queue")


@pytest.mark.slow
def test_activemq_shows_a_standby_which_takes_over_with_every_message_untouched(activemq, door, join):
    queue, source = activemq.new_queue(), {"subscribe_headers": EXCLUSIVE, "forward_headers": ["redelivered"]}
    bodies = [b"x" * 3_000_000, *(b"%d" % number for number in range(50))]
    door.answer(Gate(), 202)
    active = join("a", activemq, queue, **source)
    activemq.publish(queue, bodies[0])
    door.wait_for_posts()
    standby = join("b", activemq, queue, **source)
    activemq.publish_many(queue, bodies[1:])

    assert_healthy_standby(standby, "gives none to this exclusive consumer")
    assert status_of(active)[0]["state"] == "flowing"
    active.kill()

    door.wait_for_accepted(len(bodies))
    assert door.bodies == bodies
    assert "redelivered" not in door.accepted[-1].headers
    assert state_becomes(standby, "idle")[0]["delivered"] == len(bodies)
    assert (standby.stop(), activemq.drain(queue)) == (0, [])


@pytest.mark.slow
def test_a_look_leaves_no_mark_on_a_waiting_message(activemq, join):
    queue = activemq.new_queue()
    with activemq.connect() as other:
        subscription = {"id": "0", "destination": queue.destination, "ack": "client-individual"}
        other.request("SUBSCRIBE", subscription | {"activemq.exclusive": "true"})
        activemq.publish_many(queue, [b"first", b"second"])
        standby = join("b", activemq, queue, subscribe_headers=EXCLUSIVE)
        state_becomes(standby, "standby")

        activemq.publish(queue, b"third")
        frames = [other.receive() for _ in range(3)]
        for frame in frames:
            other.request("ACK", {"id": frame.headers["ack"]})

        assert [frame.body for frame in frames] == [b"first", b"second", b"third"]
        assert not any("redelivered" in frame.headers for frame in frames)
        assert BLIND in state_becomes(standby, "idle")[0]["detail"]  # An empty queue tells nothing.
    assert (standby.stop(), activemq.drain(queue)) == (0, [])


@pytest.mark.slow
def test_what_its_selector_leaves_does_not_make_it_a_standby(activemq, join):
    queue = activemq.new_queue()
    activemq.publish_many(queue, [Message(b"not ours", "1", {"region": "south"})])
    daemon = join("a", activemq, queue, subscribe_headers=EXCLUSIVE | {"selector": "region = 'north'"})

    wait_for_looks(activemq, queue, 2)

    assert (status_of(daemon)[0]["state"], daemon.events("standby")) == ("idle", [])
    assert 'state="standby"} 0.0' in get(daemon, "/metrics").text
    assert (daemon.stop(), activemq.drain(queue)) == (0, [b"not ours"])


@pytest.mark.slow
def test_rabbitmq_shows_a_standby_while_it_has_an_exclusive_consumer(rabbitmq, door, join, make_daemon):
    queue = rabbitmq.new_queue()
    with rabbitmq.channel() as channel:
        channel.basic_consume(queue.name, lambda *_: None, exclusive=True)
        standby = join("b", rabbitmq, queue, "standby")
        assert_healthy_standby(standby, "another consumer has the queue to itself")
        once = make_daemon(name="c", source=rabbitmq.source(queue), door=door.settings())
        assert once.once("--timeout", "1") == 75
    rabbitmq.publish(queue, b"order")

    assert door.wait_for_accepted()[0].body == b"order"
    state_becomes(standby, "idle")
    assert (len(standby.events("standby")), standby.events("source_unavailable")) == (1, [])


def test_it_is_a_standby_only_if_it_is_one_for_every_queue(rabbitmq, make_daemon, door):
    taken, free = rabbitmq.new_queue(), rabbitmq.new_queue()
    source = rabbitmq.source(free, queues=[taken.destination, free.destination]) | {"queue": None}
    with rabbitmq.channel() as channel:
        channel.basic_consume(taken.name, lambda *_: None, exclusive=True)
        daemon = make_daemon(source=source, door=door.settings()).start()
        daemon.wait_for("standby")

        assert f"standby for {taken.destination}" in state_becomes(daemon, "idle")[0]["detail"]


@pytest.mark.parametrize("quorum", [False, True], ids=["classic", "quorum"])
def test_behind_a_single_active_consumer_it_says_what_it_cannot_tell(rabbitmq, door, join, quorum):
    queue = rabbitmq.new_queue(quorum=quorum, arguments={"x-single-active-consumer": True})
    door.answer(Gate())
    _, standby = (join(name, rabbitmq, queue) for name in "ab")
    rabbitmq.publish_many(queue, [b"first", b"second"])
    door.wait_for_posts()

    assert state_becomes(standby, "idle")[1] == 0
    assert BLIND in done(standby, "status")
    assert 'state="standby"' not in get(standby, "/metrics").text
