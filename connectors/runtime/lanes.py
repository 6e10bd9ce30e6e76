"""Decides which job goes next. A job keeps its lane until it ends, so a held message holds the queue.

A job with an ordering key needs no lane. It holds its key instead, and blocks only jobs with that key.
"""

from collections import deque

from connectors.contract import LOOKAHEAD
from connectors.runtime.job import Job

_BYTES_ASIDE = 32 * 1024 * 1024
"""The memory that jobs waiting for a URL may take: half the total, so that other messages still get in."""


class Lanes:
    def __init__(self, count: int) -> None:
        self.aside: set[Job] = set()
        """Jobs that have given up their lanes while they wait for an unavailable URL."""
        self._count = count
        self._occupied: set[Job] = set()
        self._waiting: deque[Job] = deque()
        self._key_holders: set[Job] = set()
        self._behind: dict[object, deque[Job]] = {}
        """For each key in use, the jobs that wait for it."""

    def add(self, job: Job) -> None:
        if job.key is not None:
            if job.key in self._behind:
                self._behind[job.key].append(job)
                return
            self._behind[job.key] = deque()
        self._waiting.append(job)

    def next(self) -> Job | None:
        """The first job in line, if it may go."""
        if not self._waiting:
            return None
        if isinstance(self._waiting[0].key, str):
            self._key_holders.add(self._waiting[0])
        elif len(self._occupied) < self._count:
            self._occupied.add(self._waiting[0])
        else:
            return None
        return self._waiting.popleft()

    def blocks_needlessly(self, job: Job) -> bool:
        """Whether the job occupies a lane although no ordering requires others to wait for it."""
        return self._count > 1 and job.key is None and job in self._occupied

    def step_aside(self, job: Job) -> None:
        fits = len(self.aside) < LOOKAHEAD and sum(j.weight for j in (job, *self.aside)) <= _BYTES_ASIDE
        if fits and self.blocks_needlessly(job):
            self._occupied.remove(job)
            self.aside.add(job)

    def remove(self, job: Job) -> None:
        if job in self._occupied:
            self._occupied.remove(job)
        elif job in self.aside:
            self.aside.remove(job)
        elif job in self._key_holders:
            self._key_holders.remove(job)
        elif job in self._waiting:
            self._waiting.remove(job)
        else:
            if job in self._behind.get(job.key, ()):
                self._behind[job.key].remove(job)
            return
        if job.key is not None:
            if followers := self._behind[job.key]:
                self._waiting.appendleft(followers.popleft())
            else:
                del self._behind[job.key]
