"""Google's client, whose calls block, made safe to await and to abandon."""

import asyncio
from collections.abc import Callable
from typing import Any, Self, TypeVar

from google.api_core.client_options import ClientOptions
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery

from connectors.pull import in_own_thread
from connectors.sources.bigquery._credentials import from_key_file
from connectors.sources.bigquery._errors import translated
from connectors.sources.bigquery._settings import BigQuerySettings

T = TypeVar("T")


def in_thread(work: Callable[[], T]) -> "asyncio.Future[T]":
    return asyncio.wrap_future(in_own_thread(work, translated))


class Client:
    """Made anew for each export, so that a new key is picked up and tables share no connection."""

    api: bigquery.Client

    def __init__(self, settings: BigQuerySettings) -> None:
        self.settings = settings
        self.call_options: dict[str, Any] = {
            "timeout": settings.request_timeout,
            "retry": bigquery.DEFAULT_RETRY.with_timeout(settings.request_timeout),
        }
        """The timeout and retry options to pass to every call, which by default has no deadline."""

    async def __aenter__(self) -> Self:
        self.api = await in_thread(self._connect)
        return self

    async def __aexit__(self, *_: object) -> None:
        self.api.close()  # type: ignore[no-untyped-call]

    def _connect(self) -> bigquery.Client:
        settings = self.settings
        credentials = from_key_file(settings.key_file) if settings.key_file else None
        return bigquery.Client(
            settings.project,
            AnonymousCredentials() if settings.anonymous else credentials,  # type: ignore[no-untyped-call]
            location=settings.location,
            client_options=ClientOptions(api_endpoint=settings.endpoint and settings.endpoint.rstrip("/")),
        )
