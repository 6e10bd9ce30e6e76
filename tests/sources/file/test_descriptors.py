import os
import threading

from connectors.sources.file._local_file import LocalFile


def test_deleted_files_do_not_stay_open(open_source, inbox):
    for number in range(300):
        inbox.put(f"{number:03}", b"x")
    source = open_source(after="delete")

    source.deliver(300)

    assert not list(inbox.path.iterdir())
    source.wait_until(lambda: not any(f"{inbox.path}/" in link for link in descriptor_targets()))


def test_a_disk_that_is_slow_to_free_keeps_a_bounded_number_open(open_source, inbox, monkeypatch):
    disk_is_done, close = threading.Event(), LocalFile._close_when_free
    monkeypatch.setattr(LocalFile, "_close_when_free", lambda file: disk_is_done.wait(30) and close(file))
    for number in range(500):
        inbox.put(f"{number:03}", b"x")

    open_source(after="delete").deliver(500)

    still_open = sum(f"{inbox.path}/" in link for link in descriptor_targets())
    disk_is_done.set()
    assert still_open <= 128


def descriptor_targets():
    return [os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd")]
