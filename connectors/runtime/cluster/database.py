"""One connection to PostgreSQL, on a thread of its own, so that every call can have a deadline."""

import asyncio
import hashlib
import os
import re
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

import psycopg

from connectors.contract import SettingError
from connectors.runtime.cluster import errors
from connectors.runtime.cluster.errors import DatabaseError
from connectors.runtime.errors import ExitCode, ExitError
from connectors.runtime.settings.cluster import ClusterSettings

T = TypeVar("T")
Connection: TypeAlias = psycopg.Connection[Any]
"""Statements use PostgreSQL's own placeholders: `$1`, `$2`."""

WRITE_DOCUMENT = (
    "INSERT INTO documents VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET content = $2, at = now()"
)

_CONNECT_DEADLINE = 4
"""Seconds to connect, for each of the URL's hosts."""
_CONNECTING_DEADLINE = 4 * _CONNECT_DEADLINE
_SET_UP = """
    SELECT set_config('search_path', $1, false), set_config('doorstep.replica', $2, false),
        set_config('idle_in_transaction_session_timeout', $3, false), set_config('lock_timeout', $3, false),
        set_config('default_transaction_isolation', 'read committed', false),
        set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false)
"""


def schema_of(connector: str) -> str:
    """The name of the connector's own schema, which is safe between double quotes."""
    plain = re.sub(r"[^a-z0-9_-]", "_", connector.lower())[:40]
    mark = "" if plain == connector else f"_{hashlib.sha256(connector.encode()).hexdigest()[:8]}"
    return f"doorstep_{plain}{mark}"


class Database:
    """Connects at the first call. Methods raise `ExitError`."""

    def __init__(self, settings: ClusterSettings, connector: str, deadline: float, replica: str = "") -> None:
        """With a `replica` id, the database accepts writes only while that replica's lease lasts."""
        self.schema = schema_of(connector)
        self.deadline = deadline
        self.failure: ExitError | None = None
        """Why the connection has ended, until there is a new one."""
        self._settings = settings
        self._replica = replica
        self._thread = ThreadPoolExecutor(1, "postgres")
        self._connection: Connection | None = None
        self._socket: socket.socket | None = None
        """A second handle on the connection, by which a call that is overdue is broken off."""

    def run(
        self,
        work: Callable[[Connection], T],
        deadline: float | None = None,
        is_worth_waiting: Callable[[], bool] = lambda: True,
    ) -> T:
        """Blocks the event loop, so during an outage it fails fast. Only `soon` tries to reconnect.

        `is_worth_waiting` is called every second, and may renew a lease meanwhile.
        """
        if self.failure:
            raise self.failure.with_traceback(None)
        deadline = self._deadline(deadline)
        future = self._thread.submit(self._do, work)
        began = time.monotonic()
        try:
            while not wait([future], min(1, began + deadline - time.monotonic())).done:
                if (waited := time.monotonic() - began) >= deadline or not is_worth_waiting():
                    future.cancel()
                    raise self._break_off(waited)
        except KeyboardInterrupt:
            self._hang_up()
            raise
        return future.result()

    async def soon(self, work: Callable[[Connection], T], deadline: float | None = None) -> T:
        deadline = self._deadline(deadline)
        future = self._thread.submit(self._do, work)
        try:
            return await asyncio.wait_for(asyncio.wrap_future(future), deadline)
        except TimeoutError:
            if future.done() and not future.cancelled():
                return future.result()  # The answer came in time, while the event loop was blocked.
            raise self._break_off(deadline) from None

    def rows(self, statement: str, *values: object) -> list[Any]:
        return self.run(lambda connection: fetch(connection, statement, *values))

    async def rows_soon(self, statement: str, *values: object) -> list[Any]:
        return await self.soon(lambda connection: fetch(connection, statement, *values))

    def close(self, failure: ExitError | None = None) -> None:
        """Later calls of `run` raise `failure`."""
        if self.failure:
            self._hang_up()
        self.failure = failure or DatabaseError("the connection is closed")
        with suppress(RuntimeError):  # It is closed already.
            self._thread.submit(self._disconnect)
        self._thread.shutdown(wait=False)

    def _deadline(self, given: float | None) -> float:
        return (given or self.deadline) + (0 if self._connection else _CONNECTING_DEADLINE)

    def _do(self, work: Callable[[Connection], T]) -> T:
        try:
            return work(self._connection or self._connect())
        except psycopg.Error as error:
            failure = errors.of_statement(error)
            if errors.ends_connection(error) or (self._connection and self._connection.closed):
                self._disconnect()
                failure = self.failure = self.failure or failure
            raise failure from None

    def _connect(self) -> Connection:
        try:
            connection = self._connection = psycopg.connect(
                self._settings.secret("url") or "",
                autocommit=True,
                cursor_factory=psycopg.RawCursor,
                connect_timeout=_CONNECT_DEADLINE,
                client_encoding="utf8",
                target_session_attrs="read-write",
                application_name=f"doorstep {self._replica}".strip(),
            )
        except SettingError as error:
            self.failure = ExitError(ExitCode.CONFIG, f"cluster.url_file: {error.cause}. {error.remedy}")
            raise self.failure from None
        except (psycopg.Error, UnicodeError) as error:
            self.failure = errors.of_connecting(error)
            raise self.failure from None
        self._socket = socket.socket(fileno=os.dup(connection.fileno()))
        connection.execute(_SET_UP, [f'"{self.schema}"', self._replica, f"{self.deadline * 1000:.0f}"])
        self.failure = None
        return connection

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        if self._socket:
            self._socket.close()
        self._connection = self._socket = None

    def _break_off(self, deadline: float) -> ExitError:
        failure = self.failure = DatabaseError(f"no answer within {deadline:.0f} s")
        self._hang_up()
        return failure

    def _hang_up(self) -> None:
        if handle := self._socket:
            with suppress(OSError):
                handle.shutdown(socket.SHUT_RDWR)


def fetch(connection: Connection, statement: str, *values: object) -> list[Any]:
    cursor = connection.execute(statement, values or None, binary=bool(values))
    return cursor.fetchall() if cursor.description else []
