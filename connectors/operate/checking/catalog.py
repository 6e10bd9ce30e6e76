"""Read-only questions to a source: its catalog, a preview, and what `resend` or `skip` would affect."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any

from connectors.contract import (
    BaseConnector,
    CatalogEntry,
    CredentialError,
    Entity,
    ErrorClass,
    SettingError,
    UnsupportedError,
    described,
)
from connectors.operate.inspection import inspect
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.settings import Settings


async def catalog(settings: Settings) -> list[tuple[CatalogEntry, str | None]]:
    """Each entry of the source's catalog, with the reason why the config leaves it out, or None."""
    async with _asking(settings) as connector:
        return [(entry, connector.why_left_out(entry)) for entry in await connector.refresh_scope()]


async def preview(settings: Settings, count: int) -> list[Entity]:
    async with _asking(settings) as connector:
        return await connector.preview(count)


async def would_resend(settings: Settings, pattern: str) -> list[str] | None:
    async with _asking(settings) as connector:
        return await connector.would_resend(pattern)


async def would_skip(settings: Settings, before: datetime) -> list[str] | None:
    async with _asking(settings) as connector:
        return await connector.would_skip(before)


@asynccontextmanager
async def _asking(settings: Settings) -> AsyncIterator[BaseConnector[Any, Any]]:
    async with inspect(settings) as (connector, _):
        try:
            yield connector
        except (ExitError, SettingError, UnsupportedError):
            raise
        except Exception as error:
            if connector.manifest.error_class(error) is ErrorClass.CREDENTIAL:
                raise CredentialError(str(error)) from None
            raise ExitError(ExitCode.TRY_LATER, f"{described(error)}. See `doorstep check`.") from None
