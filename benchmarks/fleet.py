"""Forty idle connectors under `doorstep run FOLDER`: their start, their memory and their CPU."""

import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.tally import BenchmarkError
from rig.fleet import Fleet
from rig.inbox import Inbox
from rig.scripted_door import ScriptedDoor

_SETTLING = 5
"""Seconds after the last delivery, until a connector counts as idle."""


@dataclass(frozen=True)
class Figures:
    start_seconds: float
    memory: int
    """The sum of each process's PSS, which shares out the pages that they have in common."""
    core_share: float


def measure_fleet(count: int, seconds: float, *arguments: str) -> Figures:
    """Each has the default settings and a journal, and delivers one file before it idles."""
    with (
        TemporaryDirectory() as scratch,
        ScriptedDoor() as door,
        closing(Fleet(Path(scratch), arguments)) as fleet,
    ):
        for number in range(count):
            Inbox(inbox := Path(scratch, f"in-{number}")).put("order.xml", b"<order/>")
            source = {"type": "file", "path": str(inbox), "after": "delete"}
            fleet.write(f"partner-{number}", source=source, door=door.settings())
        began = time.monotonic()
        fleet.start().wait_for("started", times=count, timeout=120)
        start_seconds = time.monotonic() - began
        door.wait_for_accepted(count)
        time.sleep(_SETTLING)
        pid = fleet.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        processes = [Path(f"/proc/{each}") for each in (pid, *children)]
        before = _cpu_seconds(processes)
        time.sleep(seconds)
        share = (_cpu_seconds(processes) - before) / seconds
        if fleet.events("connector_ended"):
            raise BenchmarkError(f"a connector ended:\n{fleet.log}")
        return Figures(start_seconds, sum(map(_pss, processes)), share)


def _cpu_seconds(processes: list[Path]) -> float:
    """From the scheduler's nanoseconds, since clock ticks are too coarse for an idle process."""
    threads = (thread for each in processes for thread in (each / "task").iterdir())
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def _pss(process: Path) -> int:
    return int((process / "smaps_rollup").read_text().partition("\nPss:")[2].split()[0]) * 1024
