"""The table of answers, for both daemons, against a door that answers as it is told."""

from itertools import pairwise

import pytest

from rig.scripted_door import Gate, HangUp, Reply, Silence
from rig.waiting import wait_until

QUICK = {"retry_initial": "1ms", "retry_max": "10ms"}


@pytest.fixture
def start(start_daemon, feed, door):
    def start(delivery=QUICK, **settings):
        return start_daemon(source=feed.source(), door=door.settings(**settings), delivery=delivery)

    return start


def posted(door):
    return [post.body for post in door.posts]


def test_any_2xx_or_status_moved_to_accepted_settles_the_message(feed, door, start):
    statuses, bodies = [200, 201, 202, 204, 409], [b"a", b"b", b"c", b"d", b"e"]
    door.answer(*statuses)
    feed.put(*bodies)
    daemon = start(outcomes={"accepted": [409]})
    daemon.wait_for("delivered", times=5)

    assert daemon.stop() == 0
    assert [event["status"] for event in daemon.events("delivered")] == statuses
    assert (posted(door), feed.left()) == (bodies, [])
    assert [request.method for request in door.requests[:2]] == ["HEAD", "POST"]


def test_a_refused_message_holds_the_queue_until_it_is_accepted(feed, door, start):
    statuses = [400, 422, 402, 409, 415]
    door.answer(*(Reply(status, b"no id\n" + b"x" * 5000) for status in statuses), 202)
    feed.put(b"first", b"second")
    daemon = start()
    daemon.wait_for("delivered", times=2)

    assert daemon.stop() == 0
    assert (posted(door), feed.left()) == ([b"first"] * 6 + [b"second"], [])
    assert len({(post.identity, post.correlation) for post in door.posts[:6]}) == 1
    refusals = daemon.events("refused", identity=door.posts[0].identity)
    assert [event["status"] for event in refusals] == statuses
    assert all(event["detail"].startswith("no id\\n") and len(event["detail"]) < 400 for event in refusals)


@pytest.mark.slow
def test_an_unavailable_door_is_retried_and_never_blamed_on_the_message(feed, door, start_door, start):
    elsewhere = start_door()
    redirects = [Reply(status, headers={"Location": elsewhere.url}) for status in (301, 302, 303, 307, 308)]
    answers = [*redirects, 404, 405, 408, 425, 429, 500, 502, 503, 504, HangUp(), HangUp(), Silence()]
    door.answer(*answers, 202)
    feed.put(b"first", b"second")
    daemon = start(delivery={**QUICK, "park_after": 1}, timeout="2s")
    daemon.wait_for("delivered", times=2)

    assert daemon.stop() == 0
    assert (posted(door), feed.left()) == ([b"first"] * (len(answers) + 1) + [b"second"], [])
    assert not daemon.events("refused") + daemon.events("parked")
    assert elsewhere.url in daemon.events("unavailable", status=301)[0]["detail"]
    assert elsewhere.connections == 0


def test_a_413_leaves_the_message_at_its_source_and_is_not_posted_again_soon(feed, door, start):
    door.answer(413, 202)
    feed.put(b"large", b"small")
    daemon = start()
    daemon.wait_for("too_large", status=413)
    wait_until(lambda: door.journal("too_large"), "the journal to catch up")
    if feed.type == "file":
        daemon.wait_for("delivered")

    assert daemon.stop() == 0
    expected = {"file": ([b"large", b"small"], [b"large"]), "stomp": ([b"large"], [b"large", b"small"])}
    assert (posted(door), feed.left()) == expected[feed.type]


def test_retry_after_holds_back_every_lane(feed, door, start):
    gate = Gate()
    door.answer(gate, gate, 202)
    feed.put(b"a", b"b")
    daemon = start(delivery={**QUICK, "in_flight": 4})
    door.wait_for_posts(2)
    gate.release(Reply(429, headers={"Retry-After": "1"}))
    daemon.wait_for("unavailable", status=429)
    feed.put(b"c")
    door.wait_for_accepted(3)

    told = min(post.answered_at for post in door.posts[:2])
    assert min(post.time for post in door.posts[2:]) >= told + 1


