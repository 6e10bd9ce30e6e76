"""`doorstep trace` on a long history, timed from its launch to its exit."""

import json
import random
import resource
import time
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

from benchmarks.senders import Job, doorstep
from benchmarks.tally import BenchmarkError
from connectors.operate.inspecting.trace import MOST_MATCHES
from connectors.runtime.history import FILE_LIMIT, History
from connectors.runtime.history.archive import Archive
from connectors.runtime.history.lines import history_line, journal_line
from connectors.runtime.settings import HistorySettings
from rig import commands
from rig.daemon import Daemon

_BLOCK = 1000
"""Messages whose lines are made once. Each copy gets its own number in place of the mark."""
_MARK = "@@@@@@"


@dataclass(frozen=True)
class Timing:
    seconds: list[float]
    cpu_seconds: float


def connector_in(folder: Path) -> Daemon:
    """It is stopped, and has two sinks and notices: all that gives `trace` more to do."""
    (folder / "in").mkdir(exist_ok=True)
    (folder / "notify.urls").write_text("json://127.0.0.1/never-called\n")
    daemon = doorstep(Job(folder, {"type": "file", "path": "in", "after": "delete"}, "http://127.0.0.1", 32))
    daemon.config["sinks"] = {"audit": {"type": "door", **daemon.config["door"], "flow": "audit"}}
    daemon.config["notify"] = {"urls_file": "notify.urls"}
    daemon.write_config()
    return daemon


def build(state_dir: Path, count: int) -> int:
    """With the daemon's writer and its default limits. Gives the bytes that the history takes."""
    state_dir.mkdir(exist_ok=True)
    limits = HistorySettings()
    archive = Archive(state_dir, limits.keep_for, limits.max_size)
    block = b"".join(line for number in range(_BLOCK) for line in _lines(number))
    with closing(History(state_dir, archive)) as history:
        for copy in range(_copies(count)):
            history.write(block.replace(_MARK.encode(), b"%06d" % copy))
            if copy % (FILE_LIMIT // len(block)) == 0:
                archive.tidy()
    archive.tidy()
    return sum(path.stat().st_size for path in state_dir.rglob("*") if path.is_file())


def look_ups(count: int) -> dict[str, tuple[str, int]]:
    """Each with the number of messages that it must show. The name is the oldest, so none has been let go."""
    middle = f"{_copies(count) // 2:06}"
    return {
        "A name": ("order-000000000.xml", 1),
        "A correlation": (_correlation(7).replace(_MARK, middle), 1),
        "A miss": ("order-none.xml", 0),
        "A glob with ten old matches": ("acme/order-00000012?.xml", 10),
        "A glob that matches all": ("*.xml", MOST_MATCHES),
        "A glob that matches none": ("*.edi", 0),
    }


def time_look_up(daemon: Daemon, wanted: str, expected: int, runs: int) -> Timing:
    seconds, cpu = [], []
    for _ in range(runs):
        began, cpu_before = time.monotonic(), _cpu_of_children()
        result = commands.doorstep("trace", daemon.config_file, wanted, "--json")
        seconds.append(time.monotonic() - began)
        cpu.append(_cpu_of_children() - cpu_before)
        events = json.loads(result.stdout)["events"] if result.stdout else []
        if len(events) != 2 * expected or not (expected or result.stderr.startswith("Nothing is known")):
            raise BenchmarkError(
                f"trace {wanted} gave {len(events)} events, not {2 * expected}\n{result.stderr}"
            )
    return Timing(seconds, median(cpu))


def _copies(count: int) -> int:
    return -(-count // _BLOCK)


def _correlation(number: int) -> str:
    return random.Random(number).randbytes(13).hex() + _MARK


def _lines(number: int) -> list[bytes]:
    chance = random.Random(-number)
    size, stamp = chance.randrange(500, 50_000), f"177{_MARK}{chance.randrange(10**10):010}"
    identity = f"/srv/edi/acme/order-{_MARK}{number:03}.xml:{stamp}:{size}"
    about = {"connector": "orders", "correlation": _correlation(number), "identity": identity, "size": size}
    outcomes = {"picked_up": {}, "delivered": {"status": 202, "attempt": 1}}
    return [
        history_line(
            journal_line({"event": event, "time": datetime.now(UTC), **about, **more, "flow": "orders"}),
            2 * number + place,
            "info",
            None,
        )
        for place, (event, more) in enumerate(outcomes.items(), 1)
    ]


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
