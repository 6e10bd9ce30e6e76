"""Downloads all of an export's files whole, or raises. This module never sees the Storage token."""

import asyncio
import json
import re
import ssl
from collections.abc import Callable
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from connectors.contract import Context, described
from connectors.pull import TransientError
from connectors.pull._client import Wire
from connectors.sources.keboola._clouds import slice_request
from connectors.sources.keboola._replies import File, SliceManifest, parsed
from connectors.sources.keboola._retries import with_retries
from connectors.sources.keboola._staged import checked, without_header

_AT_ONCE = 4
"""How many slices are downloaded at once, across all tables."""
_ERROR_CODE = re.compile(rb"<Code>([A-Za-z]{1,64})</Code>")


class Downloader:
    def __init__(self, context: Context, wire: Wire, timeout: float) -> None:
        self._context = context
        self._wire = wire
        self._timeout = timeout
        self._slots = asyncio.Semaphore(_AT_ONCE)

    async def download(self, details: Any, folder: Path, format: str, columns: list[str]) -> list[Path]:
        """Returns the non-empty files, without header rows. `details` is Keboola's record of the file."""
        file = parsed(File, details, "the export's file")
        if not file.is_sliced:
            whole = await self._fetch(partial(httpx.Request, "GET", file.url), folder / f"whole.{format}")
            paths = [await without_header(whole, columns) if format == "csv" else whole]
        else:
            addresses = await with_retries(self._context, partial(self._slice_addresses, file))
            paths = await self._fetch_slices(details, addresses, folder, format)
        return [path for path in paths if path.stat().st_size]

    async def _slice_addresses(self, file: File) -> list[str]:
        reply = await self._wire.send(httpx.Request("GET", file.url))
        if reply.status != 200:
            raise _refusal(reply.url, reply.status, reply.body)
        try:
            manifest = parsed(SliceManifest, json.loads(reply.body), "the export's list of slices")
        except ValueError:
            raise _damaged(reply.url, "it is not JSON") from None
        return list(dict.fromkeys(entry.url for entry in manifest.entries))

    async def _fetch_slices(
        self, details: Any, addresses: list[str], folder: Path, format: str
    ) -> list[Path]:
        def request(address: str) -> httpx.Request:
            return slice_request(details, address, self._wire.now)

        try:
            async with asyncio.TaskGroup() as group:
                tasks = [
                    group.create_task(self._fetch(partial(request, address), folder / f"{number}.{format}"))
                    for number, address in enumerate(addresses)
                ]
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return [task.result() for task in tasks]

    async def _fetch(self, new_request: Callable[[], httpx.Request], path: Path) -> Path:
        async def attempt() -> Path:
            request = new_request()  # Sign each attempt anew: a signature expires.
            try:
                await self._save(request, path)
                return await checked(path)
            except httpx.TimeoutException:
                raise _damaged(request.url, f"nothing came for {self._timeout:g} s") from None
            except (httpx.RequestError, ssl.SSLError) as error:
                raise _damaged(request.url, described(error)) from None
            except EOFError as error:
                raise _damaged(request.url, str(error)) from None
            except OSError as error:
                raise OSError(
                    f"cannot stage the export in {path.parent} ({error.strerror}); free space there"
                ) from None

        async with self._slots:
            return await with_retries(self._context, attempt)

    async def _save(self, request: httpx.Request, path: Path) -> None:
        request.extensions["timeout"] = httpx.Timeout(self._timeout).as_dict()
        async with aclosing(await self._wire.open(request)) as response:
            if response.status_code != 200:
                raise _refusal(request.url, response.status_code, await anext(response.aiter_raw(), b""))
            # With either header, httpx raises if the body ends early.
            if not {"content-length", "transfer-encoding"} & response.headers.keys():
                raise _damaged(request.url, "the reply does not say how long it is")
            with path.open("wb") as file:
                async for chunk in response.aiter_raw():
                    file.write(chunk)


def _refusal(url: httpx.URL, status: int, body: bytes) -> TransientError:
    """Quotes only the error code, since the rest of the body may echo a credential."""
    code = _ERROR_CODE.search(body)
    return _damaged(url, f"it answered {status} {code[1].decode() if code else ''}".strip())


def _damaged(url: httpx.URL, cause: str) -> TransientError:
    """Even a refusal is transient, since the next export brings new credentials."""
    return TransientError(
        f"cannot download {url.host}{url.raw_path.decode().partition('?')[0]} whole ({cause}). "
        "If it lasts, check that the firewall or proxy lets this host through"
    )
