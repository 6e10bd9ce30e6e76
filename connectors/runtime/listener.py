"""The daemon's HTTP listener: `/metrics`, `/healthz`, `/readyz` and a source's routes. Imported late."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from connectors.contract import Address, Call
from connectors.runtime.assembly import Assembly
from connectors.runtime.snapshot import READY, Observer
from gateway_client.serving import bind, server_config

MOST_CONNECTIONS = 64
_IDLE_DEADLINE = 10
_PUMP_DEADLINE = 30.0
"""Seconds without a tick before `/healthz` fails. Longer than a drain, during which the pump does not tick.
"""


@asynccontextmanager
async def serving(
    address: Address, parts: Assembly, observer: Observer, registry: CollectorRegistry
) -> AsyncIterator[None]:
    with bind(address, key="http.listen") as listener:
        config = server_config(_app(parts, observer, registry), idle_deadline=_IDLE_DEADLINE, grace=1)
        config.limit_concurrency = MOST_CONNECTIONS
        server = _Server(config)
        task = asyncio.create_task(server.serve([listener]))
        parts.events.log.info("listening", url=f"http://{Address(*listener.getsockname()[:2])}")
        try:
            yield
        finally:
            server.should_exit = True
            await task


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Leaves signal handling to the daemon."""
        return nullcontext()


def _app(parts: Assembly, observer: Observer, registry: CollectorRegistry) -> Starlette:
    """No answer names a message or quotes the door, since anyone who reaches the port may ask."""

    async def metrics(_: Request) -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    async def health(_: Request) -> Response:
        alive = time.monotonic() - parts.pump.ticked_at < _PUMP_DEADLINE
        return PlainTextResponse("alive\n" if alive else "the pump stands still\n", 200 if alive else 503)

    async def readiness(_: Request) -> Response:
        state = "stopping" if parts.pump.stopping.is_set() else observer.look()
        return PlainTextResponse(f"{state}\n", 200 if state in READY else 503)

    async def to_source(request: Request, _: Exception) -> Response:
        first, _slash, below = request.scope["path"].removeprefix("/").partition("/")
        if request.method == "POST" and parts.storage.standby and parts.settings.source.needs_listener:
            return PlainTextResponse("another replica takes the calls", 503, {"Connection": "close"})
        if request.method != "POST" or not (route := parts.context.routes.get(first)):
            return PlainTextResponse("Not Found", 404)
        try:
            status, text = await route(Call(below, request.headers, request.stream()))
        except ClientDisconnect:
            status, text = 400, "the body is incomplete"
        # Close the connection after an error, to avoid reading the rest of the body.
        return PlainTextResponse(text, status, {"Connection": "close"} if status >= 400 else None)

    return Starlette(
        routes=[Route("/metrics", metrics), Route("/healthz", health), Route("/readyz", readiness)],
        exception_handlers={404: to_source},
    )
