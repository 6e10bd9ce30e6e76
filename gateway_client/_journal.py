"""The platform's journal: events go in batches, and never hold up their sender."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Self

import orjson

from gateway_client._backoff import Backoff
from gateway_client._door import Door
from gateway_client._outcomes import Answer, Outcome

SPOOL_LIMIT = 4 * 1024 * 1024
BATCH_LIMIT = 256 * 1024
BATCH_INTERVAL = 0.25
FLUSH_DEADLINE = 2.0


class Journal:
    """Spools events and posts them in the background. Past the spool's limit, the oldest are dropped.

    async with Journal(door) as journal:
        journal.record("picked_up", correlation=correlation)
    """

    def __init__(self, door: Door, on_trouble: Callable[[Answer], None] | None = None) -> None:
        self.dropped = 0
        self._door = door
        self._enabled = door.settings.journal_url is not None
        self._on_trouble = on_trouble
        self._spool: deque[bytes] = deque()
        self._spooled_bytes = 0
        self._batch: list[bytes] = []
        self._waiting = asyncio.Event()
        self._closing = asyncio.Event()

    async def __aenter__(self) -> Self:
        self._sender = asyncio.create_task(self._send_until_closed())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closing.set()
        self._waiting.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._sender, FLUSH_DEADLINE)
        self.dropped += len(self._batch) + len(self._spool)

    def record(self, event: str, **fields: object) -> None:
        if not self._enabled:
            return
        entry = {"event": event, "time": datetime.now(UTC), "connector": self._door.connector, **fields}
        line = orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z)
        # orjson's result keeps its whole working buffer; a copy takes only what the line needs.
        self._spool.append(bytes(memoryview(line)))
        self._spooled_bytes += len(line)
        while self._spooled_bytes > SPOOL_LIMIT:
            self._take_oldest()
            self.dropped += 1
        self._waiting.set()

    def _take_oldest(self) -> bytes:
        line = self._spool.popleft()
        self._spooled_bytes -= len(line)
        return line

    async def _send_until_closed(self) -> None:
        failures = 0
        while self._batch or self._spool or not self._closing.is_set():
            if not (self._batch or self._spool):
                self._waiting.clear()
                await self._waiting.wait()
            if self._spooled_bytes < BATCH_LIMIT:
                await self._pause(BATCH_INTERVAL)
            last_chance = self._closing.is_set()
            answer = await self._post_batch()
            if answer.outcome is Outcome.ACCEPTED:
                failures = 0
                continue
            failures += 1
            if self._on_trouble and failures.bit_count() == 1:
                self._on_trouble(answer)
            if last_chance:
                return
            await self._pause(max(Backoff().delay(failures), answer.retry_after or 0))

    async def _post_batch(self) -> Answer:
        size = sum(map(len, self._batch))
        while self._spool and size < BATCH_LIMIT:
            self._batch.append(self._take_oldest())
            size += len(self._batch[-1])
        if not self._batch:
            return Answer(Outcome.ACCEPTED)
        answer = await self._door.post_events(b"".join(self._batch))
        if answer.outcome in (Outcome.REFUSED, Outcome.TOO_LARGE):
            self.dropped += len(self._batch)
        if answer.outcome not in (Outcome.UNAVAILABLE, Outcome.STOP):
            self._batch.clear()
        return answer

    async def _pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._closing.wait(), seconds)
