"""When the next run is due."""

import asyncio
import time
from contextlib import suppress
from datetime import datetime

from cronsim import CronSim

from connectors.pull._settings import ApiSettings

_LONGEST_NAP = 30.0
"""A cron time is on the wall clock, which may be set meanwhile."""


class Schedule:
    """The first run is due at once."""

    def __init__(self, settings: ApiSettings) -> None:
        self._settings = settings
        self._clock = time.time if settings.cron else time.monotonic
        self._due_at = 0.0
        self._woken = asyncio.Event()

    @property
    def is_due(self) -> bool:
        return self._clock() >= self._due_at

    def plan_next(self) -> None:
        if cron := self._settings.cron:
            self._due_at = next(CronSim(cron, datetime.now())).timestamp()
        else:
            self._due_at = self._clock() + self._settings.interval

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
