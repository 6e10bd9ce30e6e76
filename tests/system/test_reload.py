"""SIGHUP: validate, drain, rebuild."""

import signal

import pytest

from rig.scripted_door import Gate


@pytest.fixture
def daemon(start_daemon, inbox, door):
    daemon = start_daemon(source=inbox.source(after="delete"), door=door.settings())
    daemon.wait_for("started")
    return daemon


def reload(daemon):
    daemon.write_config()
    daemon.signal(signal.SIGHUP)


def test_a_request_in_flight_is_settled_and_the_rest_go_by_the_new_config(feed, start_door, start_daemon):
    old, new = start_door(), start_door()
    old.answer(gate := Gate())
    feed.put(b"a", b"b", b"c")
    daemon = start_daemon(source=feed.source(), door=old.settings())
    old.wait_for_posts()

    daemon.config["door"] = new.settings(token="another-token")
    reload(daemon)
    daemon.wait_for("reloading")
    gate.release()
    new.wait_for_accepted(2)

    assert daemon.stop() == 0
    assert (old.bodies, new.bodies, feed.left()) == ([b"a"], [b"b", b"c"], [])
    assert new.posts[0].headers["authorization"] == "Bearer another-token"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"delivery": {"in_flite": 2}}, "in_flight"),
        ({"state_dir": "elsewhere"}, "Stop the daemon, move that directory"),
        ({"source": {"type": "stomp"}}, "doorstep-file runs only"),
    ],
)
def test_an_invalid_config_is_reported_and_the_old_one_runs_on(daemon, inbox, door, change, words):
    daemon.config |= change
    reload(daemon)
    refusal = daemon.wait_for("reload_refused", level="error")
    inbox.put("a", b"a")
    door.wait_for_accepted()

    assert words in refusal["detail"]
    assert not daemon.events("stopped")


def test_the_command_says_whether_the_daemon_took_the_config(daemon, inbox, door):
    daemon.config["door"]["flwo"] = "invoices"
    daemon.write_config()
    refused = daemon.command("reload")
    daemon.config["door"] |= {"flwo": None, "flow": "invoices"}
    daemon.write_config()
    taken = daemon.command("reload")
    daemon.wait_for("started", times=2)
    inbox.put("a", b"a")

    assert (refused.returncode, taken.returncode) == (78, 0)
    assert "door.flwo" in refused.stderr
    assert door.wait_for_accepted()[0].path == "/queues/invoices"
    daemon.stop()
    assert "No daemon is running" in daemon.command("reload").stderr


def test_a_config_that_cannot_start_gives_way_to_the_old_one(daemon, inbox, door, start_door):
    daemon.config["http"] = {"listen": door.address}
    reload(daemon)
    assert f"http.listen: {door.address} is in use" in daemon.wait_for("reload_refused")["detail"]
    daemon.wait_for("started", times=2)

    refusing = start_door()
    refusing.answer_probes(401)
    daemon.config |= {"http": None, "door": refusing.settings()}
    reload(daemon)
    assert "401" in daemon.wait_for("reload_refused", times=2)["detail"]

    inbox.put("a", b"a")
    door.wait_for_accepted()
    assert daemon.stop() == 0


def test_a_credential_refused_after_a_good_reload_still_stops_it(daemon, inbox, door):
    reload(daemon)
    daemon.wait_for("started", times=2)
    door.answer(401)
    inbox.put("a", b"a")
    assert daemon.wait() == 77


def test_a_burst_of_reloads_repeats_and_loses_nothing(daemon, inbox, door):
    bodies = [b"%03d" % number for number in range(60)]
    for body in bodies:
        inbox.put(body.decode(), body)
        daemon.signal(signal.SIGHUP)
    inbox.wait_for_names()
    assert daemon.stop() == 0
    assert door.bodies == bodies


def test_a_held_message_keeps_its_correlation(daemon, inbox, door):
    door.answer(422)
    inbox.put("a", b"a")
    daemon.wait_for("refused")
    reload(daemon)
    daemon.wait_for("started", times=2)
    door.answer(202)
    door.wait_for_accepted()
    assert len({post.correlation for post in door.posts}) == 1


def test_a_hang_up_ends_a_run_with_once(inbox, door, start_daemon):
    door.answer(422)
    inbox.put("a", b"a")
    daemon = start_daemon(source=inbox.source(), door=door.settings(), arguments=["--once"])
    door.wait_for_posts()
    daemon.signal(signal.SIGHUP)
    assert daemon.wait() == 0
