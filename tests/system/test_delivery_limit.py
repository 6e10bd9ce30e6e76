"""The daemon never makes a quorum queue drop a message of which it has no copy."""

import resource
import signal

import pytest

from connectors.runtime.store import Kind
from rig.brokers import Message
from rig.scripted_door import Gate, Silence
from rig.waiting import wait_until
from tests.sources.stomp.observing import is_store_empty, prefetches, stored_bodies
from tests.system.operating import done, state_becomes, status_of

MIB = 1024 * 1024


def numbered(count, size=8):
    return [(b"%04d" % number).ljust(size, b".") for number in range(count)]


def publish(rabbitmq, bodies, limit):
    queue = rabbitmq.new_queue(quorum=True, delivery_limit=limit, dead_letters=True)
    for body in bodies:
        rabbitmq.publish(queue, body, id=body[:4].decode())
    return queue


def arrived(door):
    return sorted({post.identity for post in door.accepted})


def assert_all_arrive(daemon, door, count):
    door.answer(202)
    assert daemon.once() == 0
    assert arrived(door) == [f"{number:04}" for number in range(count)]
    assert is_store_empty(daemon)


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize(("order_by", "limit"), [(None, 1), ("message-id", 2)])
def test_what_is_prefetched_beyond_the_memory_bound_outlasts_restarts(
    rabbitmq, door, make_daemon, ending, order_by, limit
):
    queue = publish(rabbitmq, numbered(10, 15 * MIB), limit)
    door.answer(503)
    source = rabbitmq.source(queue, **({"order_by": order_by} if order_by else {}))
    daemon = make_daemon(source=source, door=door.settings(), delivery={"in_flight": 10})
    for _ in range(limit + 3):
        daemon.start().wait_for("unavailable")
        daemon.signal(ending)
        daemon.wait()
        rabbitmq.wait_for_consumers(queue, 0)
    door.answer(202)
    daemon.start().process.wait_until(lambda: len(arrived(door)) == 10, "every message", 90)
    assert daemon.stop() == 0
    assert_all_arrive(daemon, door, 10)


@pytest.mark.slow
def test_the_message_that_comes_during_a_stop_is_copied(rabbitmq, door, make_daemon):
    queue = publish(rabbitmq, numbered(4), limit=1)
    daemon = make_daemon(source=rabbitmq.source(queue), door=door.settings(), delivery={"in_flight": 4})
    door.answer(Silence())
    daemon.start()
    door.wait_for_posts(4)
    daemon.kill()

    door.answer(gate := Gate())
    daemon.start()
    door.wait_for_posts(5)
    daemon.signal(signal.SIGTERM)
    gate.release()
    assert daemon.wait() == 0
    wait_until(lambda: rabbitmq.ready(queue.dead_letters), "the broker to drop the next message")
    assert_all_arrive(daemon, door, 4)


@pytest.mark.slow
@pytest.mark.parametrize("quorum", [True, False])
def test_after_a_crash_it_takes_one_at_a_time_only_while_that_is_needed(
    rabbitmq, door, make_daemon, start_proxy, quorum
):
    queue, proxy = rabbitmq.new_queue(quorum=quorum), start_proxy(rabbitmq.port, record=True)
    bodies = numbered(40)
    rabbitmq.publish_many(queue, [Message(body, body[:4].decode()) for body in bodies])
    source = rabbitmq.source(queue, brokers=[proxy.address])
    daemon = make_daemon(source=source, door=door.settings(), delivery={"in_flight": 8})
    door.answer(Silence())
    daemon.start()
    door.wait_for_posts(8)
    daemon.kill()
    assert_all_arrive(daemon, door, 40)
    assert (sorted(door.bodies), daemon.once()) == (bodies, 0)
    assert prefetches(proxy) == [8, 1, 8, 8]


