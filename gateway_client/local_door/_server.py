"""The door as a process: its socket, its log and its signals."""

import asyncio
import errno
import math
import os
import signal
import socket
import sys

import structlog
import uvicorn
import uvloop
from structlog.typing import FilteringBoundLogger

from gateway_client.config import Address, SettingError
from gateway_client.local_door._connection import Connection
from gateway_client.local_door._door import Door
from gateway_client.local_door._schema import STORE_FILE, open_for_writing
from gateway_client.local_door._settings import LocalDoorSettings
from gateway_client.local_door._writer import Writer

_GRACE = 5


def serve(settings: LocalDoorSettings) -> None:
    """Run until SIGTERM or SIGINT. Raises SettingError if the store or the address cannot be had."""
    uvloop.run(_serve(settings))


async def _serve(settings: LocalDoorSettings) -> None:
    log = _logger()
    with (
        open_for_writing(settings.data_dir) as db,
        _listen(settings.listen) as listener,
        Writer(db, settings.data_dir / STORE_FILE) as writer,
    ):
        door = Door(settings, writer, log)
        server = uvicorn.Server(
            uvicorn.Config(
                door.app(),
                http=Connection,
                ws="none",
                lifespan="off",
                log_config=None,
                log_level="error",
                access_log=False,
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=math.ceil(settings.request_timeout),
                timeout_graceful_shutdown=_GRACE,
            )
        )
        # uvicorn raises the signal again after it has stopped, which by default would kill the process.
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
        expiry = asyncio.create_task(door.expire_events())
        log.info("listening", url=f"http://{Address(*listener.getsockname()[:2])}")
        try:
            await server.serve([listener])
        finally:
            expiry.cancel()
    log.info("stopped")


def _listen(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SettingError(
                f"{address} is in use", "Stop what listens there, or choose another port.", key="listen"
            ) from None
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise SettingError(
            f"cannot listen on {address} ({cause})",
            'Use an address of this machine and a port above 1023, such as "127.0.0.1:8080".',
            key="listen",
        ) from None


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
