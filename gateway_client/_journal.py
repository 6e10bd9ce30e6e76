"""The platform's journal: events go in batches, and never hold up their sender."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Self

import orjson

from gateway_client._backoff import Backoff, is_milestone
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
        self.on_close(len(self._spool))

    def record(self, event: str, **fields: object) -> None:
        if not self._enabled:
            return
        entry = {"event": event, "time": datetime.now(UTC), "connector": self._door.connector, **fields}
        line = orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z)
        # orjson's result keeps its whole working buffer; a copy takes only what the line needs.
        self.enqueue(bytes(memoryview(line)))

    def enqueue(self, line: bytes) -> None:
        """Spools an event that is already encoded: one JSON object and a newline."""
        self._spool.append(line)
        self._spooled_bytes += len(line)
        self._drop_overflow()
        self._waiting.set()

    def on_progress(self, unsent: int) -> None:
        """For a subclass: a post has ended, and all but the newest `unsent` events are sent or dropped."""

    def on_close(self, unsent: int) -> None:
        """The newest `unsent` events are lost, unless a subclass keeps them."""
        self.dropped += unsent

    def _drop_overflow(self) -> None:
        while self._spooled_bytes > SPOOL_LIMIT:
            self._spooled_bytes -= len(self._spool.popleft())
            self.dropped += 1

    async def _send_until_closed(self) -> None:
        failures = 0
        while self._spool or not self._closing.is_set():
            if not self._spool:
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
            if self._on_trouble and is_milestone(failures):
                self._on_trouble(answer)
            if last_chance:
                return
            await self._pause(max(Backoff().delay(failures), answer.retry_after or 0))

    async def _post_batch(self) -> Answer:
        batch = self._take_batch()
        if not batch:
            return Answer(Outcome.ACCEPTED)
        dropped_before, answer = self.dropped, Answer(Outcome.UNAVAILABLE)
        try:
            answer = await self._door.post_events(b"".join(batch))
        finally:
            if answer.outcome is not Outcome.ACCEPTED:
                # If the spool overflowed meanwhile, this batch is older than events that were dropped.
                if answer.outcome in (Outcome.REFUSED, Outcome.TOO_LARGE) or self.dropped > dropped_before:
                    self.dropped += len(batch)
                else:
                    self._put_back(batch)
            self.on_progress(len(self._spool))
        return answer

    def _take_batch(self) -> list[bytes]:
        batch, size = [], 0
        while self._spool and size < BATCH_LIMIT:
            batch.append(self._spool.popleft())
            size += len(batch[-1])
        self._spooled_bytes -= size
        return batch

    def _put_back(self, batch: list[bytes]) -> None:
        self._spool.extendleft(reversed(batch))
        self._spooled_bytes += sum(map(len, batch))
        self._drop_overflow()

    async def _pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._closing.wait(), seconds)
