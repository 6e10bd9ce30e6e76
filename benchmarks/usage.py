"""What a process uses, as the kernel counts it."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rig.process import Process, tail

MIB = 1024 * 1024
MB = 1_000_000


@dataclass(frozen=True)
class Usage:
    memory: int
    peak_memory: int
    descriptors: int
    threads: int

    @classmethod
    def of(cls, pid: int) -> Self:
        status = _status(pid)
        return cls(
            memory=int(status["VmRSS:"][0]) * 1024,
            peak_memory=_peak_memory(status),
            descriptors=len(os.listdir(f"/proc/{pid}/fd")),
            threads=int(status["Threads:"][0]),
        )


@dataclass
class Meter:
    """Follows a process that may exit by itself. Its CPU time can be read until it is waited for."""

    cpu_seconds: float = 0
    peak_memory: int = 0
    exited: bool = False

    def read(self, pid: int) -> None:
        status = _status(pid)
        self.exited = status["State:"][0] == "Z"
        self.peak_memory = max(self.peak_memory, _peak_memory(status))
        user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        self.cpu_seconds = (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def run_to_end(start: Callable[[], Process], deadline: float = 1800) -> tuple[float, float]:
    """Seconds, and peak MB."""
    meter, began = Meter(), time.monotonic()
    process = start()
    while not meter.exited and time.monotonic() - began < deadline:
        meter.read(process.pid)
        time.sleep(0.05)
    if code := process.wait():
        raise SystemExit(f"{process.name} exited with {code}:\n{tail(process.log_file)}")
    return time.monotonic() - began, meter.peak_memory / MB


def _status(pid: int) -> dict[str, list[str]]:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: rest for name, *rest in map(str.split, lines)}


def _peak_memory(status: dict[str, list[str]]) -> int:
    """0 once it is exiting. Not getrusage, whose peak starts at that of the process which launched it."""
    return int(status.get("VmHWM:", ["0"])[0]) * 1024
