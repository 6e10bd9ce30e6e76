import asyncio
import os
import threading

from connectors.sources.file import _closer
from connectors.sources.file._closer import Closer


def test_deleted_files_do_not_stay_open(open_source, inbox):
    for number in range(300):
        inbox.put(f"{number:03}", b"x")
    source = open_source(after="delete")

    source.deliver(300)

    assert not list(inbox.path.iterdir())
    source.wait_until(lambda: not any(f"{inbox.path}/" in link for link in descriptor_targets()))


def test_a_disk_that_is_slow_to_free_keeps_a_bounded_number_open(monkeypatch):
    disk_is_done, close_all = threading.Event(), _closer._close_all

    def slow_in_the_thread(descriptors):
        if threading.current_thread() is not threading.main_thread():
            disk_is_done.wait(30)
        close_all(descriptors)

    monkeypatch.setattr(_closer, "_close_all", slow_in_the_thread)
    monkeypatch.setattr(_closer, "_GATHER", 0)

    async def close_many():
        closer = Closer()
        for _ in range(500):
            closer.close(os.open("/dev/zero", os.O_RDONLY))
            await asyncio.sleep(0)
        waiting = descriptor_targets().count("/dev/zero")
        disk_is_done.set()
        await closer.aclose()
        return waiting

    assert 64 <= asyncio.run(close_many()) <= 128
    assert "/dev/zero" not in descriptor_targets()


def descriptor_targets():
    return [os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd")]
