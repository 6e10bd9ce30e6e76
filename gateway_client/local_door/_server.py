"""The door as a process: its socket, its log and its signals."""

import asyncio
import signal
import sys

import structlog
import uvicorn
import uvloop
from structlog.typing import FilteringBoundLogger

from gateway_client.config import Address
from gateway_client.local_door._door import Door
from gateway_client.local_door._schema import STORE_FILE, open_for_writing
from gateway_client.local_door._settings import LocalDoorSettings
from gateway_client.local_door._writer import Writer
from gateway_client.serving import bind, server_config
from gateway_client.systemd import notify

_GRACE = 5


def serve(settings: LocalDoorSettings) -> None:
    """Run until SIGTERM or SIGINT. Raises SettingError if the store or the address cannot be had."""
    uvloop.run(_serve(settings))


async def _serve(settings: LocalDoorSettings) -> None:
    log = _logger()
    with (
        open_for_writing(settings.data_dir) as db,
        bind(settings.listen, key="listen") as listener,
        Writer(db, settings.data_dir / STORE_FILE) as writer,
    ):
        door = Door(settings, writer, log)
        server = uvicorn.Server(
            server_config(door.app(), idle_deadline=settings.request_timeout, grace=_GRACE)
        )
        # uvicorn raises the signal again after it has stopped, which by default would kill the process.
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
        expiry = asyncio.create_task(door.expire_events())
        url = f"http://{Address(*listener.getsockname()[:2])}"
        log.info("listening", url=url)
        notify(READY=1, STATUS=f"listening at {url}")
        try:
            await server.serve([listener])
        finally:
            expiry.cancel()
    log.info("stopped")


def _logger() -> FilteringBoundLogger:
    render = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    log: FilteringBoundLogger = structlog.wrap_logger(
        structlog.PrintLogger(sys.stderr),
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", key="time"),
            render,
        ],
    )
    return log
