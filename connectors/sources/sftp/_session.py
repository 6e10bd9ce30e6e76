"""Requests and their replies on one SFTP channel.

asyncssh's own client sends an SSH packet for each request, which is most of the cost of a small file. Here
the requests from one iteration of the event loop share a packet.
"""

import asyncio
import errno
from contextlib import suppress
from typing import Any

import asyncssh

from connectors.sources.sftp._packets import (
    LARGEST_REQUEST,
    PROTOCOL,
    Kind,
    Parser,
    ProtocolError,
    Reply,
    Status,
    request,
    string,
)

_OK, _END = 0, 1
_ERRNO = {2: errno.ENOENT, 3: errno.EACCES, 8: errno.ENOTSUP, 10: errno.ENOENT}
_LOST = (6, 7)
_ANSWERS = {
    Kind.OPEN: Kind.HANDLE,
    Kind.OPENDIR: Kind.HANDLE,
    Kind.READ: Kind.DATA,
    Kind.READDIR: Kind.NAME,
    Kind.REALPATH: Kind.NAME,
    Kind.LSTAT: Kind.ATTRS,
    Kind.STAT: Kind.ATTRS,
}
"""The reply type for each request that returns data. Other requests get only a status."""


class Session(asyncssh.SSHClientSession[bytes]):
    """The caller must limit the requests in flight, and end the session if one takes too long."""

    def __init__(self) -> None:
        self.why_ended: str | None = None
        self._loop = asyncio.get_running_loop()
        self._parser = Parser()
        self._unsent: list[bytes] = []
        self._asked: dict[int, tuple[Kind, asyncio.Future[Any]]] = {}
        self._number = 0
        self._greeting: asyncio.Future[None] = self._loop.create_future()
        self._connection: asyncssh.SSHClientConnection | None = None
        self._channel: asyncssh.SSHClientChannel[bytes] | None = None

    async def start(self, connection: asyncssh.SSHClientConnection) -> None:
        self._connection = connection
        try:
            self._channel, _ = await connection.create_session(lambda: self, subsystem="sftp", encoding=None)
            self._send(request(Kind.INIT, PROTOCOL, b""))
            await self._greeting
        finally:
            self._greeting.cancel()

    def ask(self, kind: Kind, fields: bytes) -> asyncio.Future[Any]:
        """The reply's content, or None at the end of a file or a listing. A refusal is an `OSError`."""
        if self.why_ended:
            raise ConnectionError(self.why_ended)
        if len(packet := request(kind, number := self._next_number(), fields)) > LARGEST_REQUEST:
            raise OSError(errno.ENAMETOOLONG, "its path is too long")
        future = self._loop.create_future()
        self._asked[number] = kind, future
        self._send(packet)
        return future

    async def open(self, kind: Kind, fields: bytes) -> bytes:
        """Returns an encoded handle. Closes it if the caller is cancelled, since servers limit handles."""
        opening = self.ask(kind, fields)
        try:
            return string(await opening)
        except asyncio.CancelledError:
            if not (opening.cancelled() or opening.exception()):
                self.close_handle(string(opening.result()))
            raise

    def close_handle(self, handle: bytes) -> None:
        """Sends CLOSE ahead of any later request, without waiting for its reply."""
        self._send(request(Kind.CLOSE, self._next_number(), handle))

    def end(self, why: str) -> None:
        self.why_ended = self.why_ended or why
        for future in (self._greeting, *(future for _, future in self._asked.values())):
            if not future.done():
                future.set_exception(ConnectionError(self.why_ended))
        self._asked.clear()
        if self._connection:
            self._connection.abort()

    def data_received(self, data: bytes, datatype: int | None) -> None:
        if datatype is None and not self.why_ended:  # Any other datatype is the server's stderr.
            try:
                for reply in self._parser.feed(data):
                    self._take(reply)
            except ConnectionError as error:
                self.end(str(error))

    def eof_received(self) -> bool:
        self.end("the server ended the session")
        return False

    def connection_lost(self, exc: Exception | None) -> None:
        self.end(getattr(exc, "reason", None) or str(exc or "") or "the connection was lost")

    def _next_number(self) -> int:
        self._number = (self._number + 1) % 2**32
        return self._number

    def _send(self, packet: bytes) -> None:
        if not self._unsent:
            self._loop.call_soon(self._flush)
        self._unsent.append(packet)

    def _flush(self) -> None:
        packets, self._unsent = self._unsent, []
        if self._channel and not self.why_ended:
            with suppress(OSError):  # The channel is closing, which fails each request.
                self._channel.write(b"".join(packets))

    def _take(self, reply: Reply) -> None:
        if not self._greeting.done():
            if (reply.kind, reply.number) != (Kind.VERSION, PROTOCOL):
                raise ProtocolError(f"it does not speak version {PROTOCOL} of SFTP")
            self._greeting.set_result(None)
        elif asked := self._asked.get(reply.number):
            kind, future = asked
            outcome = _outcome(kind, reply)  # If this raises, `end` must still find the request.
            del self._asked[reply.number]
            if not future.done():
                future.set_exception(outcome) if isinstance(outcome, OSError) else future.set_result(outcome)
            elif reply.kind == Kind.HANDLE:
                self.close_handle(string(outcome))


def _outcome(asked: Kind, reply: Reply) -> Any:
    """The request's result, or its `OSError`. Raises if the whole session has failed."""
    due, status = _ANSWERS.get(asked), reply.content
    if reply.kind == due:
        return reply.content
    if not isinstance(status, Status) or (due and status.code == _OK):
        raise ProtocolError(f"its reply does not fit the SFTP request {asked.name}")
    if status.code == _OK or (status.code == _END and asked in (Kind.READ, Kind.READDIR)):
        return None
    words = status.words or f"SFTP status {status.code}"
    if status.code in _LOST:
        raise ConnectionError(words)
    return OSError(_ERRNO.get(status.code, errno.EIO), words)