def test_a_500_is_a_refusal_once_the_door_has_accepted_another_message(feed, door, start):
    door.answer(lambda request: 500 if request.body == b"poison" else 202)
    feed.put(b"poison")
    daemon = start(delivery={**QUICK, "in_flight": 4})
    door.wait_for_posts(4)
    assert daemon.events("unavailable", status=500)
    assert not daemon.events("refused")

    feed.put(b"a", b"b")
    daemon.wait_for("refused", status=500, identity=door.posts[0].identity)
    daemon.wait_for("delivered", times=2)

    assert daemon.stop() == 0
    assert (sorted(door.bodies), feed.left()) == ([b"a", b"b"], [b"poison"])


def test_an_outage_with_32_in_flight_gets_one_request_at_a_time_and_a_falling_log(feed, door, start):
    bodies = [b"%02d" % number for number in range(32)]
    door.answer(gate := Gate())
    feed.put(*bodies)
    daemon = start(delivery={**QUICK, "in_flight": 32})
    door.wait_for_posts(32)
    gate.release(503)
    retries = door.wait_for_posts(32 + 128)[32 : 32 + 128]
    door.answer(202)
    daemon.wait_for("delivered", times=32)

    assert all(later.time >= earlier.answered_at for earlier, later in pairwise(retries))
    assert len(daemon.events("unavailable")) <= 32 + len(door.posts).bit_length()
    assert daemon.stop() == 0
    assert (sorted(door.bodies), feed.left()) == (bodies, [])


def last_words(daemon):
    assert daemon.wait() == 77
    [line] = daemon.events("exiting", exit_code=77)
    assert "Traceback" not in daemon.log
    assert "rig-secret-token" not in daemon.log
    return line["detail"]


@pytest.mark.parametrize("status", [401, 403])
def test_a_refused_probe_exits_77_before_anything_is_taken(feed, door, start, status):
    door.answer_probes(status)
    feed.put(b"a")
    daemon = start()

    line = last_words(daemon)

    assert f"{door.url}/queues/orders was refused ({status}" in line
    assert "Put a valid token with the right to post there in door.token." in line
    assert not daemon.events("picked_up") + daemon.events("subscribed")
    assert (door.posts, feed.left()) == ([], [b"a"])


@pytest.mark.parametrize("status", [401, 403])
def test_a_credential_refused_mid_stream_exits_77_and_settles_no_more(feed, door, start, status):
    door.answer(202, Reply(status, b"rig-secret-token has expired"))
    feed.put(b"a", b"b", b"c")

    line = last_words(start())

    assert f"{door.url}/queues/orders was refused ({status} *** has expired)" in line
    assert "door.token" in line
    assert (posted(door), feed.left()) == ([b"a", b"b"], [b"b", b"c"])


def test_a_rotated_token_resumes_delivery_without_a_restart(feed, door, start, tmp_path):
    token = tmp_path / "orders.token"
    token.write_text("old-token\n")
    feed.put(b"a")
    daemon = start(token=None, token_file=token)
    daemon.wait_for("delivered")

    token.write_text("new-token\n")
    door.answer(lambda request: 202 if request.headers["authorization"] == "Bearer new-token" else 401)
    feed.put(b"b", b"c")
    daemon.wait_for("delivered", times=3)

    assert daemon.stop() == 0
    assert ([post.status for post in door.posts], feed.left()) == ([202, 401, 202, 202], [])


@pytest.mark.parametrize(
    "answer", [Reply(503, headers={"Retry-After": "900"}), Silence()], ids=["503", "silence"]
)
def test_any_other_answer_to_the_probe_holds_nothing_up(feed, door, start, answer):
    door.answer_probes(answer)
    feed.put(b"a")

    start(timeout="1h").wait_for("delivered")

    assert (len(door.probes), door.bodies) == (1, [b"a"])


def test_the_probe_can_be_turned_off_and_a_plain_endpoint_gets_posts_alone(feed, door, start):
    feed.put(b"a")
    daemon = start(probe=False)
    daemon.wait_for("delivered")
    assert (daemon.stop(), door.probes) == (0, [])

    door.requests.clear()
    feed.put(b"b")
    daemon = start(url=None, flow=None, endpoint=f"{door.url}/hook?key=hush-hush")
    daemon.wait_for("delivered")

    assert daemon.stop() == 0
    assert [(request.method, request.path) for request in door.requests] == [("POST", "/hook?key=hush-hush")]
    assert "hush" not in daemon.log
