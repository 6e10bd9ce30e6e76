"""A folder on a slow mount, and one that is crowded with kept files."""

import asyncio
import gc
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.feeds import Feed, Files
from benchmarks.senders import Job, doorstep
from benchmarks.tally import BenchmarkError
from benchmarks.trial import Trial, trial
from benchmarks.work import Work
from connectors import testing
from connectors.contract import connector_class
from rig.daemon import Daemon
from rig.slow_mount import SlowMount

CALL = 0.002
ARRIVALS, GAP = 15, 2.0
_LONGEST_RUN = 900


def on_slow_mount(job: Job) -> Daemon:
    daemon = doorstep(job)
    daemon.env |= SlowMount(Path(job.source["path"]), job.folder, CALL).env
    return daemon


def seconds_for_once(work: Work) -> float:
    with trial(_inbox("delete"), on_slow_mount, work.count, work.in_flight) as run:
        run.feed.produce(range(work.count))
        began = time.monotonic()
        if code := run.sender.once(timeout=_LONGEST_RUN):
            raise BenchmarkError(f"--once exited with {code}")
        run.door.tally().verify(work.count, ordered=False)
        return time.monotonic() - began


def trickle(work: Work, make_sender: Callable[[Job], Daemon]) -> tuple[float, list[float]]:
    """The share of a core, and each new file's delay, while one arrives every `GAP` among kept ones."""
    with _crowded(work, make_sender) as run:
        run.meter.read(run.sender.pid)
        began, spent = time.monotonic(), run.meter.cpu_seconds
        written: list[float] = []
        delays: list[float] = []
        while len(delays) < ARRIVALS and time.monotonic() < began + _LONGEST_RUN:
            if len(written) < ARRIVALS and time.monotonic() >= began + GAP * len(written):
                written.append(time.monotonic())
                run.feed.write_in_place(len(written), len(written))
            arrived = run.door.tally().arrived - 1
            delays += [time.monotonic() - at for at in written[len(delays) : arrived]]
            time.sleep(0.05)
        run.meter.read(run.sender.pid)
        share = (run.meter.cpu_seconds - spent) / (time.monotonic() - began)
        run.finish(ARRIVALS + 1)
    return share, delays


def seconds_to_list(feed: Feed, count: int) -> float:
    """The best of three first scans, in this process, so that no start-up hides the growth."""

    async def scan(connector: Any) -> float:
        await connector.access.call(connector.access.folder.connect)
        gc.collect()
        began = asyncio.get_running_loop().time()
        await connector.survey()
        if connector.context.status.backlog != count:
            raise BenchmarkError(f"a scan found {connector.context.status.backlog} files of {count}")
        return asyncio.get_running_loop().time() - began

    feed.produce(range(count), size=16)
    gc.collect()
    gc.freeze()  # As a daemon does. Otherwise only the long listing would meet a full collection.
    with tempfile.TemporaryDirectory() as state:
        source = testing.Trial(connector_class(feed.source["type"]), feed.source, Path(state))
        return min(source.ask(scan) for _ in range(3))


@contextmanager
def _crowded(work: Work, make_sender: Callable[[Job], Daemon]) -> Iterator[Trial[Files, Daemon]]:
    """Its ledger has `work.count` files, and it has delivered one more, so its first scan is over."""
    with trial(_inbox("keep"), make_sender, ARRIVALS + 1, work.in_flight) as run:
        run.feed.produce(range(ARRIVALS + 1, ARRIVALS + 1 + work.count))
        if (skipped := run.sender.command("skip", "--before", "2999-01-01")).returncode:
            raise BenchmarkError(skipped.stderr)
        run.feed.produce(range(1))
        run.sender.start()
        run.wait_for(1)
        yield run


def _inbox(after: str) -> Callable[[Path], Files]:
    return lambda folder: Files(folder / "inbox", after)
