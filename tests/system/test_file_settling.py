"""A file is deleted or moved only once it is accepted, and only if it is the one that was sent."""

import ctypes
import itertools
import os
import random
import signal
import tempfile
import time
from pathlib import Path

import pytest

from rig.scripted_door import Gate, Reply
from rig.waiting import wait_until

# Loaded by the daemon's interpreter: it dies just before the Nth call that touches a private name.
KILLER = """
import os, signal, sys
left = int(os.environ["KILL_AT_STEP"])
def hook(event, arguments):
    global left
    if event in ("os.rename", "os.link", "os.remove", "shutil.copystat") and ".doorstep-" in str(arguments):
        left -= 1
        if not left:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(hook)
"""


@pytest.fixture
def make(make_daemon, inbox, door):
    return lambda **source: make_daemon(source=inbox.source(**source), door=door.settings())


@pytest.fixture(params=["same file system", "another file system"])
def done(request, tmp_path, cleanup):
    if request.param == "same file system":
        return Path(tempfile.mkdtemp(dir=tmp_path))
    if not os.path.isdir("/dev/shm") or os.stat("/dev/shm").st_dev == tmp_path.stat().st_dev:
        pytest.skip("needs /dev/shm as a second file system")
    return Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_files_outlast_a_503_and_a_kill_and_go_under_the_same_identity(make, inbox, door):
    for name in "abc":
        inbox.put(name, name.encode())
    door.answer(503)
    daemon = make(after="delete").start()
    first = door.wait_for_posts(3)[0]
    daemon.kill()
    assert inbox.names() == ["a", "b", "c"]
    door.answer(202)
    assert daemon.once() == 0
    assert list(dict.fromkeys(door.bodies)) == [b"a", b"b", b"c"]
    assert (door.accepted[0].identity, inbox.names()) == (first.identity, [])


def test_a_redirect_to_a_login_page_deletes_nothing(make, inbox, door):
    inbox.put("a", b"a")
    door.answer(Reply(302, headers={"Location": f"{door.url}/login"}))
    make(after="delete").start()
    assert {post.path for post in door.wait_for_posts(3)} == {"/queues/orders"}
    assert inbox.names() == ["a"]


def replace_by_rename(inbox):
    inbox.put("a", b"new", mtime=1000)


def delete_and_create(inbox):
    (inbox.path / "a").unlink()  # which frees the inode for the next file, unless it is held open
    inbox.put("a", b"new", mtime=1000)


def rewrite_in_place(inbox):
    inbox.rewrite("a", b"new")


@pytest.mark.parametrize("change", [replace_by_rename, delete_and_create, rewrite_in_place])
@pytest.mark.parametrize("after", ["delete", "keep"])
def test_a_change_in_flight_that_keeps_size_and_mtime_is_sent_too(make, inbox, door, change, after):
    inbox.put("a", b"old", mtime=1000)
    door.answer(gate := Gate())
    daemon = make(after=after, poll_interval="1h").start()
    door.wait_for_posts()
    change(inbox)
    gate.release()
    wait_until(lambda: b"new" in door.bodies, "the new bytes to be accepted")
    assert daemon.stop() == 0
    assert door.bodies[0] == b"old"
    assert inbox.names() == (["a"] if after == "keep" else [])


@pytest.mark.parametrize("takings", [40, pytest.param(100, marks=pytest.mark.slow)])
def test_no_version_from_a_fast_producer_is_deleted_unsent(make, inbox, door, takings):
    """The producer swaps each version in atomically, and so learns which ones it displaced itself."""
    libc, here, exchange = ctypes.CDLL(None), -100, 2
    draft, target = inbox.path / ".draft", inbox.path / "a"
    daemon = make(after="delete", min_age=0, poll_interval="1ms").start()
    versions, displaced, taken = (b"%09d" % number for number in itertools.count()), set(), []
    produced, pace = set(), random.Random(1)

    def produce():
        for body in itertools.islice(versions, 50):
            draft.write_bytes(body)
            os.utime(draft, (1000, 1000))
            produced.add(body)
            if libc.renameat2(here, bytes(draft), here, bytes(target), exchange) == 0:
                displaced.add(draft.read_bytes())
                draft.unlink()
            else:
                taken.append(body)
                draft.rename(target)
            time.sleep(pace.expovariate(300))
        return len(taken) > takings and displaced & set(door.bodies)

    daemon.process.wait_until(produce, f"{takings} takings, and a version replaced in flight", timeout=120)
    inbox.wait_for_names()
    assert produced - displaced - set(door.bodies) == set()


