"""100,000 files. Work and state are counted, never timed."""

import gc
import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest

from connectors.folders import _backlog
from connectors.folders._backlog import CLOCK_TICK
from connectors.folders._entry import pack
from connectors.sources.file import _local_folder
from rig.inbox import Inbox
from rig.waiting import wait_until

pytestmark = pytest.mark.slow

COUNT = 100_000


@pytest.fixture
def inbox():
    """In memory where possible, since making the files is most of the cost."""
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as folder:
        yield Inbox(Path(folder))


def make_files(inbox, mtimes):
    for name, mtime in mtimes.items():
        descriptor = os.open(f"{inbox.path}/{name}", os.O_WRONLY | os.O_CREAT)
        os.write(descriptor, b"x")
        os.utime(descriptor, (mtime, mtime))
        os.close(descriptor)


def test_a_backlog_of_100_000_comes_out_in_order_for_little_work_a_file(open_source, inbox, monkeypatch):
    chance = random.Random(1)
    mtimes = {chance.randbytes(8).hex(): chance.randrange(COUNT // 4) for _ in range(COUNT)}
    make_files(inbox, mtimes)
    made = time.time()
    wait_until(lambda: time.time() > made + CLOCK_TICK, "one scan can take them all")
    work = Counter()

    def counted(kind, function, amount=lambda _: 1):
        def call(*arguments, **options):
            result = function(*arguments, **options)
            work[kind] += amount(result)
            return result

        return call

    class Compared(bytes):
        __lt__ = counted("comparisons", bytes.__lt__)

    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", counted("stats", os.stat))
        patch.setattr(_local_folder, "_page", counted("names listed", _local_folder._page, len))
        patch.setattr(_backlog, "pack", lambda entry: Compared(pack(entry)))
        names = open_source(after="delete").deliver(COUNT)
    assert names == sorted(mtimes, key=lambda name: (mtimes[name], name))
    assert inbox.names() == []
    assert COUNT <= work["stats"] < 5 * COUNT
    assert COUNT <= work["names listed"] < 20 * COUNT
    assert COUNT <= work["comparisons"] < 60 * COUNT  # a heap takes about 17 for each pass


def test_after_a_churn_of_100_000_state_and_memory_are_where_they_were(open_source, inbox):
    source = open_source(forget_after=0)
    batch = 5000

    def churn(first):
        names = [f"{number}.xml" for number in range(first, first + batch)]
        make_files(inbox, dict.fromkeys([*names, *(f"{name}.tmp" for name in names[:500])], 1000))
        assert sorted(source.deliver(batch)) == sorted(names)
        for name in inbox.names():
            os.unlink(f"{inbox.path}/{name}")
        if first in (0, COUNT - batch):
            source.wait_until(lambda: source.rows("ledger") == 0)

    def measure():
        gc.collect()
        pages = source.db.execute("PRAGMA page_count").fetchone()[0]
        return sys.getallocatedblocks(), pages, len(os.listdir("/proc/self/fd"))

    churn(0)
    blocks, pages, descriptors = measure()
    for first in range(batch, COUNT, batch):
        churn(first)
    blocks_after, pages_after, descriptors_after = measure()
    assert blocks_after - blocks < COUNT / 10
    assert pages_after <= pages
    assert descriptors_after <= descriptors
    assert source.status.ignored == {}
