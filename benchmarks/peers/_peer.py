"""What the peers share."""

import os
import subprocess
from pathlib import Path

from platformdirs import user_cache_path

from benchmarks.senders import Job
from rig.process import Process
from rig.service import Service
from rig.waiting import TIMEOUT

CACHE = user_cache_path("doorstep-benchmarks")


class Peer(Service):
    def __init__(self, prefix: Path, job: Job) -> None:
        super().__init__(job.folder, "peer")
        self._prefix = prefix
        self._job = job

    def _spawn(self, argv: list[str | Path], **env: str) -> Process:
        """None of the user's proxies, cloud credentials or settings reach it."""
        bare = {"PATH": os.environ["PATH"], "HOME": str(self.folder)}
        return Process(argv, log_file=self.log_file, env=bare | env)


def output_of(*argv: str | Path) -> str:
    return subprocess.check_output(argv, text=True, timeout=TIMEOUT).strip()
