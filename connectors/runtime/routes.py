"""A backoff for each URL that is unavailable, where the URL differs between messages."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from connectors.contract import Answer, Backoff, Destination, Outcome
from connectors.runtime.job import Job

_ENOUGH_TO_BLAME_A_FAMILY = 16
_FAMILIES_WATCHED = 1024


@dataclass(slots=True)
class _Route:
    waiting: dict[Job, None] = field(default_factory=dict)
    tries: int = 0
    timer: asyncio.TimerHandle | None = None


class Routes:
    """The jobs for one URL take turns at being retried, since any one of them may be what the door fails on.

    A URL with a file's name in it never repeats. So once many URLs of one family fail in a row, the family
    backs off as if it were one URL.
    """

    def __init__(self, backoff: Backoff, retry: Callable[[Job], None]) -> None:
        self.recalls: set[Callable[[], None]] = set()
        """Callbacks that make a source offer the items it has put off. They run when any URL works again."""
        self._backoff = backoff
        self._retry = retry
        self._down: dict[str | None, _Route] = {}
        self._failed_in: dict[str, set[str | None]] = {}

    def is_down(self, job: Job) -> bool:
        return self._key(job) in self._down

    def wait(self, job: Job, answer: Answer | None = None) -> None:
        """Queues a job for its URL. `answer` is the job's own, if it has just been tried."""
        key, retry_after = self._key(job), answer and answer.retry_after
        if answer and self._blames_family(_destination(job), answer):
            key = _destination(job).family
        route = self._down.setdefault(key, _Route(tries=job.record.attempts))
        route.waiting[job] = None
        if retry_after or not route.timer:
            self._schedule(key, max(self._backoff.delay(route.tries), retry_after or 0))

    def leave(self, job: Job) -> None:
        for key in _keys(job):
            if route := self._down.get(key):
                route.waiting.pop(job, None)

    def note(self, job: Job, answer: Answer) -> None:
        if answer.outcome is Outcome.UNAVAILABLE or not (self._down or self._failed_in):
            return
        self._failed_in.pop(_destination(job).family or "", None)
        for key in _keys(job):
            if route := self._down.pop(key, None):
                assert route.timer
                route.timer.cancel()
                for waiting in route.waiting:
                    is_same_url = _destination(waiting).url == _destination(job).url
                    waiting.url_works = is_same_url and answer.outcome is Outcome.ACCEPTED
                    self._retry(waiting)
                while self.recalls:
                    self.recalls.pop()()

    def retry_now(self) -> None:
        for key in self._down:
            self._schedule(key, 0)

    def _key(self, job: Job) -> str | None:
        url, family = _destination(job).url, _destination(job).family
        return family if family and family in self._down else url

    def _blames_family(self, destination: Destination, answer: Answer) -> bool:
        # Blame a family that covers every message only on Retry-After, or a few bad files would block the
        # rest.
        if not destination.family or (destination.family_is_all and not answer.retry_after):
            return False
        if len(self._failed_in) > _FAMILIES_WATCHED:
            self._failed_in.clear()
        failed = self._failed_in.setdefault(destination.family, set())
        if len(failed) < _ENOUGH_TO_BLAME_A_FAMILY:
            failed.add(destination.url)
        return len(failed) >= _ENOUGH_TO_BLAME_A_FAMILY

    def _schedule(self, key: str | None, delay: float) -> None:
        route = self._down[key]
        if route.timer:
            route.timer.cancel()
        route.timer = asyncio.get_running_loop().call_later(delay, self._try, key)

    def _try(self, key: str | None) -> None:
        route = self._down[key]
        if not route.waiting:
            del self._down[key]
            return
        route.tries += 1
        self._schedule(key, self._backoff.delay(route.tries))
        self._retry(next(iter(route.waiting)))


def _destination(job: Job) -> Destination:
    return job.destination or Destination()


def _keys(job: Job) -> list[str]:
    return [key for key in (_destination(job).url, _destination(job).family) if key]
