"""What a process uses, as the kernel counts it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

MIB = 1024 * 1024


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float
    memory: int
    peak_memory: int
    descriptors: int
    threads: int

    @classmethod
    def of(cls, pid: int) -> Self:
        process = Path("/proc", str(pid))
        status = {name: rest for name, *rest in map(str.split, (process / "status").read_text().splitlines())}
        user, system = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
        return cls(
            cpu_seconds=(int(user) + int(system)) / os.sysconf("SC_CLK_TCK"),
            memory=int(status["VmRSS:"][0]) * 1024,
            # Not getrusage, whose peak starts at that of the process which launched this one.
            peak_memory=int(status["VmHWM:"][0]) * 1024,
            descriptors=len(os.listdir(process / "fd")),
            threads=int(status["Threads:"][0]),
        )
