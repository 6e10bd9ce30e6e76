"""An API's reply, and what its headers say of time and of quotas."""

import json
import math
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any, NamedTuple

import httpx

from connectors.pull._errors import TransientError

LONGEST_PAUSE = 86400.0


class Quota(NamedTuple):
    remaining: float
    limit: float
    resets_in: float


@dataclass(frozen=True)
class Reply:
    url: httpx.URL
    status: int
    headers: httpx.Headers
    body: bytes
    next_link: str | None = None

    @cached_property
    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            raise TransientError(
                f"{self.url.path} did not answer in JSON. Check that source.url is the site's own address, "
                "and that no sign-in page stands before it"
            ) from None

    @cached_property
    def date(self) -> float:
        """When the reply was sent, by the server's clock if there is a Date header."""
        return _instant(self.headers.get("date")) or time.time()

    @property
    def retry_after(self) -> float | None:
        value = self.headers.get("retry-after")
        if (seconds := _number(value)) is None and (instant := _instant(value)):
            seconds = instant - self.date
        return min(seconds, LONGEST_PAUSE) if seconds and seconds > 0 else None

    @property
    def quota(self) -> Quota | None:
        remaining, limit, reset = (
            self.headers.get(f"x-ratelimit-{part}") or self.headers.get(f"ratelimit-{part}")
            for part in ("remaining", "limit", "reset")
        )
        left, resets_at = _number(remaining), _number(reset) or _instant(reset)
        if left is None or resets_at is None:
            return None
        # A small number is a delay in seconds, not a timestamp.
        seconds = resets_at if resets_at <= LONGEST_PAUSE else resets_at - self.date
        return Quota(left, _number(limit) or 0, min(max(seconds, 1), LONGEST_PAUSE))


def _number(text: str | None) -> float | None:
    with suppress(ValueError):
        if math.isfinite(number := float(text or "")):
            return number
    return None


def _instant(text: str | None) -> float | None:
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(text or "").timestamp()
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text or "").timestamp()
    return None
