"""Runs `benchmarks.probe` as a contender."""

import sys

from benchmarks.peers._peer import Peer
from benchmarks.senders import ROOT, Contender, Job
from rig.process import Process
from rig.waiting import TIMEOUT

PROBE = "the probe"


class Probe(Peer):
    def stop(self, timeout: float = TIMEOUT) -> int:
        """It exits after one pass."""
        return self.wait(timeout)

    def _launch(self) -> Process:
        job = self._job
        arguments = [job.source["path"], job.door_url, str(job.in_flight), job.ca_file or ""]
        return self._spawn(
            [sys.executable, "-m", "benchmarks.probe", *arguments], PYTHONPATH=str(self._prefix)
        )


def probe_for(job: Job) -> Probe:
    return Probe(ROOT, job)


def install_probe() -> Contender:
    return Contender(PROBE, "", probe_for)
