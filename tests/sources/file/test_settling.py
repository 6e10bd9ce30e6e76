"""Races and failures inside settling, each forced at its exact step."""

import errno
import os
import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def before(monkeypatch):
    """before("rename", action) runs the action once, ahead of the first such call on a matching path."""

    def before(call, action, ending=""):
        real = getattr(os, call)

        def hooked(path, *arguments, **options):
            if str(path).endswith(ending) and ".partial" not in str(path):
                monkeypatch.setattr(os, call, real)
                action()
            return real(path, *arguments, **options)

        monkeypatch.setattr(os, call, hooked)

    return before


def fail(number=errno.EACCES):
    raise OSError(number, os.strerror(number))


@pytest.mark.parametrize(
    "name", ["a", "n" * 255, os.fsdecode(b"\xff" * 255)], ids=["short", "long", "not UTF-8"]
)
def test_a_replacement_between_the_check_and_the_claim_is_delivered(open_source, inbox, before, name):
    inbox.put(name, b"old", mtime=1000)
    source = open_source(after="delete")
    sent = source.take()
    before("rename", lambda: inbox.put(name, b"new", mtime=1000))
    source.run(sent.settle())
    source.close()

    source = open_source(after="delete")
    successor = source.take()
    assert (successor.public_name, successor.body) == (name, b"new")
    source.run(successor.settle())
    assert (inbox.names(), source.rows("long_names")) == ([], 0)


@pytest.mark.parametrize("after", ["delete", "keep"])
def test_a_rewrite_just_before_settling_is_delivered(open_source, inbox, after):
    inbox.put("a", b"old")
    source = open_source(after=after, poll_interval="1h")
    sent = source.take()
    inbox.rewrite("a", b"new")
    source.run(sent.settle())
    assert source.take().body == b"new"


def test_a_replacement_does_not_pass_an_older_file_that_no_scan_has_seen(open_source, inbox):
    inbox.put("a", b"old")
    source = open_source(after="delete", poll_interval="1h")
    sent = source.take()
    inbox.put("b", b"b")
    inbox.put("a", b"new")
    source.run(sent.settle())
    assert source.deliver(2) == ["b", "a"]


def test_a_claim_that_fails_leaves_the_file_and_is_tried_again(open_source, inbox, before):
    inbox.put("a", b"a")
    source = open_source(after="delete")
    item = source.take()
    before("rename", fail)
    with pytest.raises(PermissionError):
        source.run(item.settle())
    assert inbox.names() == ["a"]
    source.run(item.settle())
    assert inbox.names() == []


def test_a_marker_that_cannot_be_claimed_at_first_is_not_left_behind(open_source, inbox, before):
    inbox.put("a", b"a")
    inbox.put("a.done", b"")
    source = open_source(after="delete", marker="{name}.done")
    item = source.take()
    before("rename", fail, ending=".done")
    with pytest.raises(PermissionError):
        source.run(item.settle())
    source.run(item.settle())
    assert inbox.names() == []


def test_a_shared_marker_stays_for_a_file_that_no_scan_has_seen(open_source, inbox):
    inbox.put("order.xml", b"xml")
    inbox.put("order.ok", b"")
    source = open_source(after="delete", marker="{stem}.ok", poll_interval="1h")
    item = source.take()
    inbox.put("order.pdf", b"pdf")
    inbox.put("order.ok", b"")
    source.run(item.settle())
    assert inbox.names() == ["order.ok", "order.pdf"]


def test_a_leftover_does_not_take_the_marker_that_another_file_needs(open_source, inbox):
    for name in (".doorstep-0123abcd-order.xml", "order.pdf", "order.ok"):
        inbox.put(name, b"x")
    assert open_source(after="delete", marker="{stem}.ok").deliver() == ["order.xml"]
    assert inbox.names() == ["order.ok", "order.pdf"]


@pytest.mark.parametrize("parent", [None, "/dev/shm"], ids=["same file system", "another file system"])
def test_a_move_that_fails_at_its_last_step_makes_no_second_copy(open_source, inbox, before, cleanup, parent):
    done = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=parent)))
    inbox.put("a", b"a")
    source = open_source(after="move", move_to=str(done))
    item = source.take()
    before("unlink", fail)
    with pytest.raises(PermissionError):
        source.run(item.settle())
    source.run(item.settle())
    assert (os.listdir(done), inbox.names()) == (["a"], [])


@pytest.mark.slow
def test_a_move_overwrites_nothing_where_hard_links_are_refused(open_source, inbox, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "link", lambda *_, **__: fail(errno.EPERM))
    source = open_source(after="move", move_to="done")
    bodies = [b"%d" % number for number in range(102)]  # beyond the counted suffixes
    for body in bodies:
        inbox.put("a.xml", body)
        source.deliver()
    assert sorted(file.read_bytes() for file in (tmp_path / "done").glob("a*.xml")) == sorted(bodies)


def test_a_file_that_came_along_to_a_new_directory_is_forgotten_there(open_source, inbox, tmp_path):
    inbox.put("a", b"a")
    source = open_source(forget_after=0)
    source.deliver()
    source.close()
    old = inbox.path.rename(tmp_path / "old")
    inbox.path.mkdir()
    (old / "a").rename(inbox.path / "a")
    inbox.put("b", b"b")
    source = open_source(forget_after=0)
    assert source.deliver() == ["b"]
    (inbox.path / "a").unlink()
    source.wait_until(lambda: source.rows("ledger") == 1)
