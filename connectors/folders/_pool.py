"""Connections of a blocking client, each with a thread of its own."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Generic, TypeVar

from connectors.folders._workers import Workers

ClientT = TypeVar("ClientT")
T = TypeVar("T")

_LONGEST_IDLE = 60.0
"""Servers and firewalls often drop an idle connection silently."""


class Connection(Generic[ClientT]):
    def __init__(self, client: ClientT, workers: Workers, explain: Callable[[Exception], Exception]) -> None:
        self.client = client
        self.workers = workers
        self.is_sound = True
        self.used_at = time.monotonic()
        self._explain = explain

    async def run(self, work: Callable[[ClientT], T]) -> T:
        """Runs `work` on a thread. A cancelled call or a lost link makes the connection unusable."""
        was_sound, self.is_sound = self.is_sound, False
        try:
            result = await self.workers.run(partial(work, self.client))
        except Exception as error:
            explained = self._explain(error)
            self.is_sound = was_sound and not isinstance(explained, ConnectionError | TimeoutError)
            raise explained from None
        self.is_sound = was_sound
        return result

    @contextmanager
    def mid_transfer(self) -> Iterator[None]:
        """Wraps a transfer of several steps. If it is interrupted, the connection is unusable."""
        self.is_sound = False
        yield
        self.is_sound = True


class Pool(Generic[ClientT]):
    """Logs in one connection at a time, so that a wrong password is tried only once.

    `explain` turns the client's errors into those of a `Folder`.
    `hang_up` must not wait for the server, and must end a call that another thread is in.
    """

    def __init__(
        self,
        log_in: Callable[[], ClientT],
        hang_up: Callable[[ClientT], object],
        explain: Callable[[Exception], Exception],
    ) -> None:
        self._log_in = log_in
        self._hang_up = hang_up
        self._explain = explain
        self._all: set[Connection[ClientT]] = set()
        self._idle: list[Connection[ClientT]] = []
        self._is_logging_in = self._is_full = False
        self._failure: Exception | None = None
        self._changed = asyncio.Event()

    async def run(self, work: Callable[[ClientT], T]) -> T:
        async with self.connection() as connection:
            return await connection.run(work)

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection[ClientT]]:
        connection = await self._take()
        try:
            yield connection
        finally:
            if connection.is_sound and connection in self._all:
                connection.used_at = time.monotonic()
                self._idle.append(connection)
            else:
                self._drop(connection)
            self._changed.set()

    def close(self) -> None:
        self._idle.clear()
        for connection in list(self._all):
            self._drop(connection)

    async def _take(self) -> Connection[ClientT]:
        failure_before = self._failure
        while self._idle and time.monotonic() - self._idle[0].used_at > _LONGEST_IDLE:
            self._drop(self._idle.pop(0))
        while not self._idle:
            if self._failure is not failure_before and self._failure:
                raise self._failure
            if not (self._is_logging_in or self._is_full) and (connection := await self._add()):
                return connection
            if not self._idle and (self._is_logging_in or self._is_full):
                self._changed.clear()
                await self._changed.wait()
        return self._idle.pop()

    async def _add(self) -> Connection[ClientT] | None:
        """If another connection is open, a failed login is taken for the server's limit on connections."""
        self._is_logging_in, workers = True, Workers(1)
        try:
            connection = Connection(await workers.run(self._log_in), workers, self._explain)
        except BaseException as error:
            workers.close()
            if not isinstance(error, Exception):
                raise
            if not self._all:
                self._failure = self._explain(error)
                raise self._failure from None
            self._is_full = True
            return None
        finally:
            self._is_logging_in = False
            self._changed.set()
        self._all.add(connection)
        return connection

    def _drop(self, connection: Connection[ClientT]) -> None:
        self._all.discard(connection)
        self._is_full &= bool(self._all)
        with suppress(Exception):
            self._hang_up(connection.client)
        connection.workers.close()
