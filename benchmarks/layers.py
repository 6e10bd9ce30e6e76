"""What each of Doorstep's layers costs: a process drains a folder with one more of them at each step."""

import asyncio
import gc
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from statistics import median

import uvloop

from benchmarks.feeds import Feed
from benchmarks.senders import ROOT, doorstep
from benchmarks.tally import BenchmarkError
from benchmarks.trial import trial
from benchmarks.work import Work
from connectors.contract import Bulk, CaughtUp, Lease
from connectors.runtime.assembly import Assembly, assemble
from connectors.runtime.engine import drive
from connectors.runtime.intake import take_in
from connectors.runtime.settings import Settings, load_settings
from connectors.runtime.state import StateDirectory
from connectors.runtime.store import Record
from gateway_client import new_correlation
from rig.process import tail

LAYERS = [
    "Listing the folder, and ordering it",
    "Reading, checking and deleting",
    "The request and its reply",
    "Two events: log, history, journal",
    "The pump",
]
_LISTING, _FILES, _DOOR, _EVENTS, _PUMP = range(len(LAYERS))
_LONGEST_RUN = 600


def costs(work: Work, make_feed: Callable[[Path], Feed]) -> dict[str, float]:
    """Seconds of CPU for each file. The steps take turns, since the machine's speed drifts."""
    rounds = [[_run(work, make_feed, top) for top in range(len(LAYERS))] for _ in range(work.runs)]
    totals = [median(step) for step in zip(*rounds, strict=True)]
    return dict(zip(LAYERS, (more - less for less, more in pairwise([0, *totals])), strict=True))


def _run(work: Work, make_feed: Callable[[Path], Feed], top: int) -> float:
    with trial(make_feed, doorstep, work.count, work.in_flight) as run:
        run.feed.source["min_age"] = 0
        run.feed.produce(range(work.count))
        sender, result = run.sender, run.sender.folder / "cpu-seconds"
        sender.run_with, sender.arguments = "python -m benchmarks.layers", [str(top), str(result)]
        sender.env["PYTHONPATH"] = str(ROOT)
        if sender.start().wait(_LONGEST_RUN) or (top >= _FILES and run.feed.unsettled()):
            raise BenchmarkError(f"the step {LAYERS[top]!r} failed:\n{tail(sender.log_file)}")
        if top >= _DOOR:
            run.door.tally().verify(work.count, ordered=False, journaled=top >= _EVENTS)
        return float(result.read_text()) / work.count


async def _cpu_seconds(settings: Settings, top: int) -> float:
    async with assemble(settings, once=True) as parts:
        await parts.connector.open()
        await parts.open_sinks()
        began = time.process_time()
        if top == _PUMP:
            await drive(parts.pump, take_in(parts.connector, parts.pump))
        else:
            await _without_pump(parts, top)
        spent = time.process_time() - began
        await parts.connector.aclose()
    return spent


async def _without_pump(parts: Assembly, top: int) -> None:
    sink, room = parts.pump.sink, asyncio.Semaphore(parts.pump.window)

    async def pass_on(lease: Lease) -> None:
        assert not isinstance(lease.item, Bulk)
        if top >= _EVENTS:
            record = Record(lease.raw.identity, new_correlation(), lease.raw.size)
            parts.events.about(record, "picked_up")
            answer = await sink.deliver(lease.item, record.correlation)
            parts.events.about(record, "delivered", status=answer.status, attempt=1)
        elif top == _DOOR:
            await sink.deliver(lease.item, new_correlation())
        await lease.raw.settle()
        room.release()

    async with asyncio.TaskGroup() as tasks:
        await room.acquire()
        async for event in parts.connector.stream():
            if isinstance(event, Lease) and top > _LISTING:
                tasks.create_task(pass_on(event))
                await room.acquire()
            elif not isinstance(event, CaughtUp) or event.complete:
                return


if __name__ == "__main__":
    config, top, result = sys.argv[1:]
    settings = load_settings(Path(config), None)
    gc.freeze()  # As a daemon does.
    with StateDirectory(settings.state_path).hold():
        Path(result).write_text(str(uvloop.run(_cpu_seconds(settings, int(top)))))