@pytest.mark.slow
def test_it_takes_one_at_a_time_while_a_dead_connection_may_still_have_messages(
    rabbitmq, door, make_daemon, start_proxy
):
    queue, proxy = publish(rabbitmq, numbered(8), limit=1), start_proxy(rabbitmq.port, record=True)
    source = rabbitmq.source(queue, brokers=[proxy.address], heartbeat="2s")
    daemon = make_daemon(source=source, door=door.settings(), delivery={"in_flight": 8})
    door.answer(Silence())
    daemon.start()
    door.wait_for_posts(8)
    proxy.half_open()
    daemon.kill()

    door.answer(Gate())
    daemon.start()
    door.wait_for_posts(9)
    assert prefetches(proxy) == [8, 1]


def test_without_room_for_a_copy_it_does_not_subscribe_until_there_is(
    rabbitmq, door, make_daemon, mount_disk
):
    disk = mount_disk(16 * MIB)
    queue = publish(rabbitmq, numbered(1, 2 * MIB), limit=1)
    door.answer(503)
    daemon = make_daemon(
        source=rabbitmq.source(queue), door=door.settings(), state_dir=str(disk.folder / "state")
    )
    with disk.leaving(MIB):
        daemon.start().wait_for("unavailable")
        assert daemon.stop() == 75
        assert "without a safety copy" in daemon.events("exiting")[0]["detail"]
        assert "Not subscribing" in status_of(daemon)[0]["detail"]
        for _ in range(3):
            daemon.start().wait_for("not_subscribing")
            daemon.stop()
        status, code = state_becomes(daemon.start(), "source unavailable")
        assert (code, "Free some space" in status["detail"], rabbitmq.ready(queue)) == (2, True, 1)
        door.answer(202)
    door.wait_for_accepted()


def test_an_operator_can_spend_a_delivery_although_there_is_no_room(rabbitmq, door, make_daemon, mount_disk):
    disk = mount_disk(MIB)
    queue = publish(rabbitmq, numbered(3, 2 * MIB), limit=1)
    door.answer(503)
    daemon = make_daemon(
        source=rabbitmq.source(queue), door=door.settings(), state_dir=str(disk.folder / "state")
    )
    state_becomes(daemon.start(), "state unwritable")
    daemon.stop()
    door.answer(202)
    daemon.start().wait_for("not_subscribing")
    done(daemon, "retry")
    door.wait_for_accepted(3)


def test_a_message_that_does_not_fit_in_memory_stops_the_subscribing(rabbitmq, door, start_daemon):
    queue = publish(rabbitmq, [], limit=1)
    daemon = start_daemon(source=rabbitmq.source(queue), door=door.settings(), delivery={"in_flight": 8})
    daemon.wait_for("subscribed")
    with open(f"/proc/{daemon.pid}/statm") as statm:
        in_use = int(statm.read().split()[0]) * resource.getpagesize()
    resource.prlimit(daemon.pid, resource.RLIMIT_AS, (in_use + 12 * MIB, resource.RLIM_INFINITY))
    rabbitmq.publish_many(queue, [Message(bytes(15 * MIB), "0000"), Message(b"small", "0001")])
    assert "more memory" in daemon.wait_for("not_subscribing")["detail"]

    daemon.restart().wait_for("not_subscribing")
    done(daemon, "retry")
    door.wait_for_accepted(2)
    assert rabbitmq.ready(queue.dead_letters) == 0


@pytest.mark.parametrize("passed", [0, 100_000], ids=["before its first byte", "in its body"])
def test_a_message_that_ends_each_connection_stops_the_subscribing(
    rabbitmq, door, start_daemon, start_proxy, passed
):
    bodies = [b"0000 poison".ljust(MIB, b"."), *numbered(6)[1:]]
    queue, proxy = publish(rabbitmq, bodies, limit=4), start_proxy(rabbitmq.port)
    proxy.cut_at(b"amqp-message-id:0000", after=passed)
    source = rabbitmq.source(queue, brokers=[proxy.address])
    daemon = start_daemon(source=source, door=door.settings(), delivery={"in_flight": 8})
    assert "doorstep retry" in daemon.wait_for("not_subscribing")["detail"]
    daemon.restart().wait_for("not_subscribing")
    assert (rabbitmq.ready(queue.dead_letters), stored_bodies(daemon, Kind.PARKED)) == (0, [])

    proxy.cut_at(None)
    done(daemon, "retry")
    wait_until(lambda: len(arrived(door)) == 6, "every message")


