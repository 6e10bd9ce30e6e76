"""Decides when to send a notice of a trouble, or of its end."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from connectors.contract import Log
from connectors.runtime import small_files
from connectors.runtime.notices.notice import PARKED, Notice, Trouble

LONGEST_CALM = 60.0
"""A trouble ends once it has been absent this long, or `after` if less. Also the least gap between notices.
"""
REMINDER_GAP = 3600.0
"""Seconds between reminders about a parked list that keeps growing."""
SENDING_DEADLINE = 120.0
_LONGEST_RETRY_GAP = 900.0

Send = Callable[[Notice], Mapping[str, Future[bool]]]
"""Starts sending a notice, and returns each recipient's future result by its label."""


class Told(BaseModel):
    """The troubles already notified, saved so that a restart neither repeats them nor forgets their end."""

    model_config = ConfigDict(defer_build=True)

    headlines: dict[str, str] = {}
    parked_total: int = 0
    connector: str = ""
    urls_file: Path | None = None
    """This and `connector` are from the last start, to notify of a stop even if the config has become
    unreadable.
    """


class Notifier:
    def __init__(
        self,
        path: small_files.Document,
        connector: str,
        after: float,
        send: Send,
        log: Log,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._path = path
        self._connector = connector
        self._after = after
        self._calm = min(after, LONGEST_CALM)
        self._send = send
        self._log = log
        self._clock = clock
        self._told = small_files.load(path, Told, log)
        self._first_seen: dict[str, float] = {}
        self._last_seen = dict.fromkeys(self._told.headlines, clock())
        self._sending: tuple[Mapping[str, Future[bool]], Told, float] | None = None
        self._quiet_until = 0.0
        self._parked_told_at = clock()
        self._failures = 0

    def look(self, troubles: Mapping[str, Trouble], parked_total: int) -> None:
        now = self._clock()
        for key in troubles:
            self._first_seen.setdefault(key, now)
            self._last_seen[key] = now
        # Forget a trouble only after a calm, so that one which comes and goes is notified once.
        for key in [
            key for key, seen in self._last_seen.items() if key not in troubles and now - seen >= self._calm
        ]:
            del self._last_seen[key]
            self._first_seen.pop(key, None)
        if self._sending:
            self._collect(now)
        if not self._sending and now >= self._quiet_until:
            self._tell(troubles, parked_total, now)

    def _tell(self, troubles: Mapping[str, Trouble], parked_total: int, now: float) -> None:
        told = self._told
        news = {
            key
            for key in troubles
            if key not in told.headlines and now - self._first_seen[key] >= self._after
        }
        has_grown = parked_total > told.parked_total and now - self._parked_told_at >= REMINDER_GAP
        if has_grown and PARKED in troubles and PARKED in told.headlines:
            news.add(PARKED)
        ended = {key: headline for key, headline in told.headlines.items() if key not in self._last_seen}
        if not (news or ended):
            return
        if news:  # Include troubles that began a little later, to send one notice for the burst.
            news |= {key for key in troubles if key not in told.headlines}
        headlines = {key: headline for key, headline in told.headlines.items() if key not in ended}
        headlines |= {key: str(troubles[key].headline) for key in news}
        if PARKED in news:
            self._parked_told_at = now
        parked = parked_total if PARKED in news else told.parked_total
        afterwards = told.model_copy(update={"headlines": headlines, "parked_total": parked})
        notice = Notice(
            self._connector, [troubles[key] for key in troubles if key in news], [*ended.values()]
        )
        self._sending = self._send(notice), afterwards, now + SENDING_DEADLINE

    def _collect(self, now: float) -> None:
        """Checks on the notice being sent. If no recipient got it, a fresh one is sent later."""
        assert self._sending
        outcomes, afterwards, deadline = self._sending
        if now < deadline and not all(outcome.done() for outcome in outcomes.values()):
            return
        failed = [label for label, outcome in outcomes.items() if not (outcome.done() and outcome.result())]
        for label in failed:
            self._log.warning("notice_failed", detail=f"{label} did not take it. Try `doorstep notify`.")
        self._sending = None
        if len(failed) < len(outcomes):
            self._told, self._failures, self._quiet_until = afterwards, 0, now + self._calm
            small_files.save(self._path, afterwards)
            self._log.info("notified", troubles=", ".join(afterwards.headlines) or None)
        else:
            self._failures += 1
            self._quiet_until = now + min(
                max(self._calm, 1) * 2 ** min(self._failures - 1, 10), _LONGEST_RETRY_GAP
            )
