"""`order_by`: order within a key, keys side by side, and a refusal that holds its key alone."""

import random
import time
from collections import defaultdict

import pytest

from connectors.runtime.store import Kind
from rig.brokers import Message
from rig.scripted_door import Gate
from rig.waiting import wait_until
from tests.sources.stomp.observing import is_store_empty, records, refusing


def orders(keys, count):
    return [f"{key}_{number:04}".encode() for number in range(count) for key in keys]


def by_key(bodies):
    """First arrivals only."""
    lines = defaultdict(list)
    for body in dict.fromkeys(bodies):
        lines[body.partition(b"_")[0]].append(body)
    return lines


def wait_for_all(door, bodies):
    wait_until(lambda: set(door.bodies) >= set(bodies), "the door to accept them all")


def publish(broker, queue, bodies):
    messages = [
        Message(body, body.decode(), {"customer": body.decode().partition("_")[0]}) for body in bodies
    ]
    broker.publish_many(queue, messages)


@pytest.fixture
def from_files(make_daemon, inbox, door):
    def daemon_with(bodies, in_flight):
        for body in bodies:
            inbox.put(body.decode(), body)
        source = inbox.source(after="delete", order_by="^([^_]+)_")
        return make_daemon(source=source, door=door.settings(), delivery={"in_flight": in_flight})

    return daemon_with


@pytest.fixture
def from_queue(make_daemon, door):
    def daemon_with(broker, queue, bodies, in_flight, **source):
        publish(broker, queue, bodies)
        source = broker.source(queue, order_by="customer", **source)
        return make_daemon(source=source, door=door.settings(), delivery={"in_flight": in_flight})

    return daemon_with


@pytest.fixture(
    params=["file", *(pytest.param(name, marks=pytest.mark.broker) for name in ("rabbitmq", "activemq"))]
)
def daemon_with(request, from_files, from_queue):
    if request.param == "file":
        return from_files
    broker = request.getfixturevalue(request.param)
    return lambda bodies, in_flight: from_queue(broker, broker.new_queue(), bodies, in_flight)


def test_keys_go_side_by_side_and_each_keeps_its_order_through_uneven_answers(daemon_with, door):
    chance, bodies = random.Random(1), orders("abcd", 60)

    def uneven(_):
        time.sleep(chance.random() / 200)
        return chance.choices([202, 422, 503], [20, 1, 1])[0]

    door.answer(gate := Gate())
    daemon_with(bodies, 8).start()
    assert sorted(post.body for post in door.wait_for_posts(4)) == bodies[:4]
    gate.release(uneven)
    wait_for_all(door, bodies)

    assert by_key(door.bodies) == by_key(bodies)
    for line in by_key(bodies).values():
        posted = [post.body for post in door.posts if post.body in line]
        assert posted == sorted(posted)


@pytest.mark.parametrize("in_flight", [1, 4])
def test_a_refused_message_holds_its_key_alone(daemon_with, door, in_flight):
    bodies = orders("abc", 40)
    door.answer(refusing(b"a_0001"))
    daemon = daemon_with(bodies, in_flight).start()
    wait_for_all(door, [body for body in bodies if not body.startswith(b"a")])
    daemon.wait_for("refused")
    assert {post.body for post in door.posts if post.body.startswith(b"a")} == {b"a_0000", b"a_0001"}

    assert daemon.command("park").returncode == 0
    bodies.remove(b"a_0001")
    wait_for_all(door, bodies)
    assert by_key(door.bodies) == by_key(bodies)


def test_any_number_of_files_may_wait_behind_a_held_one_and_some_may_vanish(from_files, inbox, door):
    bodies = orders("a", 600) + orders("b", 2)
    door.answer(refusing(bodies[0]))
    from_files(bodies, 2).start()
    wait_for_all(door, bodies[-2:])

    for body in reversed(bodies[:3]):
        (inbox.path / body.decode()).unlink()
    inbox.wait_for_names()
    assert by_key(door.bodies) == by_key(bodies[3:])


