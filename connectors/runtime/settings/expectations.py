"""An `[[expect]]` table: what must arrive, and when each deadline is."""

import unicodedata
from datetime import date, datetime, time, timedelta
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Self
from zoneinfo import ZoneInfo

from cronsim import CronSim
from pydantic import Field, create_model, field_validator, model_validator

from connectors.contract import CronLine
from gateway_client.config import Period, Section, SettingError


class _Expectation(Section):
    name: str = Field(min_length=1, max_length=100)
    """What `status`, the metrics and a notice call it."""
    match: str = Field(default="*", min_length=1)
    """A glob on a file's path below the source's folder, or on a message's queue or identity."""
    by: CronLine | None = None
    """The deadlines, as a cron line: `0 6 * * 1-5`. Each asks for deliveries since the one before."""
    every: Period | None = None
    """In place of `by`: the longest time that may pass without a delivery."""
    timezone: str | None = None
    """The zone of `by` and `except`, such as `Europe/Prague`. Default: the machine's."""
    at_least: int = Field(default=1, ge=1, le=10_000)
    """How many messages it takes."""

    @property
    def days_off(self) -> list[date]:
        days: list[date] = getattr(self, "except")
        return days

    def matches(self, *names: str | None) -> bool:
        return any(name is not None and fnmatchcase(name, self.match) for name in names)

    def deadline_after(self, start: float) -> float:
        """The first deadline after `start`. With `every`, time on a day off does not count."""
        if self.by:
            moments = CronSim(self.by, self._local(start))
            # When the clocks go back, a later local time can be an earlier moment than `start`.
            later = (
                m.timestamp() for m in moments if m.timestamp() > start and m.date() not in self.days_off
            )
            return next(later, float("inf"))
        assert self.every
        deadline = start + self.every
        for day in sorted(set(self.days_off)):
            begins, ends = (self._midnight(each) for each in (day, day + timedelta(days=1)))
            if begins <= deadline and start < ends:
                deadline += ends - max(begins, start)
        return deadline

    def _local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, ZoneInfo(self.timezone) if self.timezone else None)

    def _midnight(self, day: date) -> float:
        return datetime.combine(day, time(), ZoneInfo(self.timezone) if self.timezone else None).timestamp()

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if any(unicodedata.category(char) == "Cc" for char in name):
            raise SettingError("has a line break or a tab", "Write it on one line.")
        return name

    @field_validator("timezone")
    @classmethod
    def _check_zone(cls, zone: str | None) -> str | None:
        try:
            if zone is not None:
                ZoneInfo(zone)
        except (KeyError, ValueError, OSError):
            raise SettingError(
                "is no known time zone", 'Write one such as "Europe/Prague" or "UTC".'
            ) from None
        return zone

    @model_validator(mode="after")
    def _check_one_schedule(self) -> Self:
        if self.by and self.every:
            raise SettingError("stands in place of by", "Remove one of the two.", key="every")
        if not (self.by or self.every):
            raise SettingError("is missing", 'Set by = "0 6 * * 1-5", or every = "2h".', key="by")
        if any(not 1970 < day.year < 9999 for day in self.days_off):
            raise SettingError("has a date that is out of range", "Correct its year.", key="except")
        return self


if TYPE_CHECKING:
    Expectation = _Expectation
else:
    # `except` is a Python keyword, so a class body cannot declare that field.
    _DAYS_OFF = Field(default=[], description="Dates on which nothing is expected, such as `[2026-12-25]`.")
    Expectation = create_model("Expectation", __base__=_Expectation, **{"except": (list[date], _DAYS_OFF)})
