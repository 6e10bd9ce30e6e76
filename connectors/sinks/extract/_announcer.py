"""After a publish, rebuilds the master and calls `extract.notify`. Neither delays the next publish."""

import asyncio
from contextlib import suppress

import httpx

from connectors.contract import Backoff, Log, described, is_milestone
from connectors.sinks.extract.settings import ExtractSettings, NotifySettings
from gateway_client import public_url, quoted

_DEADLINE = 10.0
_LEAST_GAP = 1.0
_BACKOFF = Backoff(1, 60)


class Announcer:
    """Publishes that happen during an announcement share the next one."""

    def __init__(self, settings: ExtractSettings, name: str, log: Log) -> None:
        self._settings = settings
        self._name = name
        self._log = log
        self._due = False
        self._closing = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._problems: list[str] = []

    def announce(self) -> None:
        self._due = True
        if (self._settings.rebuild or self._settings.notify) and (not self._task or self._task.done()):
            self._task = asyncio.create_task(self._run())

    async def aclose(self) -> None:
        """Makes one last attempt at a pending announcement."""
        self._closing.set()
        if self._task:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._task, _DEADLINE)

    async def _run(self) -> None:
        failures = 0
        while self._due:
            self._due, is_last = False, self._closing.is_set()
            try:
                if self._settings.rebuild:
                    await self._rebuild()
                if self._settings.notify:
                    await self._notify(self._settings.notify)
                failures = 0
            except Exception as error:
                self._due, failures = self._due or not is_last, failures + 1
                if is_milestone(failures):
                    detail = f"{described(error)}. The extract itself is published."
                    self._log.warning("announce_failed", detail=detail, attempt=failures)
            with suppress(TimeoutError):
                pause = _BACKOFF.delay(failures) if failures else _LEAST_GAP
                await asyncio.wait_for(self._closing.wait(), pause)

    async def _rebuild(self) -> None:
        from connectors.extracts.master import rebuild

        problems = list((await asyncio.to_thread(rebuild, self._settings.dir, self._name)).problems)
        for problem in problems:
            if problem not in self._problems:
                self._log.warning("rebuild_skipped", detail=problem)
        self._problems = problems

    async def _notify(self, notify: NotifySettings) -> None:
        token, address = notify.secret("token"), public_url(notify.url)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            async with (
                asyncio.timeout(_DEADLINE),
                httpx.AsyncClient(verify=notify.tls.context(), trust_env=False, timeout=None) as client,
                client.stream("POST", notify.url, json={"source": self._name}, headers=headers) as reply,
            ):
                failure = None if reply.is_success else f"answered {reply.status_code}"
        except (httpx.HTTPError, OSError) as error:
            failure = f"cannot be reached ({quoted(described(error), [token] if token else [])})"
        if failure:
            raise OSError(f"{address} {failure}; check [extract.notify]")
