"""Who goes next. A job keeps its lane until it ends, which is how a held message holds the queue."""

from collections import deque

from connectors.runtime.job import Job


class Lanes:
    def __init__(self, count: int) -> None:
        self._count = count
        self._occupied: set[Job] = set()
        self._waiting: deque[Job] = deque()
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
        """Gives a free lane to the first job in line."""
        if not self._waiting or len(self._occupied) >= self._count:
            return None
        job = self._waiting.popleft()
        self._occupied.add(job)
        return job

    def remove(self, job: Job) -> None:
        if job in self._occupied:
            self._occupied.remove(job)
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
