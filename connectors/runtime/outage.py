"""The one backoff that all lanes share while the sink is unavailable."""

import time

from connectors.contract import Answer, Backoff, Outcome


class Outage:
    """During an outage one request at a time, the scout, finds out whether it is over."""

    def __init__(self, backoff: Backoff) -> None:
        self.answer: Answer | None = None
        """The latest answer that showed the sink unavailable. None if there is no outage."""
        self.since = 0.0
        self.failures = 0
        self.scouting = False
        self._backoff = backoff
        self._retry_at = 0.0

    @property
    def active(self) -> bool:
        return self.answer is not None

    @property
    def wait(self) -> float:
        """Seconds until the next scout may go."""
        return max(0, self._retry_at - time.monotonic()) if self.answer else 0

    def end_wait(self) -> None:
        self._retry_at = 0

    def note(self, answer: Answer, *, scout: bool) -> None:
        """Starts, extends or ends the outage. Only a scout's answer ends it or lengthens its backoff."""
        if answer.outcome is not Outcome.UNAVAILABLE or answer.about_url:
            if scout:
                self.answer, self.failures = None, 0
            return
        now = time.monotonic()
        if not self.answer:
            self.since = time.time()
        if scout or not self.answer:
            self.failures += 1
            self._retry_at = now + self._backoff.delay(self.failures)
        self._retry_at = max(self._retry_at, now + (answer.retry_after or 0))
        self.answer = answer
