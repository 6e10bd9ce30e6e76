"""A file of gigabytes through a real daemon, in batches, with a SIGKILL half-way."""

import gzip
import hashlib
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from benchmarks import parts
from benchmarks.joiner import Joiner
from benchmarks.senders import Job, doorstep
from benchmarks.tally import BenchmarkError
from benchmarks.usage import Meter
from rig.daemon import Daemon
from rig.process import tail
from rig.scripted_door import Request, ScriptedDoor

SAMPLES = {"CSV, gzipped": "CSV, gzipped", "NDJSON": "Lines"}
_BLOCK = 49_999
"""The records that repeat. A prime, so that a part in another's place has other bytes."""
_PATIENCE = 1800.0
_MTIME = 1_600_000_000


@dataclass(frozen=True)
class Figures:
    size: int
    """Of the unpacked text."""
    parts: int
    peak_memory: int
    cpu_seconds: float
    repeats: int
    seconds_to_resume: float


def measure(name: str, size: int, in_flight: int) -> Figures:
    sample = parts.SAMPLES[SAMPLES[name]]
    with tempfile.TemporaryDirectory(prefix="doorstep-benchmark-") as scratch, ScriptedDoor() as door:
        file = Path(scratch, "inbox", sample.name)
        size, records, sha256 = _write(file, sample, size)
        count = -(-records // parts.BATCH)
        member = file.stem if file.suffix == ".gz" else ""
        stem = f"{file}:{_MTIME}:{file.stat().st_size}#{member}#"
        joiner = Joiner(stem, sample.head.encode(), parts.BATCH)

        def accept(request: Request) -> int:
            joiner.add(request.identity, request.body)
            request.body = b""  # The door keeps every request.
            return 202

        door.answer(accept)
        source = {"type": "file", "path": str(file.parent), "after": "delete"}
        with closing(doorstep(Job(Path(scratch), source, door.url, in_flight))) as daemon:
            daemon.config["parts"] = {**sample.settings, "batch": parts.BATCH}
            before = _follow(daemon.start(), lambda: joiner.joined >= count // 2)
            daemon.kill()
            killed_at, restarted_at = joiner.joined, time.monotonic()
            after = _follow(daemon.start(), lambda: not os.listdir(file.parent))
            if code := daemon.stop():
                raise BenchmarkError(f"the daemon exited with {code}")
        # Those in flight, and fewer than as many again: the manual's bound.
        joiner.verify(sha256, most_repeats=2 * in_flight - 1)
        if killed_at == count:
            raise BenchmarkError("every part had arrived before the kill: the file is too small")
        # A request of the killed daemon may still be read just after the restart.
        resumed_at = door.posts[min(killed_at + 2 * in_flight, count) - 1].time
    peak, cpu = max(before.peak_memory, after.peak_memory), before.cpu_seconds + after.cpu_seconds
    return Figures(size, count, peak, cpu, joiner.repeats, resumed_at - restarted_at)


def _write(file: Path, sample: parts.Sample, size: int) -> tuple[int, int, str]:
    """Returns the text's size, the number of records, and the hash of the records alone."""
    header = sample.head.encode()
    block = "".join(map(sample.record, parts.orders(_BLOCK))).encode()
    blocks = -(-size // len(block))
    pack: Callable[[bytes], bytes] = gzip.compress if file.suffix == ".gz" else bytes
    packed, sha256 = pack(block), hashlib.sha256()
    file.parent.mkdir()
    with file.open("wb") as stream:
        stream.write(pack(header))
        for _ in range(blocks):
            stream.write(packed)
            sha256.update(block)
    os.utime(file, (_MTIME, _MTIME))
    return len(header) + blocks * len(block), blocks * _BLOCK, sha256.hexdigest()


def _follow(daemon: Daemon, is_over: Callable[[], bool]) -> Meter:
    meter, began = Meter(), time.monotonic()
    while True:
        over = is_over()
        meter.read(daemon.pid)
        if over:
            return meter
        if meter.exited or time.monotonic() - began > _PATIENCE:
            raise BenchmarkError(f"delivery ended early. The log ends:\n{tail(daemon.log_file, lines=10)}")
        time.sleep(0.02)