@pytest.mark.parametrize("fate", ["removed", "replaced"])
def test_a_held_file_holds_the_queue_until_it_is_removed_or_replaced(make, inbox, door, fate):
    bad = inbox.put("bad", b"bad")
    inbox.put("next", b"next")
    door.answer(lambda post: 422 if post.body == b"bad" else 202)
    daemon = make(after="delete").start()
    posts = door.wait_for_posts(3)
    assert ({post.body for post in posts}, inbox.names()) == ({b"bad"}, ["bad", "next"])
    if fate == "removed":
        bad.unlink()
    else:
        inbox.put("bad", b"corrected")
    daemon.wait_for("withdrawn", identity=posts[0].identity)
    inbox.wait_for_names()
    assert door.bodies == ([b"next"] if fate == "removed" else [b"next", b"corrected"])


def test_a_move_keeps_bytes_and_mtime_and_overwrites_nothing(make, inbox, done):
    (done / "a.xml").write_bytes(b"earlier")
    make(after="move", move_to=done).start()
    for body in (b"first", b"second"):
        inbox.put("a.xml", body, mtime=1000)
        inbox.wait_for_names()
    assert contents(done) == {"a.xml": b"earlier", "a.1.xml": b"first", "a.2.xml": b"second"}
    assert (done / "a.1.xml").stat().st_mtime == 1000


def test_a_failing_move_is_retried_without_another_post(make, inbox, door, tmp_path):
    daemon = make(after="move", move_to="done").start()
    daemon.wait_for("started")
    (tmp_path / "done").rmdir()
    inbox.put("a", b"a")
    assert "done" in daemon.wait_for("settle_failed", times=3)["detail"]
    (tmp_path / "done").mkdir()
    inbox.wait_for_names()
    assert (len(door.posts), contents(tmp_path / "done")) == (1, {"a": b"a"})


def test_a_leftover_is_delivered_under_its_own_name_beside_its_successor(make, inbox, door, tmp_path):
    inbox.put(".doorstep-0123abcd-a.xml", b"left over", mtime=1000)
    inbox.put("a.xml", b"next", mtime=2000)
    assert make(after="move", move_to="done").once() == 0
    assert [post.identity for post in door.posts] == [
        f"{inbox.path}/a.xml:{end}" for end in ("1000:9", "2000:4")
    ]
    assert contents(tmp_path / "done") == {"a.xml": b"left over", "a.1.xml": b"next"}
    assert inbox.names() == []


def kill_at_each_step(daemon, inbox, door, tmp_path, name, marker=None):
    """Yields after each kill and recovery, with the body that was at stake."""
    (tmp_path / "sitecustomize.py").write_text(KILLER)
    for step in itertools.count(1):
        body = b"step %d" % step
        inbox.put(name, body)
        if marker:
            inbox.put(marker, b"")
        daemon.env = {"PYTHONPATH": str(tmp_path), "KILL_AT_STEP": str(step)}
        if (code := daemon.once()) == 0:
            assert step > 1, "it was never killed"
            return
        assert code == -signal.SIGKILL
        daemon.env = {}
        assert daemon.once() == 0
        assert inbox.names() == []
        assert len({post.identity for post in door.accepted if post.body == body}) == 1
        assert set(door.bodies) == {b"step %d" % number for number in range(1, step + 1)}
        yield body


@pytest.mark.slow
def test_a_kill_at_any_step_of_deleting_a_file_and_its_marker_needs_no_clean_up(make, inbox, door, tmp_path):
    name = "n" * 250
    daemon = make(after="delete", marker="{name}.done")
    assert len(list(kill_at_each_step(daemon, inbox, door, tmp_path, name, f"{name}.done"))) == 4


@pytest.mark.slow
def test_a_kill_at_any_step_of_a_move_needs_no_clean_up(make, inbox, door, tmp_path, done):
    daemon = make(after="move", move_to=done)
    most_copies = 1 if done.stat().st_dev == inbox.path.stat().st_dev else 2
    for body in kill_at_each_step(daemon, inbox, door, tmp_path, "a.xml"):
        moved = contents(done)
        assert moved in ({"a.xml": body}, {"a.xml": body, "a.1.xml": body})
        assert len(moved) <= most_copies
        for name in moved:
            (done / name).unlink()
