"""A daemon that has delivered a directory of kept files: what it costs, and how soon it notices a change."""

import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from benchmarks.feeds import Files
from benchmarks.profile import profiled
from benchmarks.senders import doorstep
from benchmarks.trial import Trial, trial
from benchmarks.work import Work
from rig.daemon import Daemon

NEW_FILES = 3
REWRITES = 2


@dataclass(frozen=True)
class Idle:
    core_share: float
    new_file_seconds: float
    rewrite_seconds: float
    peak_memory: int


def measure_idle(work: Work, seconds: float, profile: Path | None) -> Idle:
    """Latencies are the worst seen. A change that follows the last one's delivery just misses a scan."""
    kept = work.count
    total = kept + NEW_FILES + REWRITES
    with trial(lambda folder: Files(folder / "inbox", "keep"), doorstep, total, work.in_flight) as run:
        run.feed.produce(range(kept))
        run.sender.start()
        run.wait_for(kept)
        time.sleep(1)  # The door counts a message before the daemon has settled it.
        with profiled(run.sender, profile) if profile else nullcontext():
            core_share = _core_share(run, seconds)
        new = [_latency(run, number, number) for number in range(kept, kept + NEW_FILES)]
        # Apart from the new files, which touch the directory and could bring on a scan.
        rewritten = [_latency(run, kept * n // REWRITES, kept + NEW_FILES + n) for n in range(REWRITES)]
        run.finish(total)
    return Idle(core_share, max(new), max(rewritten), run.meter.peak_memory)


def _core_share(run: Trial[Files, Daemon], seconds: float) -> float:
    run.meter.read(run.sender.pid)
    before = run.meter.cpu_seconds
    time.sleep(seconds)
    run.meter.read(run.sender.pid)
    return (run.meter.cpu_seconds - before) / seconds


def _latency(run: Trial[Files, Daemon], name: int, number: int) -> float:
    written_at = time.monotonic()
    run.feed.write_in_place(name, number)
    return run.wait_for(number + 1).last_at - written_at
