"""A state directory that is full, read-only, damaged or from the future, and a clock that jumps."""

import os
import resource
import sqlite3
from contextlib import closing

import pytest

from tests.system.operating import done, parked, refusing, state_becomes

DATABASES = ["parked.db", "source-file.db"]


@pytest.fixture
def has_run(inbox, door, make_daemon):
    """A stopped daemon with state, and a file waiting for it."""
    daemon = make_daemon(source=inbox.source(after="delete"), door=door.settings())
    assert daemon.once() == 0
    inbox.put("a", b"a")
    return daemon


def refused_start(daemon):
    assert daemon.start().wait() == 78
    return daemon.events("exiting")[0]["detail"]


@pytest.mark.parametrize("name", DATABASES)
def test_a_newer_format_is_refused_and_left_alone(name, has_run, door):
    with closing(sqlite3.connect(has_run.state_dir / name)) as db:
        db.execute("PRAGMA user_version = 99")
    before = (has_run.state_dir / name).read_bytes()
    assert "newer Doorstep (format 99" in refused_start(has_run)
    assert ((has_run.state_dir / name).read_bytes(), door.posts) == (before, [])


@pytest.mark.parametrize("name", DATABASES)
@pytest.mark.parametrize("offset", [0, 8192], ids=["header", "pages"])
def test_a_damaged_database_is_named_and_left_alone(name, offset, has_run, door, inbox):
    path = has_run.state_dir / name
    damaged = path.read_bytes()[:offset].ljust(path.stat().st_size, b"\xa5")
    path.write_bytes(damaged)
    assert f"{path} is damaged" in refused_start(has_run)
    assert (path.read_bytes(), door.posts, inbox.names()) == (damaged, [], ["a"])
    assert "is damaged" in has_run.command("status").stdout


def test_a_read_only_state_directory_stops_the_start_before_anything_is_taken(has_run, door, tmp_path):
    for path in has_run.state_dir.iterdir():
        path.chmod(0o500)
    if os.geteuid() == 0:
        # Root writes anywhere, unless it gives up that power.
        wrapper = tmp_path / "bin" / "doorstep-file"
        wrapper.parent.mkdir()
        wrapper.write_text(
            f'#!/bin/sh\nexec setpriv --bounding-set -dac_override "{has_run.bin_dir}/doorstep-file" "$@"\n'
        )
        wrapper.chmod(0o700)
        has_run.bin_dir = wrapper.parent
    detail = refused_start(has_run)
    assert f"{has_run.state_dir} (Permission denied)" in detail
    assert "state_dir" in detail
    assert door.posts == []


def limit_writes(daemon, size):
    """As on a full disk, no write past this offset succeeds. The log is a file too, so it falls silent."""
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_on_a_full_disk_a_kept_file_is_held_without_a_second_post(inbox, door, start_daemon):
    daemon = start_daemon(source=inbox.source(), door=door.settings())
    state_becomes(daemon, "idle")
    limit_writes(daemon, 1)
    inbox.put("a", b"a")
    inbox.put("b", b"b")
    assert "state directory" in state_becomes(daemon, "held")[0]["held"]["reply"]

    limit_writes(daemon, resource.RLIM_INFINITY)
    door.wait_for_accepted(2)
    assert door.bodies == [b"a", b"b"]


@pytest.mark.slow
def test_on_a_full_disk_a_message_is_neither_parked_nor_given_back(rabbitmq, door, start_daemon):
    queue = rabbitmq.new_queue(quorum=True, delivery_limit=1)
    door.answer(refusing(b"bad"))
    daemon = start_daemon(
        source=rabbitmq.source(queue, hold_limit="200ms"), door=door.settings(), delivery={"park_after": 2}
    )
    daemon.wait_for("subscribed")
    limit_writes(daemon, 1)
    rabbitmq.publish(queue, b"bad", id="1")
    rabbitmq.publish(queue, b"good", id="2")
    door.wait_for_posts(12)
    status, code = state_becomes(daemon, "state unwritable")
    assert (code, "disk is full" in status["detail"]) == (2, True)
    assert daemon.command("park").returncode == 75
    assert (door.bodies, door.journal("withdrawn")) == ([], [])

    limit_writes(daemon, resource.RLIM_INFINITY)
    door.wait_for_accepted()
    state_becomes(daemon, "idle")
    assert [entry["identity"] for entry in parked(daemon)] == ["1"]
    assert "bad" in done(daemon, "parked show", "--all")


SHIFTED_CLOCK = """
import os, time
real = time.time_ns
def shifted():
    with open(os.environ["CLOCK_SHIFT_FILE"]) as file:
        return real() + int(file.read()) * 10**9
time.time_ns, time.time = shifted, lambda: shifted() / 1e9
"""


@pytest.mark.slow
def test_a_clock_that_jumps_is_named_and_stalls_nothing(inbox, door, start_daemon, tmp_path):
    def shift(seconds):
        (tmp_path / "next").write_text(str(seconds))
        (tmp_path / "next").replace(tmp_path / "shift")

    (tmp_path / "sitecustomize.py").write_text(SHIFTED_CLOCK)
    shift(0)
    environment = {"PYTHONPATH": str(tmp_path), "CLOCK_SHIFT_FILE": str(tmp_path / "shift")}
    daemon = start_daemon(source=inbox.source(), door=door.settings(), env=environment)
    for jumps, years in enumerate((-1, 1, 0), start=1):
        door.answer(503)
        (inbox.path / str(years)).write_text(str(years))
        daemon.wait_for("unavailable", attempt=1, times=jumps)
        shift(years * 365 * 86400)
        daemon.wait_for("clock_jumped", times=jumps)
        door.answer(202)
        door.wait_for_accepted(jumps)
    state_becomes(daemon, "idle")
    assert door.bodies == [b"-1", b"1", b"0"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act on another user's state")
def test_what_root_makes_in_a_services_state_belongs_to_the_service(inbox, door, make_daemon):
    daemon = make_daemon(source=inbox.source(), door=door.settings())
    daemon.state_dir.mkdir()
    os.chown(daemon.state_dir, 12345, 12345)
    for verb in ("skip", "pause", "parked list", "check"):
        done(daemon, verb)
    assert {path.stat().st_uid for path in daemon.state_dir.iterdir()} == {12345}
