"""Sends the requests of one turn of the event loop in one SSH packet. A packet costs more than a request."""

import asyncio
from contextlib import suppress
from typing import Any

import asyncssh


async def start_batching_client(connection: Any) -> asyncssh.SFTPClient:
    """asyncssh has no option for this, so the session that its client opens gets another `write`."""
    open_session = connection.open_session

    async def open_batching_session(**options: Any) -> Any:
        streams = await open_session(**options)
        _batch(streams[0])
        return streams

    connection.open_session = open_batching_session
    client: asyncssh.SFTPClient = await connection.start_sftp_client()
    return client


def _batch(writer: Any) -> None:
    write, waiting = writer.write, list[bytes]()

    def flush() -> None:
        with suppress(OSError):  # The end of the session fails each request.
            write(b"".join(waiting))
        waiting.clear()

    def gather(request: bytes) -> None:
        if not waiting:
            asyncio.get_running_loop().call_soon(flush)
        waiting.append(request)

    writer.write = gather
