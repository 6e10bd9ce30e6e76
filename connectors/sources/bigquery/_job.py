"""Running an approved query. A job that nobody waits for is cancelled, since it costs money."""

import asyncio
import itertools
import math
import uuid
from contextlib import suppress

from google.api_core.exceptions import Conflict
from google.cloud import bigquery

from connectors.contract import Backoff, Log, described
from connectors.pull import RefusedError
from connectors.sources.bigquery._client import Client, in_thread
from connectors.sources.bigquery._errors import failure
from connectors.sources.bigquery._guard import Approval

_BETWEEN_POLLS = Backoff(0.2, 5)
_SECONDS_TO_CANCEL = 4.0


class Job:
    def __init__(self, client: Client, approval: Approval, log: Log) -> None:
        self._client = client
        self._approval = approval
        self._log = log
        # Choose the id here, so that a retried request starts no second job, and any job can be cancelled.
        self._id = f"doorstep_{uuid.uuid4().hex}"

    async def run(self) -> bigquery.QueryJob:
        starting = in_thread(self._start)
        try:
            job = await asyncio.shield(starting)
            polls = itertools.count(1)
            while not await in_thread(lambda: job.done(**self._client.call_options)):
                await asyncio.sleep(_BETWEEN_POLLS.delay(next(polls)))
        except BaseException as error:
            if not (isinstance(error, RefusedError) and starting.exception()):  # A refused job never began.
                await self._cancel(starting)
            raise
        if job.error_result:  # The client would report any unknown reason as an outage.
            raise failure(job.error_result)
        return job

    def _start(self) -> bigquery.QueryJob:
        api, settings, call_options = self._client.api, self._client.settings, self._client.call_options
        # Give the job its own deadline, so that it ends even if this process is killed.
        config = bigquery.QueryJobConfig(
            use_legacy_sql=False, job_timeout_ms=math.ceil(settings.timeout * 1000)
        )
        if settings.max_bytes_per_materialize:
            config.maximum_bytes_billed = int(settings.max_bytes_per_materialize)
        sql, location = self._approval.sql, self._approval.location
        try:
            return api.query(sql, config, self._id, location=location, job_retry=None, **call_options)
        except Conflict:
            job = api.get_job(self._id, location=location, **call_options)
            assert isinstance(job, bigquery.QueryJob)
            return job

    async def _cancel(self, starting: "asyncio.Future[bigquery.QueryJob]") -> None:
        api, location = self._client.api, self._approval.location
        try:
            async with asyncio.timeout(_SECONDS_TO_CANCEL):
                with suppress(Exception):  # The job may have started anyway.
                    await asyncio.wait_for(starting, _SECONDS_TO_CANCEL / 2)
                await in_thread(
                    lambda: api.cancel_job(self._id, location=location, **self._client.call_options)
                )
        except Exception as error:
            self._log.warning("job_not_cancelled", job=self._id, detail=described(error))
