"""The `[delivery]` table."""

from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, WrapValidator, model_validator

from gateway_client import Backoff
from gateway_client.config import Period, Section, SettingError

_Window = Annotated[int, Field(ge=1, le=256)]


def _single_error(value: object, handler: Callable[[object], object]) -> object:
    """Reports one error for a bad value, where pydantic would report one for each type of the union."""
    try:
        return handler(value)
    except ValidationError as invalid:
        cause = invalid.errors()[0]["msg"].removeprefix("Input ")
        raise SettingError(cause, 'Correct it: a whole number from 1 to 256, or "auto".') from None


class Pace(Section):
    """The keys of `[delivery]` that a sink's own table can override."""

    in_flight: Annotated[_Window | Literal["auto"], WrapValidator(_single_error)] = 1
    """How many messages may be on their way at once. 1 keeps the source's order. `"auto"` finds the number
    from the door's latency and errors."""
    max_in_flight: _Window = 64
    """The most that `in_flight = "auto"` may choose."""
    retry_initial: Period = 0.5
    """The wait before the first retry. It doubles with each failure."""
    retry_max: Period = 30
    """The longest wait between retries."""
    park_after: int | None = Field(default=None, ge=1)
    """How many refusals it takes to park a message. By default it holds the queue for ever."""


class DeliverySettings(Pace):
    unmatched: Literal["keep", "drop"] = "keep"
    """What becomes of a message that no sink's `when` matches. `"keep"` leaves a file where it is, and parks
    anything else. `"drop"` settles it, with an event."""

    def with_own(self, own: Pace) -> "DeliverySettings":
        """These settings with one sink's overrides. Raises `SettingError` if the two conflict."""
        values = self.model_dump(exclude_unset=True)
        overrides = {key: getattr(own, key) for key in own.model_fields_set & Pace.model_fields.keys()}
        if overrides.get("in_flight", "auto") != "auto":
            values.pop("max_in_flight", None)
        try:
            return DeliverySettings(**values | overrides)
        except ValidationError as invalid:
            raise invalid.errors()[0]["ctx"]["error"] from None

    @property
    def window(self) -> int:
        """The most messages that can be in flight."""
        return self.max_in_flight if self.in_flight == "auto" else self.in_flight

    @property
    def backoff(self) -> Backoff:
        return Backoff(self.retry_initial, self.retry_max)

    @model_validator(mode="after")
    def _check_retries(self) -> Self:
        if self.retry_initial > self.retry_max and "retry_initial" in self.model_fields_set:
            raise SettingError("is longer than retry_max", "Shorten it, or raise that.", key="retry_initial")
        if (
            self.in_flight != "auto"
            and self.max_in_flight != type(self).model_fields["max_in_flight"].default
        ):
            raise SettingError("has no effect", 'Set in_flight = "auto", or remove it.', key="max_in_flight")
        return self
