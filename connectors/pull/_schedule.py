"""When the next run is due."""

import asyncio
import time
from contextlib import suppress
from datetime import datetime
from typing import Self

from cronsim import CronSim
from pydantic import model_validator

from connectors.contract import CronLine, Period, SettingError, SourceSettings

_LONGEST_NAP = 30.0
"""Wake at least this often, since a cron time is on the wall clock, which may be changed."""


class ScheduledSettings(SourceSettings):
    interval: Period = 300
    """The time from the end of one run to the next."""
    cron: CronLine | None = None
    """When to run, in local time, in place of `interval`: `*/15 8-18 * * 1-5`."""

    def next_run(self, after: float) -> float:
        if self.cron:
            return next(CronSim(self.cron, datetime.fromtimestamp(after))).timestamp()
        return after + self.interval

    @model_validator(mode="after")
    def _check_one_schedule(self) -> Self:
        if self.cron and "interval" in self.model_fields_set:
            raise SettingError("stands in place of interval", "Remove one of the two.", key="cron")
        return self


class Schedule:
    """The first run is due at once."""

    def __init__(self, settings: ScheduledSettings) -> None:
        self._settings = settings
        self._clock = time.time if settings.cron else time.monotonic
        self._due_at = 0.0
        self._woken = asyncio.Event()

    @property
    def is_due(self) -> bool:
        return self._clock() >= self._due_at

    def plan_next(self) -> None:
        self._due_at = self._settings.next_run(self._clock())

    def run_now(self) -> None:
        self._due_at = 0
        self.wake()

    def wake(self) -> None:
        self._woken.set()

    async def wait(self) -> None:
        """Until a run is due, or `wake` has been called since the last wait."""
        while not (self.is_due or self._woken.is_set()):
            with suppress(TimeoutError):
                async with asyncio.timeout(min(self._due_at - self._clock(), _LONGEST_NAP)):
                    await self._woken.wait()
        self._woken.clear()
