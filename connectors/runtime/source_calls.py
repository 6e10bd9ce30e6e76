"""Calls to a source outside its stream. An unexpected error becomes a message and not a traceback."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from connectors.contract import (
    STORAGE_ERRORS,
    BaseConnector,
    CredentialError,
    ErrorClass,
    SettingError,
    Stage,
    UnavailableError,
    Verdict,
    classify,
    described,
)
from connectors.runtime.errors import ExitError
from connectors.runtime.pump import Pump

_EXPLAINED_BY_CALLERS = (ExitError, SettingError, *STORAGE_ERRORS)
_CHECK_DEADLINE = 30.0


async def open_source(connector: BaseConnector[Any, Any]) -> None:
    try:
        await connector.open()
    except (*_EXPLAINED_BY_CALLERS, UnavailableError):
        raise
    except Exception as error:
        if connector.manifest.error_class(error) is ErrorClass.CREDENTIAL:
            raise CredentialError(str(error)) from None
        raise UnavailableError(f"Cannot open the source: {described(error)}. See `doorstep check`.") from None


async def check_source(connector: BaseConnector[Any, Any]) -> list[Stage]:
    return await stages_of(connector.check_connection, connector.manifest.error_class)


async def stages_of(
    check: Callable[[], Awaitable[list[Stage]]], error_class: Callable[[Exception], ErrorClass] = classify
) -> list[Stage]:
    """Runs a connection check. If it raises, the error is reported as its only stage."""
    try:
        stages: object = await check()
    except _EXPLAINED_BY_CALLERS:
        raise
    except Exception as error:
        if error_class(error) is ErrorClass.CREDENTIAL:
            return [Stage("credential", Verdict.DENIED, str(error))]
        return [Stage("reachable", Verdict.FAILED, described(error), "Correct its settings, or try later.")]
    if isinstance(stages, list | tuple):
        return list(stages)
    cause = f"its check_connection() returned {type(stages).__name__}, not a list"
    return [Stage("plugin", Verdict.FAILED, cause, "Have it return a list, such as [Stage(…)].")]


async def has_run_dry(pump: Pump) -> bool:
    """For a `--once` that has timed out: whether the source is done, but never yields `CaughtUp`.

    Silence could also be a server that hangs, so the source's own check must pass.
    """
    connector, context = pump.connector, pump.connector.context
    if connector.tracks_its_items or connector.has_said_caught_up:
        return False
    if context.status.trouble or not pump.is_drained:
        return False
    verdicts: set[Verdict] = set()
    with suppress(TimeoutError):
        async with asyncio.timeout(_CHECK_DEADLINE):
            verdicts = {stage.verdict for stage in await check_source(connector)}
    if Verdict.PASSED not in verdicts or verdicts & {Verdict.FAILED, Verdict.DENIED}:
        return False
    detail = "It gave no more, and passes its check. If its fetch yielded CaughtUp(), --once would not wait."
    context.log.warning("source_silent", detail=detail)
    return True
