"""Carries an operator's request to a running daemon, over a Unix socket in its state directory.

A request is one line of JSON, followed by a body if it announces one. The answer is JSON, up to the close.
"""

import asyncio
import json
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

from connectors.contract import Log
from connectors.runtime.actions import Actions
from connectors.runtime.errors import ExitCode, ExitError, explained_errors
from gateway_client import MEMORY_GUARD

_REQUEST_DEADLINE = 30.0
_SOCKET_PATH_LIMIT = 100


class NoAnswerError(Exception):
    pass


@asynccontextmanager
async def listening(path: Path, actions: Actions, log: Log) -> AsyncIterator[None]:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError, EOFError, ValueError):
                async with asyncio.timeout(_REQUEST_DEADLINE):
                    action, arguments = await _read_request(reader)
                # If the caller has timed out and hung up, do nothing: the operator was told that it failed.
                if not reader.at_eof():
                    writer.write(json.dumps(await answer(actions, action, arguments)).encode())
        finally:
            writer.close()

    listener = socket.socket(socket.AF_UNIX)
    try:
        path.unlink(missing_ok=True)
        with _socket_address(path) as address:
            listener.bind(address)
        path.chmod(0o600)
        server = await asyncio.start_unix_server(serve, sock=listener)
    except OSError as error:
        listener.close()
        detail = f"Cannot make {path} ({error}), so commands cannot reach this daemon. Use a local state_dir."
        log.warning("control_unavailable", detail=detail)
        yield
        return
    try:
        yield
    finally:
        server.close()
        with suppress(OSError):
            path.unlink()


async def ask(path: Path, action: str, deadline: float, **arguments: Any) -> Any:
    body = arguments.pop("body", None)
    request = {"action": action, "arguments": arguments, "body": None if body is None else len(body)}
    try:
        async with asyncio.timeout(deadline):
            with _socket_address(path) as address:
                reader, writer = await asyncio.open_unix_connection(address)
            try:
                writer.write(json.dumps(request).encode() + b"\n" + (body or b""))
                reply = json.loads(await reader.read())
            finally:
                writer.close()
    except PermissionError:
        raise ExitError(
            ExitCode.CONFIG, f"This user may not use {path}. Run as its owner, or root."
        ) from None
    except (OSError, ValueError):
        raise NoAnswerError from None
    return result_of(reply)


async def _read_request(reader: asyncio.StreamReader) -> tuple[str, dict[str, Any]]:
    request = json.loads(await reader.readline())
    if (size := request["body"]) is not None:
        request["arguments"]["body"] = await reader.readexactly(min(size, MEMORY_GUARD + 1))
    await asyncio.sleep(0.01)  # Long enough to notice that a caller who has given up has closed the socket.
    return request["action"], request["arguments"]


async def answer(actions: Actions, action: str, arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        with explained_errors(None):
            if action.startswith("_") or not asyncio.iscoroutinefunction(getattr(actions, action, None)):
                raise ExitError(ExitCode.NOT_DONE, f"The running daemon knows no {action}. Restart it.")
            return {"result": await getattr(actions, action)(**arguments)}
    except ExitError as error:
        return refusal(error.code, *error.lines)


def refusal(code: ExitCode, *lines: str) -> dict[str, Any]:
    return {"error": lines, "code": code}


def result_of(reply: dict[str, Any]) -> Any:
    if "error" in reply:
        raise ExitError(ExitCode(reply["code"]), *reply["error"])
    return reply["result"]


@contextmanager
def _socket_address(path: Path) -> Iterator[str]:
    """An address for the socket at `path`. Addresses are limited to about 100 bytes, and paths are not."""
    if len(os.fsencode(path)) <= _SOCKET_PATH_LIMIT:
        yield str(path)
        return
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
