"""Counts deliveries against the expectations, and knows which of them are overdue."""

import time
from collections.abc import Callable, Sequence

from pydantic import BaseModel, ConfigDict

from connectors.contract import Log
from connectors.runtime import small_files
from connectors.runtime.settings.expectations import Expectation

_SAVE_GAP = 1.0
"""A change is written at once, unless one was this recently: replacing a file can take milliseconds."""


class _Model(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Overdue(_Model):
    name: str
    since: float
    """The first deadline that was missed."""
    missing: int


class _Watch(_Model):
    schedule: str
    start: float
    """With `by`, the start of the current period. With `every`, when the watching began."""
    latest: list[float] = []
    """When the latest deliveries came, up to `at_least`. With `by`, only those of the present period."""
    overdue_since: float | None = None
    missing: int = 0


class Watches(_Model):
    by_name: dict[str, _Watch] = {}


class Arrivals:
    """Without a `log` it never writes, which suits a command that does not hold the state."""

    def __init__(
        self,
        path: small_files.Document,
        expectations: Sequence[Expectation],
        log: Log | None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._path = path
        self._expectations = expectations
        self._log = log
        self._clock = clock
        stored = small_files.load(path, Watches, log).by_name
        self._watches = {each.name: self._resumed(each, stored.get(each.name)) for each in expectations}
        self._deadlines = {each.name: self._next_deadline(each) for each in expectations}
        self._is_saved = self._watches == stored
        self._saved_at = 0.0

    def note(self, *names: str | None) -> None:
        """Counts a delivered message for each expectation that matches one of its names."""
        if not (matching := [each for each in self._expectations if each.matches(*names)]):
            return
        now = self._clock()
        for expectation in matching:
            self._count(expectation, now)
        self._save_if_due(now)

    def overdue(self) -> list[Overdue]:
        """The expectations that have missed a deadline. Also saves the counts, if they have changed."""
        now, found = self._clock(), []
        for expectation in self._expectations:
            self._pass_deadlines(expectation, now)
            if (watch := self._watches[expectation.name]).overdue_since:
                missing = watch.missing if expectation.by else self._missing_lately(expectation, now)
                found.append(
                    Overdue(name=expectation.name, since=watch.overdue_since, missing=max(1, missing))
                )
        self._save_if_due(now)
        return found

    def close(self) -> None:
        self.overdue()
        self._saved_at = 0
        self._save_if_due(self._clock())

    def _count(self, expectation: Expectation, now: float) -> None:
        self._pass_deadlines(expectation, now)
        watch = self._watches[expectation.name]
        watch.latest.append(now)
        del watch.latest[: -expectation.at_least]
        watch.missing = max(0, watch.missing - 1)
        if expectation.every:
            self._deadlines[expectation.name] = self._next_deadline(expectation)
            watch.missing = self._missing_lately(expectation, now) if watch.overdue_since else 0
        if watch.overdue_since and not watch.missing:
            watch.overdue_since = None
            if self._log:
                self._log.info("no_longer_overdue", expect=expectation.name)
        self._is_saved = False

    def _resumed(self, expectation: Expectation, watch: _Watch | None) -> _Watch:
        """Continues a stored watch. A changed schedule starts afresh, so that it misses no past deadline."""
        schedule = f"{expectation.by or expectation.every} {expectation.timezone} {expectation.at_least}"
        if watch and watch.schedule == schedule:
            return watch.model_copy(deep=True)
        return _Watch(
            schedule=schedule, start=self._clock(), latest=watch.latest if watch and expectation.by else []
        )

    def _next_deadline(self, expectation: Expectation) -> float:
        watch = self._watches[expectation.name]
        is_sliding = expectation.every and len(watch.latest) >= expectation.at_least
        return expectation.deadline_after(watch.latest[0] if is_sliding else watch.start)

    def _missing_lately(self, expectation: Expectation, now: float) -> int:
        if self._deadlines[expectation.name] > now:
            return 0
        latest = self._watches[expectation.name].latest
        return expectation.at_least - sum(expectation.deadline_after(moment) > now for moment in latest)

    def _pass_deadlines(self, expectation: Expectation, now: float) -> None:
        watch = self._watches[expectation.name]
        while (deadline := self._deadlines[expectation.name]) <= now:
            if expectation.every:
                self._miss(expectation, deadline, 1)
                return
            if (missing := expectation.at_least - len(watch.latest)) > 0:
                self._miss(expectation, deadline, missing)
            # After an empty period, jump to now: the later ones that have passed were empty too.
            watch.start, watch.latest = deadline if watch.latest else now, []
            self._deadlines[expectation.name], self._is_saved = self._next_deadline(expectation), False

    def _miss(self, expectation: Expectation, deadline: float, missing: int) -> None:
        watch = self._watches[expectation.name]
        watch.missing = missing
        if not watch.overdue_since:
            watch.overdue_since, self._is_saved = deadline, False
            if self._log:
                self._log.warning("overdue", expect=expectation.name)

    def _save_if_due(self, now: float) -> None:
        if self._log and not self._is_saved and abs(now - self._saved_at) >= _SAVE_GAP:
            self._is_saved = small_files.save(self._path, Watches(by_name=self._watches))
            self._saved_at = now
