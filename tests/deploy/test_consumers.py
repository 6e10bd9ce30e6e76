"""Several daemons on one queue, on each real broker: what docs/operating/scaling.md says."""

import json
import signal
from collections import Counter

import pytest

from rig.brokers import Message
from rig.scripted_door import Gate
from rig.waiting import wait_until

KINDS = ["classic", "quorum", "activemq"]


class Team:
    """Daemons on one new queue. A message's body is its number."""

    def __init__(self, broker, queue, source, door, make_daemon):
        self.broker, self.queue, self.door = broker, queue, door
        self._source, self._make_daemon = source, make_daemon

    def make(self, name, in_flight=1, **source):
        source = self.broker.source(self.queue, **self._source, **source)
        door = self.door.settings(journal_path="")
        return self._make_daemon(name=name, source=source, door=door, delivery={"in_flight": in_flight})

    def join(self, names, **options):
        """One after the other, so that the first is the active one."""
        daemons = [self.make(name, **options) for name in names]
        for daemon in daemons:
            daemon.start().wait_for("subscribed")
        return daemons

    def publish(self, numbers, headers=lambda number: {}):
        messages = (Message(b"%d" % number, f"order-{number}", headers(number)) for number in numbers)
        self.broker.publish_many(self.queue, messages)

    def arrived(self, by=None):
        return [int(post.body) for post in self.door.accepted if by in (None, sender(post))]

    def wait_for(self, number):
        wait_until(lambda: number in self.arrived(), f"message {number}")

    def left_after_stopping(self, daemons):
        assert [daemon.stop() for daemon in daemons] == [0] * len(daemons)
        return self.broker.drain(self.queue)


@pytest.fixture(params=[pytest.param(kind, marks=pytest.mark.broker) for kind in KINDS])
def kind(request):
    return request.param


@pytest.fixture
def make_team(request, kind, door, make_daemon):
    def make_team(*, exclusive):
        if kind == "activemq":
            broker = request.getfixturevalue("activemq")
            source = {"subscribe_headers": {"activemq.exclusive": True}} if exclusive else {}
            return Team(broker, broker.new_queue(), source, door, make_daemon)
        broker = request.getfixturevalue("rabbitmq")
        queue = broker.new_queue(
            quorum=kind.startswith("quorum"),
            delivery_limit=-1 if kind == "quorum without a limit" else None,
            arguments={"x-single-active-consumer": True} if exclusive else {},
        )
        return Team(broker, queue, {}, door, make_daemon)

    return make_team


@pytest.fixture
def competing(make_team):
    return make_team(exclusive=False)


@pytest.fixture
def exclusive(make_team):
    return make_team(exclusive=True)


def sender(post):
    return post.headers["x-connector"]


def status(daemon):
    return json.loads(daemon.command("status", "--json").stdout)[0]


# Competing consumers


@pytest.mark.timeout(600)
def test_four_consumers_deliver_20000_messages_each_once(competing, door):
    daemons = competing.join("abcd", in_flight=16)

    competing.publish(range(20_000))
    door.wait_for_accepted(20_000, timeout=480)

    assert competing.left_after_stopping(daemons) == []
    assert sorted(competing.arrived()) == list(range(20_000))
    assert {sender(post) for post in door.accepted} == set("abcd")


def test_a_competitor_overtakes_a_slow_message_and_takes_it_over_after_a_crash(competing, door):
    door.answer(Gate(), 202)
    [first] = competing.join("a")
    competing.publish(range(10))
    door.wait_for_posts()
    [second] = competing.join("b")
    door.wait_for_accepted(9)

    first.kill()
    door.wait_for_accepted(10)

    assert competing.left_after_stopping([second]) == []
    assert competing.arrived() == [*range(1, 10), 0]


@pytest.mark.broker
@pytest.mark.parametrize("kind", ["activemq"])
def test_a_message_group_stays_with_one_competitor_and_in_order(competing, door):
    competing.join("ab")

    competing.publish(range(200), lambda number: {"JMSXGroupID": f"customer-{number % 5}"})
    door.wait_for_accepted(200)

    assert {sender(post) for post in door.accepted} == set("ab")
    for group in range(5):
        posts = [post for post in door.accepted if int(post.body) % 5 == group]
        assert [int(post.body) for post in posts] == list(range(group, 200, 5))
        assert len(set(map(sender, posts))) == 1


# An exclusive consumer with a standby


