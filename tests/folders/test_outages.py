"""Real daemons, with a server that goes away, refuses them, or hangs."""

import signal
import subprocess
import sys

import pytest

from rig.scripted_door import Gate
from rig.slow_mount import SlowMount
from rig.waiting import wait_until

SERVERS = ["openssh", "seaweedfs", "samba", "vsftpd"]
on_each_server = pytest.mark.parametrize("place", SERVERS, indirect=True)
QUICK = {"retry_initial": "20ms", "retry_max": "100ms"}


def through(start_proxy, place):
    """A proxy, and the settings that lead through it."""
    source = place.settings()
    if source["type"] == "s3":
        proxy = start_proxy(place.store.port)
        return proxy, {"endpoint": f"http://127.0.0.1:{proxy.port}"}
    proxy = start_proxy(source["port"])
    return proxy, {"port": proxy.port}


def status_says(daemon, words):
    return wait_until(lambda: words in daemon.command("status").stdout, f"status to say {words!r}")


@on_each_server
def test_sigterm_during_the_last_post_still_settles_its_file(place, daemon_at, door):
    place.put("a", b"a")
    door.answer(gate := Gate())
    daemon = daemon_at(place, after="delete").start()
    door.wait_for_posts()
    daemon.signal(signal.SIGTERM)
    gate.release()
    assert (daemon.wait(), place.files()) == (0, {})


@on_each_server
def test_a_cut_between_post_and_delete_repeats_only_the_delete(place, daemon_at, door, start_proxy):
    proxy, route = through(start_proxy, place)
    place.put("a", b"a")
    door.answer(gate := Gate())
    daemon = daemon_at(place, after="delete", **route)
    daemon.config["delivery"] |= QUICK
    daemon.start()
    door.wait_for_posts()
    proxy.stop()
    gate.release()
    daemon.wait_for("settle_failed")
    assert place.files() == {"a": b"a"}
    proxy.start()
    daemon.process.wait_until(lambda: not place.files(), "the file to be deleted")
    assert (daemon.stop(), len(door.wait_for_posts())) == (0, 1)


@pytest.mark.slow
@on_each_server
def test_a_server_that_hangs_is_named_and_its_file_goes_afterwards(place, daemon_at, door, start_proxy):
    proxy, route = through(start_proxy, place)
    proxy.stall()
    place.put("a", b"a")
    daemon = daemon_at(place, after="delete", timeout="1s", **route)
    daemon.config["delivery"] |= QUICK
    daemon.start().wait_for("source_unavailable")
    status_says(daemon, "within 1 s")
    assert (door.bodies, place.files()) == ([], {"a": b"a"})
    proxy.resume()
    daemon.process.wait_until(lambda: not place.files(), "the file to be deleted")
    assert door.bodies == [b"a"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["openssh", "samba", "vsftpd"])
def test_one_fault_among_a_hundred_polls_costs_one_login(name, start_server, daemon_at, start_proxy):
    place = (server := start_server(name)).new_place()
    proxy, route = through(start_proxy, place)
    daemon = daemon_at(place, after="delete", connections=1, poll_interval="5ms", **route)
    daemon.config["delivery"] |= QUICK
    daemon.start()
    for number in range(100):  # Each is logged by a poll of its own.
        (place.inbox / f"{number}").mkdir()
        daemon.wait_for("ignored", file=f"{number}")
        if number == 50:
            proxy.cut()
    assert server.logins == 2


@pytest.mark.parametrize("name", SERVERS)
def test_a_refused_login_ends_the_daemon_with_77(name, shared_server, daemon_at, door, tmp_path):
    place = shared_server(name).new_place()
    place.put("a", b"a")
    wrong = {"secret_access_key" if name == "seaweedfs" else "password": "not-the-secret"}
    if name == "openssh":
        subprocess.run(["ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-f", tmp_path / "other"], check=True)
        wrong = {"key_file": str(tmp_path / "other")}
    daemon = daemon_at(place, after="delete", **wrong)
    assert (daemon.start().wait(), door.bodies, place.files()) == (77, [], {"a": b"a"})
    check = daemon.command("check")
    assert check.returncode == 77
    assert "not-the-secret" not in daemon.log + check.stdout + check.stderr


@pytest.mark.parametrize("place", ["vsftpd"], indirect=True)
def test_an_untrusted_certificate_is_named(place, daemon_at):
    check = daemon_at(place, tls=None).command("check")
    assert check.returncode
    assert "certificate is not trusted" in " ".join(check.stdout.split())


@pytest.mark.slow
def test_a_hung_mount_is_named_and_stops_no_signal(place, daemon_at, door, tmp_path):
    mount = SlowMount(place.inbox, tmp_path, delay=0)
    daemon = daemon_at(place, after="delete", timeout="1s")
    daemon.env |= mount.env
    daemon.config["delivery"] |= QUICK
    daemon.start().wait_for("started")
    for number in (1, 2):
        mount.hang()
        place.put(f"{number}", b"x")
        daemon.wait_for("source_unavailable", times=len(daemon.events("source_unavailable")) + 1)
        status_says(daemon, f"Cannot read {place.inbox} (no answer within 1 s)")
        if number == 1:
            mount.resume()
            daemon.wait_for("source_available")
            daemon.process.wait_until(lambda: not place.files(), "the file to be deleted")
    assert (daemon.stop(), len(door.bodies), list(place.files())) == (0, 1, ["2"])


def test_the_slow_mount_delays_the_calls_that_a_source_makes(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a").touch()
    calls = "os.stat(a); f = os.open(a, 0); os.fstat(f); os.pread(f, 1, 0); os.close(f); os.rename(a, a)"
    script = (
        f"import os, sys, time; a = sys.argv[1]; t = time.monotonic(); {calls}; print(time.monotonic() - t)"
    )
    env = SlowMount(tmp_path / "in", tmp_path, delay=0.1).env
    assert float(subprocess.check_output([sys.executable, "-c", script, tmp_path / "in/a"], env=env)) >= 0.6
