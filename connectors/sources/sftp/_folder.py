"""A folder on an SFTP server. All calls share one login."""

import asyncio
import errno
import os
import posixpath
import stat
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing

import asyncssh

from connectors.contract import (
    LINK_TO_FOLDER,
    NOT_REGULAR,
    FileInfo,
    Folder,
    Found,
    Removal,
    Subfolder,
    UnsupportedError,
    Unusable,
)
from connectors.folders import as_outage, probe_name
from connectors.sources.sftp._client import Client
from connectors.sources.sftp._login import log_in
from connectors.sources.sftp._packets import Attributes
from connectors.sources.sftp._settings import SftpSettings

_PAGE = 1000
_NOT_ALLOWED = (errno.EACCES, errno.ENOTSUP)


class SftpFolder(Folder):
    proof = "host key"

    def __init__(self, settings: SftpSettings) -> None:
        self._settings = settings
        self._login: asyncio.Task[Client] | None = None
        self._has_stat = True

    async def connect(self) -> None:
        await self._client()

    async def list(self, path: str) -> AsyncIterator[Mapping[str, Found | None]]:
        page: dict[str, Found | None] = {}
        async with aclosing((await self._client()).names(path)) as replies:
            async for names in replies:
                for raw, attributes in names:
                    name = os.fsdecode(raw)
                    page[name] = _found(attributes) or await self._follow(posixpath.join(path, name))
                    if len(page) == _PAGE:
                        yield page
                        page = {}
        yield page

    async def look(self, path: str) -> Found:
        client = await self._client()
        if not self._has_stat:
            raise UnsupportedError
        return _found(await client.lstat(path)) or await self._follow(path)

    async def read(self, path: str, info: FileInfo) -> AsyncIterator[bytes]:
        async with aclosing((await self._client()).read(path, info.size)) as chunks:
            async for chunk in chunks:
                yield chunk

    async def real_path(self, path: str) -> str:
        return await (await self._client()).real_path(path)

    async def removal(self, path: str) -> Removal:
        """Renames a missing file: a server that allows renaming answers "not found" rather than "denied"."""
        try:
            await self.rename(*(posixpath.join(path, probe_name()) for _ in range(2)))
        except ConnectionError:
            raise
        except OSError as error:
            if error.errno in _NOT_ALLOWED:
                return Removal.NEITHER
        return Removal.RENAME

    async def rename(self, path: str, new_path: str) -> None:
        await (await self._client()).rename(path, new_path)

    async def remove(self, path: str, tag: str = "") -> None:
        await (await self._client()).remove(path)

    async def write(self, path: str, body: bytes) -> None:
        await (await self._client()).create(path, body)

    async def make_folder(self, path: str) -> None:
        await (await self._client()).make_folder(path)

    async def remove_folder(self, path: str) -> None:
        await (await self._client()).remove_folder(path)

    async def aclose(self) -> None:
        login, self._login = self._login, None
        if login and not login.cancel() and (client := _client_of(login)):
            client.end("the connection was closed")

    async def _client(self) -> Client:
        """The session, after logging in if needed. Concurrent callers share one login, and its failure."""
        login = self._login
        if login and login.done() and (client := _client_of(login)):
            return client
        if not login or login.done():
            login = self._login = asyncio.create_task(self._log_in())
        await asyncio.wait([login])
        if login.cancelled():
            raise ConnectionError("the login was broken off")
        return login.result()

    async def _log_in(self) -> Client:
        try:
            connection = await log_in(self._settings)
            try:
                await (client := Client()).start(connection)
                self._has_stat = await _has_stat(client)
            except BaseException:
                connection.abort()
                raise
        except asyncssh.Error as error:
            raise ConnectionError(error.reason or "the connection was lost") from None
        except OSError as error:
            raise as_outage(error) from None
        return client

    async def _follow(self, link: str) -> Found:
        try:
            found = _found(await (await self._client()).stat(link))
        except (ConnectionError, TimeoutError):
            raise
        except OSError as error:
            return Unusable(f"a link that leads nowhere ({error.strerror})")
        return LINK_TO_FOLDER if isinstance(found, Subfolder) else found or NOT_REGULAR


def _client_of(login: asyncio.Task[Client]) -> Client | None:
    """None if the login failed, or its session has ended."""
    return None if login.cancelled() or login.exception() or login.result().why_ended else login.result()


async def _has_stat(client: Client) -> bool:
    try:
        await client.lstat(".")
    except ConnectionError:
        raise
    except OSError as error:
        return error.errno not in _NOT_ALLOWED
    return True


def _found(attributes: Attributes) -> Found | None:
    """None for a link."""
    kind = stat.S_IFMT(attributes.mode & 0xFFFF)
    if kind == stat.S_IFLNK:
        return None
    if kind == stat.S_IFDIR:
        return Subfolder()
    if kind not in (stat.S_IFREG, 0):
        return NOT_REGULAR
    if attributes.size is None:
        return Unusable("the server does not tell its size")
    return FileInfo(attributes.mtime * 10**9, attributes.size)