@pytest.mark.broker
@pytest.mark.parametrize("kind", [*KINDS, "quorum without a limit"])
def test_a_standby_takes_over_in_order_after_a_crash_in_mid_request(exclusive, door):
    door.answer(*[202] * 100, Gate(), 202)
    active, standby = exclusive.join("ab")
    exclusive.publish(range(200))
    door.wait_for_posts(101)

    active.kill()
    door.wait_for_accepted(200)

    assert exclusive.left_after_stopping([standby]) == []
    assert (exclusive.arrived("a"), exclusive.arrived("b")) == (list(range(100)), list(range(100, 200)))
    assert door.posts[100].identity == door.posts[101].identity == "order-100"


def test_a_rolling_restart_keeps_the_order_of_first_arrivals(exclusive, door):
    first, second = exclusive.join("ab")
    for turn, active in enumerate([first, second]):
        exclusive.publish(range(turn * 300, turn * 300 + 300))
        exclusive.wait_for(turn * 300)
        active.restart().wait_for("subscribed")
        exclusive.wait_for(turn * 300 + 299)
    exclusive.publish([600])
    exclusive.wait_for(600)

    assert exclusive.left_after_stopping([first, second]) == []
    assert list(dict.fromkeys(exclusive.arrived())) == list(range(601))
    assert len(exclusive.arrived()) <= 603  # Each stop may leave a copy of a message that had just come.
    assert {0, 600} <= set(exclusive.arrived("a"))
    assert 300 in exclusive.arrived("b")


def test_a_standby_takes_over_from_a_frozen_daemon(exclusive, door):
    active, _ = exclusive.join("ab", heartbeat="2s")
    active.signal(signal.SIGSTOP)

    exclusive.publish(range(5))
    door.wait_for_accepted(5)

    assert exclusive.arrived("b") == list(range(5))


def test_once_exits_0_as_a_standby_and_only_activemq_lets_a_daemon_tell(exclusive, door, kind):
    door.answer(Gate())
    _, standby = exclusive.join("ab")
    exclusive.publish(range(5))
    door.wait_for_posts()

    assert exclusive.make("c").once() == 0
    state = "standby" if kind == "activemq" else "idle"
    wait_until(lambda: status(standby)["state"] == state, f"the state to be {state}")
    assert len(door.posts) == 1


# Safety copies


def test_a_copy_is_parked_when_the_standby_has_delivered_its_message(exclusive, door):
    door.answer(lambda post: 503 if sender(post) == "a" else 202)
    first, _ = exclusive.join("ab")
    exclusive.publish(range(5))
    first.wait_for("unavailable")
    first.stop()
    door.wait_for_accepted(5)

    door.answer(202)
    assert "another consumer" in first.start().wait_for("parked")["detail"]
    assert exclusive.arrived() == [0, 1, 2, 3, 4]


def test_after_a_long_outage_first_arrivals_keep_their_order(exclusive, door, kind):
    door.answer(503)
    daemons = exclusive.join("ab", hold_limit="1s")
    exclusive.publish(range(5))
    for daemon in daemons:
        daemon.wait_for("withdrawn")

    door.answer(202)
    exclusive.wait_for(4)
    wait_until(lambda: not any(status(daemon)["safety_copies"] for daemon in daemons), "the copies to go")

    assert exclusive.left_after_stopping(daemons) == []
    (first, times), *others = Counter(exclusive.arrived()).items()
    assert (first, others) == (0, [(1, 1), (2, 1), (3, 1), (4, 1)])
    assert times <= (3 if kind == "quorum" else 1)  # Only a queue that counts has its copies posted.


@pytest.mark.parametrize("is_exclusive", [True, False], ids=["standby", "competing"])
def test_a_refused_message_changes_hands_and_leaves_a_parked_copy_behind(make_team, door, is_exclusive):
    team = make_team(exclusive=is_exclusive)
    door.answer(lambda post: 422 if sender(post) == "a" else 202)
    second = team.make("b")
    [first] = team.join("a", hold_limit="1s")
    team.publish([0])
    first.wait_for("refused")

    second.start().wait_for("delivered")
    first.wait_for("parked")

    assert (team.arrived(), status(first)["parked"], status(second)["parked"]) == ([0], 1, 0)


def test_a_refused_message_holds_the_queue_for_the_standby_too(exclusive, door):
    door.answer(lambda post: 422 if post.body == b"1" else 202)
    daemons = exclusive.join("ab", hold_limit="1s")
    exclusive.publish(range(5))
    for daemon in daemons:
        daemon.wait_for("given_back")
    assert exclusive.arrived() == [0]

    door.answer(202)
    door.wait_for_accepted(5)

    assert exclusive.arrived() == list(range(5))