def test_once_waits_for_followers_and_names_without_a_key_share_one(from_files, door):
    bodies = [*orders("a", 20), b"x", b"y", b"z"]
    door.answer(lambda post: time.sleep(0.05 if post.body == b"x" else 0) or 202)
    assert from_files(bodies, 8).once() == 0
    answered = sorted(door.accepted, key=lambda post: post.answered_at)
    assert sorted(door.bodies) == bodies
    assert [post.body for post in answered if b"_" not in post.body] == [b"x", b"y", b"z"]


def test_a_glob_for_a_pattern_is_refused_with_an_example(make_daemon, inbox, door):
    result = make_daemon(source=inbox.source(order_by="*_"), door=door.settings()).command("check")
    assert result.returncode == 78
    assert "source.order_by: is not a regular expression" in result.stderr


@pytest.mark.slow
def test_give_backs_keep_the_order_and_other_keys_moving(broker, from_queue, door):
    queue, bodies = broker.new_queue(), orders("ab", 10)
    door.answer(refusing(b"a_0000"))
    daemon = from_queue(broker, queue, bodies, 2, hold_limit="300ms").start()
    daemon.wait_for("given_back", times=3)
    publish(broker, queue, [b"c_0000"])
    wait_for_all(door, [b"c_0000"])

    door.answer(202)
    wait_for_all(door, bodies)
    assert by_key(door.bodies) == by_key([*bodies, b"c_0000"])


@pytest.mark.slow
def test_followers_that_a_quorum_queue_drops_go_in_order_from_their_copies(rabbitmq, from_queue, door):
    queue, bodies = rabbitmq.new_queue(quorum=True, delivery_limit=3, dead_letters=True), orders("ab", 10)
    door.answer(refusing(b"a_0000"))
    daemon = from_queue(rabbitmq, queue, bodies, 2, hold_limit="1500ms").start()
    wait_for_all(door, bodies[1:])

    assert rabbitmq.ready(queue.dead_letters) == 10
    assert [record.identity for record in records(daemon, Kind.PARKED)] == ["a_0000"]
    assert by_key(door.bodies) == by_key(bodies[1:])


def test_an_outage_tries_no_copy_that_waits_behind_a_refused_one(rabbitmq, from_queue, door):
    bodies = [b"a_0000", b"a_0001", b"b_0000"]
    door.answer(lambda post: 422 if post.body == b"a_0000" else 503)
    daemon = from_queue(rabbitmq, rabbitmq.new_queue(), bodies, 2, hold_limit="300ms").start()
    daemon.wait_for("withdrawn", times=3)
    door.wait_for_posts(len(door.posts) + 5)
    assert b"a_0001" not in [post.body for post in door.posts]

    door.answer(202)
    wait_for_all(door, bodies)
    wait_until(lambda: is_store_empty(daemon), "the copies to be removed")


@pytest.mark.slow
def test_followers_beyond_the_memory_bound_are_copied_before_a_quorum_queue_drops_them(
    rabbitmq, from_queue, door
):
    queue = rabbitmq.new_queue(quorum=True, delivery_limit=2, dead_letters=True)
    bodies = [b"a_%04d" % number for number in range(10)]
    headers = {"customer": "a"}
    rabbitmq.publish_many(queue, [Message(body.ljust(9 << 20), body.decode(), headers) for body in bodies])
    door.answer(lambda post: 422 if post.body.startswith(bodies[0]) else 202)
    daemon = from_queue(rabbitmq, queue, [], 2, hold_limit="1s").start()

    wait_until(lambda: len(door.bodies) >= 9, "the followers to arrive", 90)
    assert daemon.stop() == 0
    assert [body[:6] for body in door.bodies] == bodies[1:]
    assert rabbitmq.ready(queue.dead_letters) == 10
