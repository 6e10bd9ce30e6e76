"""The `[http]` and `[history]` tables."""

from typing import Annotated

from pydantic import (
    ByteSize,
    field_validator,
)
from pydantic_settings import NoDecode

from gateway_client.config import (
    Address,
    Period,
    Section,
    SettingError,
    Size,
)


class HttpSettings(Section):
    listen: Annotated[Address | None, NoDecode] = None
    """Where to serve `/metrics`, `/healthz`, `/readyz` and webhooks. By default nothing listens."""


class HistorySettings(Section):
    keep_for: Period = 30 * 24 * 3600
    """How long events are kept for `doorstep trace`."""
    max_size: Size = ByteSize(1024**3)
    """How much of the disk they may take. Past that, the oldest go first."""

    @field_validator("max_size")
    @classmethod
    def _check_size(cls, size: ByteSize) -> ByteSize:
        if size < 16 * 1024**2:
            raise SettingError("is less than the latest events take", 'Write "16MiB" or more.')
        return size
