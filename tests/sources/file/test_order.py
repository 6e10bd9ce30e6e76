"""What may hold up the line, and what may not."""

import os
import time

import pytest

from connectors.folders import _item


@pytest.mark.slow
def test_a_ripe_file_does_not_wait_for_an_older_one_that_was_found_later(open_source, inbox):
    inbox.put("first", b"1", mtime=2000)
    inbox.put("second", b"2", mtime=3000)
    source = open_source(min_age=1)
    assert source.deliver() == ["first"]
    inbox.put("late", b"3", mtime=1000)
    source.wait_until(lambda: source.status.backlog == 2)
    assert source.deliver(2) == ["second", "late"]


def test_an_older_file_that_was_found_later_goes_first_once_ripe(open_source, inbox):
    inbox.put("first", b"1", mtime=2000)
    inbox.put("second", b"2", mtime=3000)
    source = open_source()
    source.deliver()
    inbox.put("late", b"3", mtime=1000)
    source.wait_until(lambda: source.status.oldest == 1000)
    assert source.deliver(2) == ["late", "second"]


def test_a_fifo_that_takes_a_waiting_file_s_place_blocks_nothing(open_source, inbox):
    for name in "abc":
        inbox.put(name, b"x")
    source = open_source()
    source.deliver()
    (inbox.path / "b").unlink()
    os.mkfifo(inbox.path / "b")
    assert source.deliver() == ["c"]


def test_a_file_that_changed_while_it_waited_stands_still_again(open_source, inbox):
    for name in "abc":
        inbox.put(name, b"x", mtime=1000)
    source = open_source(min_age=0.2)
    source.deliver()
    inbox.put("b", b"longer", mtime=1000)
    changed_at = time.monotonic()
    assert source.deliver() == ["c"]
    assert source.take().body == b"longer"
    assert time.monotonic() - changed_at >= 0.2


def test_a_file_in_line_is_no_longer_shown_as_passed_over(open_source, inbox):
    inbox.put("held", b"x")
    inbox.put("placeholder", b"")
    source = open_source()
    source.take()
    assert list(source.status.passed_over) == ["placeholder"]
    inbox.put("placeholder", b"content")
    source.wait_until(lambda: source.status.backlog == 1)
    assert source.status.passed_over == {}


def test_a_file_that_got_a_413_is_offered_again_after_a_time(open_source, inbox, monkeypatch):
    monkeypatch.setattr(_item, "_RETRY_AFTER_413", 0.3)
    inbox.put("big", b"x")
    source = open_source()
    item = source.take()
    refused_at = time.monotonic()
    item.too_large()
    assert source.deliver() == ["big"]
    assert time.monotonic() - refused_at >= 0.3
