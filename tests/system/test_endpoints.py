"""What `check` and the daemons say of an endpoint that is not right, and whether the advice can help."""

import threading
import time

import pytest

from rig.scripted_door import Early, Reply
from tests.system.operating import parked, state_becomes, status_of

PAGE = Reply(200, b"<!DOCTYPE html><form>Log in</form>", {"Content-Type": "text/html"})


@pytest.fixture
def daemon_for(inbox, make_daemon):
    def daemon_for(server, delivery=None, **keys):
        door = server.settings(url=None, flow=None, endpoint=f"{server.url}/in/{{name}}", **keys)
        return make_daemon(source=inbox.source(after="delete"), door=door, delivery=delivery)

    return daemon_for


@pytest.mark.parametrize("probe", [True, False])
def test_check_connects_shakes_hands_and_fetches_a_token(daemon_for, start_door, certificates, probe):
    def checked(server, **keys):
        result = daemon_for(server, probe=probe, **keys).command("check")
        return result.returncode, result.stdout

    secure, closed, issuer = start_door(tls=certificates), start_door(), start_door()
    closed.stop()
    secure.answer_probes(405)
    issuer.answer(Reply(401, b'{"error": "invalid_client"}'))
    oauth2 = {"token_url": issuer.url, "client_id": "billing", "client_secret": "hush"}

    assert checked(secure)[0] == 0
    for (code, words), expected in [
        (checked(closed), (75, "correct door.endpoint")),
        (checked(secure, tls={}), (75, "Set door.tls.ca_file")),
        (checked(secure, tls={"ca_file": str(certificates.ca_file)}), (75, "door.tls.cert_file")),
        (checked(secure, token=None, oauth2=oauth2), (77, "door.oauth2.client_id")),
    ]:
        assert (code, expected[1] in words) == (expected[0], True), words
        assert "certificate" not in words or "Start the door" not in words
    assert [(request.method, request.path) for request in secure.requests] == [("HEAD", "/in/")] * probe


@pytest.mark.parametrize("secure", [False, True], ids=["http", "https"])
def test_check_tries_the_proxys_login(daemon_for, start_door, certificates, tinyproxy, secure):
    door = start_door(tls=certificates if secure else None)
    assert daemon_for(door, proxy=tinyproxy.url).command("check").returncode == 0
    result = daemon_for(door, proxy=tinyproxy.url.replace("hush", "wrong")).command("check")
    assert (result.returncode, "door.proxy" in result.stdout, "wrong" in result.stdout) == (77, True, False)


def test_a_proxy_that_wants_a_login_parks_nothing(daemon_for, inbox, door, tinyproxy):
    inbox.put("a", b"a")
    daemon = daemon_for(door, {"park_after": 1}, proxy=f"http://{tinyproxy.address}").start()
    assert "door.proxy" in state_becomes(daemon, "door unavailable")[0]["detail"]
    assert (inbox.names(), parked(daemon)) == (["a"], [])


def test_a_login_page_is_warned_of_unless_accept_if_guards_against_it(daemon_for, inbox, door):
    door.answer(PAGE)
    door.answer_probes(PAGE)
    inbox.put("a", b"a")
    assert (daemon_for(door, accept_if="ok").once("--timeout", "1"), inbox.names()) == (75, ["a"])

    inbox.put("b", b"b")
    daemon = daemon_for(door)
    assert "door.accept_if" in daemon.command("check").stdout
    assert daemon.once() == 0
    assert ["door.accept_if" in line["detail"] for line in daemon.events("reply_is_a_page")] == [True]


@pytest.mark.parametrize("transport", ["native", "httpx"])
def test_a_file_stays_if_the_door_accepts_without_reading_it(daemon_for, inbox, door, transport):
    door.answer(Early(202))
    inbox.put("scan", bytes(30 * 1024 * 1024))
    daemon = daemon_for(door, transport=transport).start()
    daemon.wait_for("unavailable", attempt=4)
    assert inbox.names() == ["scan"]


def test_a_415_points_to_the_content_type(daemon_for, inbox, door):
    door.answer(415)
    inbox.put("a", b"a")
    daemon = daemon_for(door)
    assert daemon.once("--timeout", "1") == 75
    last = daemon.events("exiting")[0]["detail"]
    assert ("source.content_type" in last, "run it again" in last) == (True, False)


@pytest.mark.slow
def test_an_invalid_selector_points_to_its_setting(activemq, door, make_daemon):
    source = activemq.source(activemq.new_queue(), subscribe_headers={"selector": "region = = north"})
    daemon = make_daemon(source=source, door=door.settings())
    assert daemon.once("--timeout", "2") == 75
    last = daemon.events("exiting")[0]["detail"]
    assert ("subscribe_headers.selector" in last, "run it again" in last) == (True, False)


def test_a_file_over_the_fixed_limit_is_not_blamed_on_a_flow(daemon_for, inbox, door):
    with (inbox.path / "huge").open("wb") as file:
        file.truncate(129 * 1024 * 1024)
    daemon = daemon_for(door)
    assert daemon.once() == 75
    last = daemon.events("exiting")[0]["detail"]
    assert ("fixed limit of 128 MiB" in last, "flow" in last) == (True, False)


@pytest.mark.slow
def test_an_automatic_window_grows_and_takes_a_full_door_for_no_outage(inbox, door, start_daemon):
    workers = threading.Semaphore(6)

    def serve(_):
        if not workers.acquire(blocking=False):
            return 503
        time.sleep(0.03)  # The door's work.
        workers.release()
        return 202

    door.answer(serve)
    for number in range(300):
        inbox.put(f"{number:03}", b"%d" % number)
    # A backoff for an outage would outlast the test.
    delivery = {"in_flight": "auto", "max_in_flight": 16, "retry_initial": "1h", "retry_max": "1h"}
    daemon = start_daemon(source=inbox.source(), door=door.settings(), delivery=delivery)
    door.wait_for_accepted(300)
    assert any(post.status == 503 for post in door.posts)
    assert 1 <= status_of(daemon)[0]["window"] <= 16

    door.answer(503)
    inbox.put("late", b"late")
    state_becomes(daemon, "door unavailable")
