"""Before a post, any change of a file's times counts. After it, only a change of content does."""

import os
import threading
from contextlib import contextmanager

import pytest


@pytest.fixture
def make(make_daemon, inbox, door):
    def make(door_settings=None, delivery=None, **source):
        door_table = {**door.settings(), **(door_settings or {})}
        return make_daemon(source=inbox.source(**source), door=door_table, delivery=delivery)

    return make


@contextmanager
def repeating(action, pause):
    stop = threading.Event()

    def repeat():
        while not stop.wait(pause):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def chmod(path):
    path.chmod(path.stat().st_mode ^ 0o010)


def link_and_unlink(path):
    os.link(path, other := path.parent.with_name("other-name"))
    other.unlink()


def change_all_but_content(path):
    chmod(path)
    os.chown(path, os.getuid(), os.getgid())
    link_and_unlink(path)
    os.utime(path, (0, path.stat().st_mtime + 1))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "source"), [([], {}), (["--once"], {"order_by": "^."})], ids=["polling", "once, keyed"]
)
def test_a_preallocated_file_whose_writer_resets_the_mtime_goes_whole(make, inbox, door, arguments, source):
    file = inbox.put("scan", bytes(40_000), mtime=1000)
    inbox.put("other", b"other")
    daemon = make(after="delete", min_age="1s", **source)
    daemon.arguments = arguments
    offsets = iter(range(0, 40_000, 10))

    with file.open("r+b", buffering=0) as writer:

        def write_some():
            os.pwrite(writer.fileno(), b"x" * 10, next(offsets))
            os.utime(writer.fileno(), (1000, 1000))

        with repeating(write_some, 0.02):
            daemon.start()
            door.wait_for_accepted()
        writer.write(b"x" * 40_000)
        os.utime(writer.fileno(), (1000, 1000))
    inbox.wait_for_names()
    assert door.bodies == [b"other", b"x" * 40_000]


@pytest.mark.slow
def test_a_file_that_is_chmodded_all_the_time_is_reported_and_goes_when_that_ends(make, inbox, door):
    file = inbox.put("a", b"a")
    with repeating(lambda: chmod(file), 0.002):
        daemon = make(after="delete", min_age="400ms").start()
        daemon.wait_for("passed_over", file="a")
        assert "never stands still" in daemon.command("status").stdout
    inbox.wait_for_names()
    assert door.bodies == [b"a"]


@pytest.mark.parametrize("mode", ["delete", "move", "keep", "reference"])
def test_a_change_of_metadata_during_each_post_sends_nothing_again(make, inbox, door, tmp_path, mode):
    file = inbox.put("a", b"a" * 1000)
    door.answer(lambda _: change_all_but_content(file) or 202)
    if mode == "reference":
        (tmp_path / "flow.md").write_text("---\nmax_body_size: 500\n---\n")
        daemon = make({"flow_file": "flow.md"}, oversize="reference")
    else:
        daemon = make(after=mode, move_to="done" if mode == "move" else None)
    assert daemon.once(timeout=15) == 0
    if inbox.names():
        assert daemon.once() == 0
    assert len(door.posts) == 1
    assert inbox.names() == (["a"] if mode in ("keep", "reference") else [])


def test_a_referenced_file_that_is_rewritten_under_its_mtime_gets_a_new_reference(
    make, inbox, door, tmp_path
):
    inbox.put("a", b"a" * 1000)
    (tmp_path / "flow.md").write_text("---\nmax_body_size: 500\n---\n")
    door.answer(lambda _: inbox.rewrite("a", b"b") or 202)
    assert make({"flow_file": "flow.md"}, oversize="reference").once(timeout=15) == 0
    assert len(set(door.bodies)) == len(door.bodies) == 2


def test_a_held_file_stays_one_message_through_a_chmod_but_not_through_a_rewrite(make, inbox, door):
    file = inbox.put("a", b"old")
    door.answer(422)
    daemon = make(after="delete").start()
    daemon.wait_for("refused")
    chmod(file)
    door.wait_for_posts(len(door.posts) + 6)
    assert daemon.events("withdrawn") == []
    assert daemon.stop() == 0
    chmod(file)
    daemon.start().wait_for("refused")
    assert len({post.correlation for post in door.posts}) == 1
    assert daemon.stop() == 0
    inbox.rewrite("a", b"new")
    door.answer(202)
    assert daemon.once() == 0
    assert door.bodies == [b"new"]
    assert door.accepted[0].correlation != door.posts[0].correlation
