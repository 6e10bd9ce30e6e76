"""Wraps every call to a `Folder`: a deadline, a limit on concurrency, and no new login after a refusal."""

import asyncio
import posixpath
import re
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import Any, TypeVar, cast

from connectors.contract import (
    CredentialError,
    FileInfo,
    Folder,
    Found,
    Subfolder,
    UnsupportedError,
    Unusable,
    described,
)
from connectors.folders._settings import FolderSettings
from connectors.folders._workers import no_answer

T = TypeVar("T")

OUTAGES = (ConnectionError, TimeoutError, CredentialError)
"""Errors of the server as a whole, not of one path."""

_TRAVERSAL = re.compile(r"/|\0|(^|\\)\.\.(\\|\Z)")
_UNSAFE_NAME = Unusable("its name would lead out of its folder")
_ENDED: Any = object()


class CertificateError(ConnectionError):
    pass


class Access:
    def __init__(self, folder: Folder, settings: FolderSettings) -> None:
        self.folder = folder
        self.refusal: CredentialError | None = None
        self.can_look = True
        """False once the server turns out not to support `look`. Listings are then used instead."""
        self._timeout = settings.timeout
        self._slots = asyncio.Semaphore(settings.connections)
        self._listings: dict[str, asyncio.Future[dict[str, Found | None]]] = {}

    async def call(self, method: Callable[..., Awaitable[T]], *arguments: object) -> T:
        async with self._slots:
            return await self._step(method, *arguments)

    async def list(self, path: str) -> AsyncGenerator[Mapping[str, Found | None], None]:
        """Lists a folder. A name that could escape the folder is escaped, and marked `Unusable`."""
        async with aclosing(self._stream(self.folder.list(path))) as pages:
            async for page in pages:
                names = "".join(page)
                if "/" in names or "\0" in names or ".." in names or "." in page or "" in page:
                    page = dict(_harmless(*pair) for pair in page.items() if pair[0] not in (".", ".."))
                yield page

    def read(self, path: str, info: FileInfo) -> AsyncGenerator[bytes, None]:
        return self._stream(self.folder.read(path, info))

    async def look(self, path: str) -> Found | None:
        """The path's details, or None if it does not exist."""
        [found] = await self._look_at([path])
        if isinstance(found, FileNotFoundError | NotADirectoryError):
            return None
        if isinstance(found, Exception):
            raise found
        return found

    async def look_all(self, paths: Sequence[str]) -> Sequence[Found | Exception]:
        """Raises on an outage. Any other error is returned as its path's result."""
        size = self.folder.looks_at_once
        batches = await together([self._look_at(paths[at : at + size]) for at in range(0, len(paths), size)])
        return [found for batch in batches for found in batch]

    async def is_taken(self, path: str) -> bool:
        if self.can_look:
            return await self.look(path) is not None
        try:
            async with aclosing(self.read(path, FileInfo(0, 0))) as chunks:
                await anext(chunks, None)
        except FileNotFoundError:
            return False
        return True

    async def _look_at(self, paths: Sequence[str]) -> Sequence[Found | Exception]:
        try:
            if self.can_look:
                try:
                    return await self.call(self.folder.look_all, paths)
                except UnsupportedError:
                    self.can_look = False
            return [await self._find_in_listing(path) for path in paths]
        except OUTAGES:
            raise
        except Exception as error:
            return [error] * len(paths)

    async def _find_in_listing(self, path: str) -> Found:
        """Concurrent callers for the same folder share one listing."""
        parent, name = posixpath.split(path)

        async def whole_listing() -> dict[str, Found | None]:
            return {name: found async for page in self.list(parent or ".") for name, found in page.items()}

        if parent not in self._listings:
            self._listings[parent] = listing = asyncio.ensure_future(whole_listing())
            listing.add_done_callback(lambda _: self._listings.pop(parent).cancelled() or listing.exception())
        if not (found := (await asyncio.shield(self._listings[parent])).get(name)):
            raise FileNotFoundError(path)
        return found

    async def _stream(self, stream: AsyncIterator[T]) -> AsyncGenerator[T, None]:
        """The deadline applies to each piece, so that a large file does not time out."""
        async with self._slots, aclosing(cast(AsyncGenerator[T, None], stream)):
            while (piece := await self._step(anext, stream, _ENDED)) is not _ENDED:
                yield piece

    async def _step(self, method: Callable[..., Awaitable[T]], *arguments: object) -> T:
        if self.refusal:
            raise CredentialError(*self.refusal.args)
        try:
            async with asyncio.timeout(self._timeout):
                return await method(*arguments)
        except TimeoutError:
            await self.folder.aclose()
            raise no_answer(self._timeout) from None
        except CredentialError as error:
            self.refusal = error
            raise
        except ssl.SSLCertVerificationError as error:
            raise CertificateError(
                f"its certificate is not trusted: {error.verify_message}; name the host as the certificate "
                "does, or set source.tls.ca_file to its CA"
            ) from None


async def together(steps: Sequence[Awaitable[T]]) -> list[T]:
    """Runs the steps concurrently, and returns their results. The first failure cancels the rest."""
    if len(steps) == 1:
        return [await steps[0]]
    tasks = [asyncio.ensure_future(step) for step in steps]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def as_outage(error: Exception) -> Exception:
    """Converts a network or TLS failure, which as a plain `OSError` would be blamed on one file."""
    if isinstance(error, ssl.SSLCertVerificationError | CredentialError | TimeoutError):
        return error
    if isinstance(error, ConnectionRefusedError):
        return ConnectionError("connection refused")
    return ConnectionError(cause_of(error) if str(error) else "the connection was closed")


def cause_of(error: Exception) -> str:
    return getattr(error, "strerror", None) or described(error)


def _harmless(name: str, found: Found | None) -> tuple[str, Found | None]:
    bare = name.removesuffix("/") if isinstance(found, Subfolder) else name
    if bare not in ("", ".") and not _TRAVERSAL.search(bare):
        return name, found
    return repr(name).replace("/", "\\x2f"), _UNSAFE_NAME
