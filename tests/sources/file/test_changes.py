"""Changes and failures at the exact step of reading or settling where they could do harm."""

import os
import threading
import time

import pytest

from connectors.folders._ledger import Ledger


@pytest.fixture
def after_reads(monkeypatch):
    """after_reads(action, times) runs the action when each of the next reads has returned."""

    def after_reads(action, times=1):
        real, left = os.pread, [None] * times

        def hooked(*arguments):
            data = real(*arguments)
            if left:
                left.pop()
                action()
            return data

        monkeypatch.setattr(os, "pread", hooked)

    return after_reads


def change_ctime(path):
    """Goes on until the ctime has moved, however coarse the clock."""
    before = path.stat().st_ctime_ns
    while path.stat().st_ctime_ns == before:
        path.chmod(0o640)


def rewrite(inbox, body):
    (name,) = inbox.names()
    inbox.rewrite(name, body)
    change_ctime(inbox.path / name)


def fail(error):
    raise error


def test_a_rewrite_during_the_read_is_read_again(open_source, inbox, after_reads):
    inbox.put("a", b"old")
    after_reads(lambda: rewrite(inbox, b"new"))
    assert open_source().take().body == b"new"


def test_a_rewrite_during_the_last_comparison_is_not_deleted(open_source, inbox, after_reads):
    inbox.put("a", b"old")
    source = open_source(after="delete")
    sent = source.take()
    after_reads(lambda: rewrite(inbox, b"new"))
    source.run(sent.settle())
    assert source.take().body == b"new"


@pytest.mark.parametrize("fault", ["restless", "out of memory"])
def test_a_comparison_that_cannot_finish_is_retried_without_another_post(
    open_source, inbox, after_reads, fault
):
    inbox.put("a", b"a")
    source = open_source(after="delete")
    sent = source.take()
    if fault == "restless":
        after_reads(lambda: change_ctime(inbox.path / inbox.names()[0]), times=3)
    else:
        after_reads(lambda: fail(MemoryError()))
    with pytest.raises(OSError if fault == "restless" else MemoryError):
        source.run(sent.settle())
    source.run(sent.settle())
    assert (inbox.names(), sent.withdrawn) == ([], None)


@pytest.mark.parametrize("order_by", [None, "^"])
@pytest.mark.parametrize("changed", ["b", "bcde", "ce"])
def test_waiting_files_keep_their_order_through_a_chmod(open_source, inbox, changed, order_by):
    for name in "abcde":
        inbox.put(name, b"x", mtime=1000)
    change_ctime(inbox.path)
    source = open_source(min_age=0.1, order_by=order_by)
    assert source.deliver() == ["a"]
    changed_at = time.monotonic()
    for name in changed:
        change_ctime(inbox.path / name)
    assert source.deliver(4) == list("bcde")
    assert time.monotonic() - changed_at >= 0.1


@pytest.mark.parametrize(
    ("error", "words"),
    [(MemoryError(), "out of memory; raise"), (ValueError("odd"), "ValueError: odd")],
    ids=["memory", "unforeseen"],
)
@pytest.mark.parametrize("step", ["read", "fstat", "ledger", "listing"])
def test_any_failure_is_shown_and_retried(open_source, inbox, monkeypatch, step, error, words):
    inbox.put("a", b"a")
    source = open_source()
    owner, call = {
        "read": (os, "pread"),
        "fstat": (os, "fstat"),
        "ledger": (Ledger, "knows"),
        "listing": (os, "scandir"),
    }[step]
    real, shown = getattr(owner, call), []

    def failing_until_shown(*arguments):
        if why := source.status.passed_over.get("a") or source.status.trouble:
            shown.append(why)
        return real(*arguments) if shown else fail(error)

    monkeypatch.setattr(owner, call, failing_until_shown)
    assert source.deliver() == ["a"]
    assert words in shown[0]
    assert (source.status.passed_over, source.status.trouble) == ({}, None)


def test_deleted_files_are_closed_even_if_no_thread_can_start(open_source, inbox, monkeypatch):
    inbox.put("a", b"a")
    source = open_source(after="delete")
    monkeypatch.setattr(threading.Thread, "start", lambda _: fail(RuntimeError("can't start new thread")))
    item = source.take()
    descriptors = len(os.listdir("/proc/self/fd"))
    source.run(item.settle())
    source.wait_until(lambda: len(os.listdir("/proc/self/fd")) < descriptors)
    monkeypatch.undo()
