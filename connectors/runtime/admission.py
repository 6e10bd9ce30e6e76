"""Decides when the next attempt may begin, and learns from each answer how the sink as a whole is doing."""

import time
from typing import NamedTuple

from connectors.contract import Answer, Outcome, Sink
from connectors.runtime.job import Job
from connectors.runtime.outage import Outage
from connectors.runtime.pacer import Pacer
from connectors.runtime.policy import blamed, signals_overload
from connectors.runtime.settings import DeliverySettings
from connectors.runtime.window import AutoWindow

_QUIET_RETRIES = 5
"""How often a message is retried without an outage, while the window shrinks to what the door can take."""


class Attempt(NamedTuple):
    place: int
    """The attempt's number, counting every attempt that this pump has begun."""
    is_scout: bool
    began: float


class Admission:
    def __init__(self, sink: Sink, delivery: DeliverySettings) -> None:
        self.outage = Outage(delivery.backoff)
        self.sending = 0
        self._sink = sink
        self._auto = AutoWindow(sink.window) if delivery.in_flight == "auto" and sink.is_concurrent else None
        self._pacer = Pacer()
        self._begun = 0
        self._latest_accepted = 0

    @property
    def limit(self) -> int:
        """How many attempts may be under way now."""
        return self._auto.size if self._auto else self._sink.window

    @property
    def has_room(self) -> bool:
        return self.sending < self.limit and not self.outage.scouting

    def wait(self) -> float:
        """Seconds until an attempt may begin. If 0, the caller must begin one: the pacer has counted it."""
        return self.outage.wait or self._pacer.admit()

    def begin(self) -> Attempt:
        self.sending += 1
        self._begun += 1
        self.outage.scouting = self.outage.active
        return Attempt(self._begun, self.outage.scouting, time.monotonic())

    def end(self, attempt: Attempt) -> None:
        self.sending -= 1
        self.outage.scouting &= not attempt.is_scout

    def disambiguated(self, job: Job, answer: Answer, attempt: Attempt) -> Answer:
        record, doubted_at = job.record, job.record.doubted_at
        passing = doubted_at is not None and (
            job.url_works if answer.about_url else self._latest_accepted > doubted_at
        )
        before = (record.outcome, record.status) == (Outcome.REFUSED, answer.status)
        record.doubted_at = self._begun
        return blamed(answer, job.origin, others_pass=passing, refused_before=before, scout=attempt.is_scout)

    def note(self, job: Job, answer: Answer, attempt: Attempt) -> float | None:
        """Learns from an answer. If shrinking the window is enough, returns the seconds until a retry."""
        if self._auto and self._is_only_overload(self._auto, job, answer, attempt):
            return self._auto.base_latency
        was_out = self.outage.active
        self.outage.note(answer, scout=attempt.is_scout)
        self._pacer.note(answer, 0 if was_out else self.outage.wait)
        if answer.outcome is Outcome.ACCEPTED:
            self._latest_accepted = max(self._latest_accepted, attempt.place)
        return None

    def _is_only_overload(self, window: AutoWindow, job: Job, answer: Answer, attempt: Attempt) -> bool:
        if answer.outcome is not Outcome.UNAVAILABLE:
            window.served(attempt.began, time.monotonic(), self.sending + 1)
        if not signals_overload(answer):
            return False
        window.turned_away(time.monotonic(), self.sending, answer.retry_after or 0)
        is_quiet = bool(answer.status) and not (answer.retry_after or self.outage.active or job.withdrawn)
        return is_quiet and self.sending > 0 and job.record.attempts <= _QUIET_RETRIES
