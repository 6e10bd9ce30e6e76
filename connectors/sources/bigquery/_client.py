"""Google's client, whose calls block, made safe to await and to abandon."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Self, TypeVar

from google.api_core.client_options import ClientOptions
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery

from connectors.sources.bigquery._credentials import from_key_file
from connectors.sources.bigquery._errors import translated
from connectors.sources.bigquery._settings import BigQuerySettings

T = TypeVar("T")


def aside(work: Callable[[], T]) -> "asyncio.Future[T]":
    """Unlike a pool's thread, one that waits for an answer does not keep the process alive."""
    result: Future[T] = Future()

    def finish() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(translated(error))

    result.set_running_or_notify_cancel()
    threading.Thread(target=finish, daemon=True).start()
    return asyncio.wrap_future(result)


class Client:
    """One for each export, so that a new key is taken up and no connection is shared between tables."""

    api: bigquery.Client

    def __init__(self, settings: BigQuerySettings) -> None:
        self.settings = settings
        self.patience: dict[str, Any] = {
            "timeout": settings.request_timeout,
            "retry": bigquery.DEFAULT_RETRY.with_timeout(settings.request_timeout),
        }
        """For every call. By default, one has no deadline."""

    async def __aenter__(self) -> Self:
        self.api = await aside(self._connect)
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
