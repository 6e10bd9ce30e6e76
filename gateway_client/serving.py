"""Serving HTTP within limits, for the local door and a daemon's listener."""

import asyncio
import errno
import math
import os
import socket

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from gateway_client.config import Address, SettingError

_HEADERS_LIMIT = 1024 * 1024


def bind(address: Address, *, key: str) -> socket.socket:
    """`key` is the setting to blame if the address cannot be had."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SettingError(
                f"{address} is in use", "Stop what listens there, or choose another port.", key=key
            ) from None
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise SettingError(
            f"cannot listen on {address} ({cause})",
            'Use an address of this machine and a port above 1023, such as "127.0.0.1:8080".',
            key=key,
        ) from None


def server_config(app: ASGIApp, *, idle_deadline: float, grace: int) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=Connection,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=math.ceil(idle_deadline),
        timeout_graceful_shutdown=grace,
    )


class Connection(HttpToolsProtocol):
    """Adds what uvicorn lacks: limits on the time and size of headers, and aborting uploads at shutdown."""

    _idle_timer: asyncio.TimerHandle | None = None
    _header_bytes: int | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_request()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._idle_timer:
            self._idle_timer.cancel()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._header_bytes is not None:
            self._header_bytes += len(data)
            if self._header_bytes > _HEADERS_LIMIT and not self.transport.is_closing():
                self.send_400_response(f"The headers are over {_HEADERS_LIMIT} bytes.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._header_bytes = 0

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._await_request()

    def shutdown(self) -> None:
        super().shutdown()
        if self.cycle and self.cycle.more_body:  # An unfinished upload has not been accepted, so drop it.
            self.transport.close()

    def _await_request(self) -> None:
        # uvicorn's own timer is cancelled by a single byte, and does not run before the first request.
        if self._idle_timer:
            self._idle_timer.cancel()
        if not self.transport.is_closing():
            self._idle_timer = self.loop.call_later(self.timeout_keep_alive, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()
