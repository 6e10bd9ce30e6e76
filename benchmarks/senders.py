"""What every sender is asked to do, and Doorstep set up to do it."""

import compileall
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from rig.daemon import Daemon
from rig.service import Service

DOORSTEP = "Doorstep"
TOKEN = "benchmark-token"
ROOT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Job:
    folder: Path
    source: dict[str, Any]
    """As Doorstep's `[source]` table."""
    door_url: str
    in_flight: int | str
    ca_file: Path | None = None
    """For a door that speaks TLS."""


@dataclass(frozen=True)
class Contender:
    name: str
    version: str
    make: Callable[[Job], Service]


def doorstep(job: Job) -> Daemon:
    """As shipped: it keeps its state, logs to a file, and posts its journal."""
    _compile()
    tls = {"tls": {"ca_file": str(job.ca_file)}} if job.ca_file else {}
    return Daemon(
        job.folder,
        source=job.source,
        door={"url": job.door_url, "flow": "orders", "token": TOKEN, **tls},
        delivery={"in_flight": job.in_flight},
    )


@cache
def _compile() -> None:
    """An installed daemon has its bytecode. Compiling would count toward its start and its peak memory."""
    for package in ("connectors", "gateway_client"):
        compileall.compile_dir(ROOT / package, quiet=1)
