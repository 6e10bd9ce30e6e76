"""A few quick tries at one request, before the whole table has to wait."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import count
from typing import TypeVar

from connectors.contract import Context
from connectors.pull import ThrottledError, TransientError

T = TypeVar("T")

_ATTEMPTS = 4
_LONGEST_PAUSE = 60.0


async def with_retries(context: Context, attempt: Callable[[], Awaitable[T]]) -> T:
    failures = count(1)
    while True:
        try:
            return await attempt()
        except TransientError as error:
            asked, failed = error.wait if isinstance(error, ThrottledError) else 0, next(failures)
            if failed == _ATTEMPTS or asked > _LONGEST_PAUSE:
                raise
            if asked:
                context.log.info("throttled", detail=f"{error}. Waiting {asked:g} s.")
            await asyncio.sleep(asked or context.backoff.delay(failed))
