"""Limits that uvicorn leaves open: the time and size of headers, and an upload that delays a stop."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_HEADERS_LIMIT = 1024 * 1024


class Connection(HttpToolsProtocol):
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
        if self.cycle and self.cycle.more_body:  # Nothing was promised for half a body.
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