@pytest.mark.parametrize("fault", ["cut", "kill"])
def test_trouble_on_an_empty_queue_does_not_stop_the_subscribing(
    rabbitmq, door, start_daemon, start_proxy, fault
):
    queue, proxy = publish(rabbitmq, [], limit=1), start_proxy(rabbitmq.port)
    source = rabbitmq.source(queue, brokers=[proxy.address])
    daemon = start_daemon(source=source, door=door.settings())
    for turn in range(1, 6):
        daemon.wait_for("subscribed", times=turn if fault == "cut" else 1)
        if fault == "cut":
            proxy.cut()
        else:
            daemon.kill()
            daemon.start()
    rabbitmq.publish(queue, b"order")
    door.wait_for_accepted()


def test_a_queue_that_does_not_count_is_tried_however_often_a_message_is_cut_off(
    rabbitmq, door, start_daemon, start_proxy
):
    queue, proxy = rabbitmq.new_queue(), start_proxy(rabbitmq.port)
    rabbitmq.publish(queue, bytes(MIB), id="0000")
    proxy.cut_at(b"amqp-message-id:0000", after=100_000)
    start_daemon(source=rabbitmq.source(queue, brokers=[proxy.address]), door=door.settings())
    wait_until(lambda: proxy.connections > 6, "several tries")
    proxy.cut_at(None)
    door.wait_for_accepted()


@pytest.mark.slow
@pytest.mark.parametrize("stalled", [False, True], ids=["slow", "stalled"])
def test_a_stop_waits_for_its_acknowledgements_behind_large_messages(
    rabbitmq, door, start_daemon, start_proxy, stalled
):
    queue, proxy = rabbitmq.new_queue(), start_proxy(rabbitmq.port)
    for body in numbered(7, 15 * MIB):
        rabbitmq.publish(queue, body)
    proxy.throttle(20_000_000)
    door.answer(gate := Gate())
    source = rabbitmq.source(queue, brokers=[proxy.address])
    daemon = start_daemon(source=source, door=door.settings(), delivery={"in_flight": 10})
    door.wait_for_posts(2)
    if stalled:
        proxy.stall()
    daemon.signal(signal.SIGTERM)
    gate.release()
    assert daemon.wait() == 0
    assert len(daemon.events("acks_unconfirmed")) == stalled
    if not stalled:
        rabbitmq.wait_for_consumers(queue, 0)
        assert rabbitmq.ready(queue) == 7 - len(door.accepted) < 7


@pytest.mark.slow
def test_large_messages_do_not_repeat_for_ever_while_the_broker_is_too_busy_to_hear_heartbeats(
    rabbitmq, door, start_daemon, start_proxy
):
    queue, proxy = rabbitmq.new_queue(), start_proxy(rabbitmq.port)
    for body in numbered(12, 8 * MIB):
        rabbitmq.publish(queue, body, id=body[:4].decode())
    proxy.throttle(20_000_000)
    source = rabbitmq.source(queue, brokers=[proxy.address], heartbeat="1s")
    daemon = start_daemon(source=source, door=door.settings(), delivery={"in_flight": 12})

    wait_until(lambda: len(arrived(door)) == 12 and status_of(daemon)[0]["state"] == "idle", "an end", 90)
    assert (daemon.stop(), rabbitmq.drain(queue)) == (0, [])
    assert daemon.events("prefetch_lowered")
