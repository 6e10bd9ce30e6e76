"""Where the URL differs between messages, one that is down holds back only what must stay behind it."""

import pytest

from connectors.contract import LOOKAHEAD
from rig.brokers import Message
from rig.scripted_door import Reply
from rig.waiting import wait_until
from tests.system.operating import done, parked, state_becomes


@pytest.fixture
def from_files(inbox, door, start_daemon):
    def from_files(names, path="/{partner}", order_by=None, **delivery):
        for name in names:
            inbox.put(name, name.encode())
        return start_daemon(
            source=inbox.source(after="delete", match="^(?P<partner>[^_]+)_", order_by=order_by),
            door=door.settings(queue_path=path),
            delivery=delivery,
        )

    return from_files


def down(status):
    return lambda post: status if post.path.startswith("/dead") else 202


@pytest.mark.parametrize("status", [404, 500, 503])
def test_others_pass_and_nothing_is_parked(from_files, inbox, door, status):
    door.answer(down(status))
    dead, live = [f"dead_{n}" for n in range(20)], [f"live_{n}" for n in range(20)]
    daemon = from_files([*dead, *live], in_flight=4, park_after=1)
    inbox.wait_for_names(*sorted(dead))
    assert state_becomes(daemon, "held")[0]["held"]["status"] == status
    assert ("goes on by itself" in daemon.command("status").stdout) == (status == 503)
    before = len(door.posts)
    retries = door.wait_for_posts(before + 5)[before:]
    assert len({post.body for post in retries}) == len(retries), "one backoff, at which they take turns"

    door.answer(202)
    inbox.wait_for_names()
    assert (sorted(door.bodies), parked(daemon)) == (sorted(name.encode() for name in dead + live), [])


@pytest.mark.parametrize("path", ["/{partner}", "/{partner}/{name}"])
def test_files_beyond_those_that_may_wait_are_put_off(from_files, inbox, door, path):
    door.answer(down(404))
    from_files([*(f"dead_{n}" for n in range(LOOKAHEAD + 30)), "live_1"], path, in_flight=4, retry_max="2s")
    door.wait_for_accepted()
    assert len({post.body for post in door.posts}) < 100, "most were not tried"
    door.answer(202)
    inbox.wait_for_names()


def test_large_files_for_one_url_leave_memory_for_the_others(from_files, inbox, door):
    door.answer(down(404))
    for number in range(8):
        inbox.put(f"dead_{number}", bytes(10 * 1024 * 1024))
    from_files(["live_1"], in_flight=4)
    assert door.wait_for_accepted()[0].body == b"live_1"


def test_a_door_that_asks_for_a_pause_gets_one_although_each_url_is_new(from_files, door):
    door.answer(Reply(503, headers={"Retry-After": "600"}))
    daemon = from_files([f"any_{n}" for n in range(100)], "/{name}", in_flight=2)
    daemon.wait_for("picked_up", times=100)
    state_becomes(daemon, "held")
    assert len(door.posts) <= 18


@pytest.mark.parametrize(
    ("settings", "passing"),
    [({"in_flight": 1}, [b"live_1_x"]), ({"order_by": "_(.)$"}, [b"live_1_x", b"live_4_y"])],
    ids=["one in flight", "by key"],
)
def test_what_must_keep_its_order_waits(from_files, door, settings, passing):
    door.answer(down(404))
    from_files(["live_1_x", "dead_2_x", "live_3_x", "live_4_y"], **settings)
    wait_until(lambda: len(door.posts) > 8, "several retries")
    assert door.bodies == passing
    door.answer(202)
    door.wait_for_accepted(4)
    assert door.bodies.index(b"dead_2_x") < door.bodies.index(b"live_3_x")


def test_a_500_is_the_messages_own_once_its_url_takes_another(from_files, door):
    door.answer(lambda post: 500 if post.body == b"acme_bad" else 202)
    daemon = from_files(["acme_bad", *(f"acme_{n}" for n in range(9))], in_flight=2, park_after=2)
    daemon.wait_for("parked")
    door.wait_for_accepted(9)


def test_a_waiting_message_can_be_parked_and_its_replay_is_answered(from_files, inbox, door):
    door.answer(down(404))
    daemon = from_files(["dead_1", "live_1"])
    state_becomes(daemon, "held")
    done(daemon, "park")
    inbox.wait_for_names()
    assert "still parked: 404" in daemon.command("parked replay", "--all").stderr


@pytest.mark.slow
def test_a_queue_flows_past_one_url_also_after_a_give_back(broker, door, start_daemon):
    queue = broker.new_queue()
    broker.publish_many(queue, [Message(b"%d" % n, str(n), {"to": "dead"}) for n in range(10)])
    door.answer(down(404))
    daemon = start_daemon(
        source=broker.source(queue, hold_limit="1s"),
        door=door.settings(queue_path="/{header.to}"),
        delivery={"in_flight": 2},
    )
    daemon.wait_for("subscribed", times=2)
    broker.publish(queue, b"other", headers={"to": "live"})
    assert door.wait_for_accepted()[0].body == b"other"
    door.answer(202)
    wait_until(lambda: len(set(door.bodies)) == 11, "all to arrive")
