"""Keboola's Storage API: the only place that sends the token."""

import asyncio
from contextlib import suppress
from itertools import count
from typing import Any

import httpx

from connectors.contract import Backoff, Context, CredentialError, PermanentError
from connectors.pull import NotFoundError, Params, RefusedError, Reply, ThrottledError, TransientError
from connectors.pull._client import Wire, reply_error
from connectors.sources.keboola._replies import ExportResults, Job, ListedTable, TableDetail, Token, parsed
from connectors.sources.keboola._retries import with_retries
from connectors.sources.keboola._settings import KeboolaSettings
from gateway_client import quoted

_POLLING = Backoff(0.05, 10)


class Storage:
    def __init__(self, settings: KeboolaSettings, context: Context, wire: Wire) -> None:
        self._settings = settings
        self._context = context
        self._wire = wire

    async def token(self) -> Token:
        return parsed(Token, await self._call("/tokens/verify"), "the token's details")

    async def tables(self) -> list[ListedTable]:
        try:
            listed = await self._call("/tables")
        except RefusedError as error:
            if error.status != 403:
                raise
            buckets = (await self.token()).bucket_permissions
            listed = [table for bucket in buckets for table in await self._call(f"/buckets/{bucket}/tables")]
        return [parsed(ListedTable, table, "the list of tables") for table in listed]

    async def table(self, id: str) -> TableDetail:
        try:
            return parsed(TableDetail, await self._call(f"/tables/{id}"), f"the details of {id}")
        except NotFoundError:
            raise PermanentError(f"Keboola has no table {id}. See `doorstep catalog` for the ids") from None
        except RefusedError as error:
            if error.status != 403:
                raise
            raise PermanentError(f"{error}. Let the token read the bucket {id.rpartition('.')[0]}") from None

    async def export(self, id: str, options: Params) -> tuple[int, Any]:
        """Runs an export. Returns its start by Keboola's clock, and its file's details. Has no deadline."""
        job = parsed(Job, await self._call(f"/tables/{id}/export-async", options), "the export's job")
        ordered_at, polls = int(job.created_time.timestamp()), count(1)
        while job.status in ("waiting", "processing"):
            await asyncio.sleep(_POLLING.delay(next(polls)))
            job = parsed(Job, await self._call(f"/jobs/{job.id}"), "the export's job")
        if job.status != "success":
            reason = job.error.get("message") if isinstance(job.error, dict) else job.error
            raise PermanentError(
                f"Keboola could not export {id}: {self._safe(reason or job.status)}. "
                f"See the Storage job {job.id} in the project"
            )
        file = parsed(ExportResults, job.results, "the export's results").file
        return ordered_at, await self._call(f"/files/{file.id}?federationToken=1")

    async def _call(self, path: str, body: Params | None = None) -> Any:
        """Retries a POST too, since a second export does no harm."""

        async def attempt() -> Any:
            reply = await self._wire.send(
                httpx.Request(
                    "GET" if body is None else "POST",
                    f"{self._settings.url}/v2/storage{path}",
                    headers={"X-StorageApi-Token": self._token},
                    json=body,
                )
            )
            if reply.status >= 300:
                raise self._failure(reply)
            return reply.json

        return await with_retries(self._context, attempt)

    def _failure(self, reply: Reply) -> Exception:
        if reply.status < 400:
            host = self._safe(reply.url.join(reply.headers.get("location", "")).host)
            return PermanentError(
                f"{reply.url.path} redirects to {host}, which gets no credential. "
                "If that is the stack's true address, put it in source.url"
            )
        said = reply.body[:4096].decode(errors="replace")
        with suppress(TransientError, LookupError, TypeError):
            said = reply.json["error"]
        words = f"{reply.url.path} answered {reply.status} {self._safe(said)}".strip()
        if reply.status == 401:
            return CredentialError(
                f"Keboola refused the credential: {words}. Put a valid token in "
                f"source.{self._settings.secret_setting('token')}, and start the daemon again. "
                "A token works only on its own stack, so check source.url too."
            )
        error = reply_error(reply, words)
        if isinstance(error, ThrottledError) and reply.retry_after:
            error.wait = reply.retry_after
        return error

    @property
    def _token(self) -> str:
        return self._settings.secret("token") or ""

    def _safe(self, said: object) -> str:
        return quoted(str(said), [self._token]).rstrip(".")
