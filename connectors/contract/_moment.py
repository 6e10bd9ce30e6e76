"""A date or a time in a config."""

from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Annotated

from pydantic import BeforeValidator, WithJsonSchema

from gateway_client.config import SettingError


def _moment(value: object) -> datetime:
    if isinstance(value, str | date):
        with suppress(ValueError):
            moment = datetime.fromisoformat(str(value).strip())
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise SettingError(f"{value!r} is not a date", 'Write one such as "2026-01-31".')


Moment = Annotated[datetime, BeforeValidator(_moment), WithJsonSchema({"title": "date", "type": "string"})]
