"""Starting the console, and running it until it is told to stop."""

import asyncio
import ipaddress
import os
import signal
import socket
import sys
from collections.abc import Sequence
from pathlib import Path

import uvicorn

from connectors.console.access import Access, default_token_file
from connectors.console.app import make_app
from connectors.console.context import Console
from connectors.operate import fleet
from gateway_client import printable
from gateway_client.config import Address, ConfigError, SettingError
from gateway_client.serving import bind, server_config

_IDLE_DEADLINE = 30
_GRACE = 3


class Server(uvicorn.Server):
    def __init__(self, console: Console) -> None:
        super().__init__(server_config(make_app(console), idle_deadline=_IDLE_DEADLINE, grace=_GRACE))
        self._console = console

    async def serve_and_watch(self, listener: socket.socket) -> None:
        await self._console.watch.read_all()  # So that the first page shows every connector.
        _announce(Address(*listener.getsockname()[:2]), self._console.access)
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(self._console.watch.run())
            await self.serve([listener])
            watching.cancel()


def serve(folder: Path, listen: str, token_file: Path | None, hosts: Sequence[str]) -> None:
    if not os.path.isdir(folder):
        raise ConfigError(f"{folder} is not a folder. Name the one that holds the configs, or create it.")
    fleet.in_folder(folder)
    try:
        address = Address.parse(listen)
        listener = bind(address, key="")
    except SettingError as error:
        raise ConfigError(error.at("--listen")) from None
    with listener:
        access = Access(token_file or default_token_file(), [address.host, *hosts])
        server = Server(Console(Path(os.path.abspath(folder)), access))
        # uvicorn raises the signal again after it has stopped, which by default would kill the process.
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
        asyncio.run(server.serve_and_watch(listener))


def _announce(address: Address, access: Access) -> None:
    host = ipaddress.ip_address(address.host)
    url = f"http://{Address('localhost', address.port) if host.is_unspecified else address}/"
    if not host.is_loopback:
        print(
            "Warning: other machines can reach the console, and its token and secrets travel unencrypted. "
            "Prefer loopback with an SSH tunnel, or a proxy with TLS.",
            file=sys.stderr,
        )
    print(f"The console is at {url}")
    print(printable(f"Sign in with the token in {access.token_file}"))
    if sys.stdout.isatty():  # The code signs in, so keep it out of logs.
        print(f"or, once, with {url}?code={access.new_code()}")
    sys.stdout.flush()
