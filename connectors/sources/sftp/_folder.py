"""A folder on an SFTP server. All calls share one login."""

import asyncio
import errno
import os
import posixpath
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress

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
from connectors.sources.sftp._batching import start_batching_client
from connectors.sources.sftp._login import log_in
from connectors.sources.sftp._settings import SftpSettings

_CHUNK = 512 * 1024
_ONE_REPLY = 16 * 1024
_PAGE = 1000
_ERRNO = {
    asyncssh.FX_NO_SUCH_FILE: errno.ENOENT,
    asyncssh.FX_NO_SUCH_PATH: errno.ENOENT,
    asyncssh.FX_PERMISSION_DENIED: errno.EACCES,
    asyncssh.FX_OP_UNSUPPORTED: errno.ENOTSUP,
}
_LOST = (asyncssh.FX_NO_CONNECTION, asyncssh.FX_CONNECTION_LOST)
_WITHHELD = (errno.EACCES, errno.ENOTSUP)


class SftpFolder(Folder):
    proof = "host key"

    def __init__(self, settings: SftpSettings) -> None:
        self._settings = settings
        self._login: asyncio.Task[asyncssh.SFTPClient] | None = None
        self._connection: asyncssh.SSHClientConnection | None = None
        self._has_stat = True
        self._closing: set[asyncio.Task[None]] = set()

    async def connect(self) -> None:
        with self._errors():
            await self._client()

    async def list(self, path: str) -> AsyncIterator[Mapping[str, Found | None]]:
        page: dict[str, Found | None] = {}
        with self._errors():
            async for entry in (await self._client()).scandir(os.fsencode(path)):
                name = os.fsdecode(entry.filename)
                page[name] = _found(entry.attrs) or await self._follow(posixpath.join(path, name))
                if len(page) == _PAGE:
                    yield page
                    page = {}
        yield page

    async def look(self, path: str) -> Found:
        with self._errors():
            client = await self._client()
            if not self._has_stat:
                raise UnsupportedError
            return _found(await client.lstat(os.fsencode(path))) or await self._follow(path)

    async def read(self, path: str, info: FileInfo) -> AsyncIterator[bytes]:
        with self._errors():
            # In blocks, asyncssh would ask once more after a short reply, which costs a round trip.
            blocks = 0 if info.size < _ONE_REPLY else -1
            file, offset = await (await self._client()).open(os.fsencode(path), "rb", block_size=blocks), 0
            try:
                # With a byte more than is due, the last reply also shows that the file ends there.
                while chunk := await file.read(asked := min(max(info.size - offset, 0) + 1, _CHUNK), offset):
                    assert isinstance(chunk, bytes)
                    yield chunk
                    if (offset := offset + len(chunk)) == info.size and len(chunk) < asked:
                        break
            finally:
                self._closing.add(closing := asyncio.create_task(_close(file)))
                closing.add_done_callback(self._closing.discard)
        await asyncio.sleep(0)  # The close is sent before whatever follows, and nothing waits for its reply.

    async def real_path(self, path: str) -> str:
        with self._errors():
            return os.fsdecode(await (await self._client()).realpath(os.fsencode(path)))

    async def removal(self, path: str) -> Removal:
        """A server that can rename says that a file which is not there is not there."""
        try:
            await self.rename(*(posixpath.join(path, probe_name()) for _ in range(2)))
        except ConnectionError:
            raise
        except OSError as error:
            if error.errno in _WITHHELD:
                return Removal.NEITHER
        return Removal.RENAME

    async def rename(self, path: str, new_path: str) -> None:
        """The protocol's own, which refuses a taken name. OpenSSH's `posix-rename` would overwrite."""
        with self._errors():
            await (await self._client()).rename(os.fsencode(path), os.fsencode(new_path))

    async def remove(self, path: str, tag: str = "") -> None:
        with self._errors():
            await (await self._client()).remove(os.fsencode(path))

    async def write(self, path: str, body: bytes) -> None:
        with self._errors():
            async with (await self._client()).open(os.fsencode(path), "xb") as file:
                await file.write(body)

    async def make_folder(self, path: str) -> None:
        with self._errors():
            await (await self._client()).mkdir(os.fsencode(path))

    async def remove_folder(self, path: str) -> None:
        with self._errors():
            await (await self._client()).rmdir(os.fsencode(path))

    async def aclose(self) -> None:
        self._hang_up()

    async def _client(self) -> asyncssh.SFTPClient:
        """Those who come during a login share it, and its failure."""
        if self._connection and self._connection.is_closed():
            self._hang_up()
        login = self._login = self._login or asyncio.create_task(self._log_in())
        if not login.done():
            await asyncio.wait([login])
        if login is self._login and (login.cancelled() or login.exception()):
            self._hang_up()
        if login.cancelled():
            raise ConnectionError("the login was broken off")
        return login.result()

    async def _log_in(self) -> asyncssh.SFTPClient:
        try:
            self._connection = await log_in(self._settings)
        except OSError as error:
            raise as_outage(error) from None
        client = await start_batching_client(self._connection)
        try:
            await client.lstat(".")
        except asyncssh.SFTPError as error:
            self._has_stat = _ERRNO.get(error.code) not in _WITHHELD
        return client

    def _hang_up(self) -> None:
        if self._login:
            self._login.cancel()
        if self._connection:
            self._connection.abort()
        self._login = self._connection = None

    async def _follow(self, link: str) -> Found:
        try:
            found = _found(await (await self._client()).stat(os.fsencode(link)))
        except asyncssh.SFTPError as error:
            if error.code not in (*_ERRNO, asyncssh.FX_FAILURE):
                raise
            return Unusable(f"a link that leads nowhere ({error.reason})")
        return LINK_TO_FOLDER if isinstance(found, Subfolder) else found or NOT_REGULAR

    @contextmanager
    def _errors(self) -> Iterator[None]:
        connection = self._connection
        try:
            yield
        except (asyncssh.Error, ConnectionError) as error:
            reason = getattr(error, "reason", None) or str(error) or "the connection was lost"
            if isinstance(error, asyncssh.SFTPError) and error.code not in _LOST:
                raise OSError(_ERRNO.get(error.code, errno.EIO), reason) from None
            if connection is self._connection:
                self._hang_up()
            raise ConnectionError(reason) from None


def _found(attributes: asyncssh.SFTPAttrs) -> Found | None:
    """None for a link."""
    if attributes.type == asyncssh.FILEXFER_TYPE_SYMLINK:
        return None
    if attributes.type == asyncssh.FILEXFER_TYPE_DIRECTORY:
        return Subfolder()
    if attributes.type not in (asyncssh.FILEXFER_TYPE_REGULAR, asyncssh.FILEXFER_TYPE_UNKNOWN):
        return NOT_REGULAR
    if attributes.size is None:
        return Unusable("the server does not tell its size")
    return FileInfo((attributes.mtime or 0) * 10**9, attributes.size)


async def _close(file: asyncssh.SFTPClientFile) -> None:
    with suppress(asyncssh.Error, OSError):
        await file.close()
