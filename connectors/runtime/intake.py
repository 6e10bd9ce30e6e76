"""Reads a source's stream into the pump, as fast as the pump has room."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, cast

from connectors.contract import (
    BaseConnector,
    CaughtUp,
    CredentialError,
    ErrorClass,
    SettingError,
    StreamEvent,
    described,
    is_milestone,
)
from connectors.runtime.errors import ExitError
from connectors.runtime.pump import Pump
from connectors.runtime.repeats import Repeats, StaleStreamError

_LONGEST_BURST = 0.05
"""Each redelivered message may need a synced copy. A long run of those must not hold up heartbeats."""


async def take_in(connector: BaseConnector[Any, Any], pump: Pump) -> None:
    """Feeds the pump, reopening a stream that fails. Returns once the source and the pump are done."""
    context = connector.context
    repeats = None if connector.tracks_its_items else Repeats(pump)
    failures = 0
    while True:
        taken_before = pump.custody.taken
        try:
            await _read(connector, pump, repeats)
            return await pump.until(lambda: pump.is_drained)
        except StaleStreamError:
            continue
        except (ExitError, SettingError):
            raise
        except Exception as error:
            if connector.manifest.error_class(error) is ErrorClass.CREDENTIAL:
                raise CredentialError(str(error)) from None
            failures = 1 if pump.custody.taken > taken_before else failures + 1
            context.status.trouble = described(error)
        if is_milestone(failures):
            context.log.warning("source_unavailable", detail=context.status.trouble, attempt=failures)
        await context.rest(context.backoff.delay(failures))
        # A new stream starts at the first unsettled item, which must not be taken twice.
        await (repeats.until_empty_or_held() if repeats else _until_empty(pump))
        context.status.trouble = None


async def _until_empty(pump: Pump) -> None:
    pump.catch_up(complete=False)
    await pump.until(lambda: not pump.custody.jobs)


async def _read(connector: BaseConnector[Any, Any], pump: Pump, repeats: Repeats | None) -> None:
    if repeats:
        repeats.begin_stream()
    yield_at = time.monotonic() + _LONGEST_BURST
    async with aclosing(cast(AsyncGenerator[StreamEvent, None], connector.stream())) as stream:
        async for event in stream:
            if repeats and await repeats.leaves_out(event):
                continue
            if not isinstance(event, CaughtUp):
                pump.take(event)
                del event  # Free this body before the next one is read.
                await pump.until(lambda: pump.has_room)
                if time.monotonic() > yield_at:
                    await asyncio.sleep(0)
                    yield_at = time.monotonic() + _LONGEST_BURST
                continue
            connector.has_said_caught_up = True
            pump.catch_up(complete=event.complete, line=event.line)
            if event.complete and event.line is None and connector.context.once:
                returned_before = pump.returned_to_source
                await _until_empty(pump)
                if pump.returned_to_source == returned_before:
                    return
    await _until_empty(pump)
    if repeats and repeats.needs_new_stream:
        raise StaleStreamError
