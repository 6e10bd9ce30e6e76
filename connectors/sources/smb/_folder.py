"""A folder on an SMB share."""

import errno
import stat
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, TypeVar

import smbclient
from smbprotocol import exceptions
from smbprotocol.header import NtStatus

from connectors.contract import LINK_TO_FOLDER, CredentialError, FileInfo, Folder, Found, Removal, Subfolder
from connectors.folders import Pool, as_outage
from connectors.sources.smb._settings import SmbSettings

T = TypeVar("T")
Session = dict[str, Any]
"""The keyword arguments that make an `smbclient` call use one particular login."""

_CHUNK = 1024 * 1024
_PAGE = 1000
_EPOCH = datetime.fromtimestamp(0, UTC)
_ERRNO = {
    NtStatus.STATUS_ACCESS_DENIED: errno.EACCES,
    NtStatus.STATUS_CANNOT_DELETE: errno.EACCES,
    NtStatus.STATUS_DELETE_PENDING: errno.ENOENT,
    NtStatus.STATUS_NO_SUCH_FILE: errno.ENOENT,
}
_SESSION_ENDED = (0xC00000C9, 0xC0000203, 0xC000035C)
"""The share was deleted, or the session was deleted or has expired."""
_LOGIN_REFUSED = (*range(0xC000006A, 0xC0000073), 0xC0000064, 0xC000015B, 0xC0000193, 0xC0000224, 0xC0000234)
"""A wrong name or password; an account that is restricted, expired, disabled or locked out."""


class SmbFolder(Folder):
    def __init__(self, settings: SmbSettings) -> None:
        self._settings = settings
        self._pool = Pool(self._log_in, _hang_up, _explained)

    async def connect(self) -> None:
        await self._pool.run(lambda session: None)

    async def list(self, path: str) -> AsyncIterator[Mapping[str, Found | None]]:
        async with self._pool.connection() as connection:
            entries = await connection.run(lambda session: smbclient.scandir(self._unc(path), **session))
            with connection.mid_transfer():
                while page := await connection.run(lambda _: _page(entries)):
                    yield page

    async def look(self, path: str) -> Found:
        found = await self._call(smbclient.stat, path)
        if stat.S_ISDIR(found.st_mode):
            return Subfolder()
        # Match a listing, which has only microseconds.
        return FileInfo(found.st_mtime_ns // 1000 * 1000, found.st_size)

    async def read(self, path: str, info: FileInfo) -> AsyncIterator[bytes]:
        """Opens the file without write sharing, so this fails while a writer has it open."""

        def open_file(session: Session) -> Any:
            return smbclient.open_file(self._unc(path), "rb", buffering=0, share_access="rd", **session)

        async with self._pool.connection() as connection:
            file = await connection.run(open_file)
            with connection.mid_transfer():
                while chunk := await connection.run(lambda _: file.read(min(info.size + 1, _CHUNK))):
                    yield chunk
                await connection.run(lambda _: file.close())

    async def removal(self, path: str) -> Removal:
        await self.connect()
        return Removal.RENAME

    async def rename(self, path: str, new_path: str) -> None:
        await self._call(smbclient.rename, path, self._unc(new_path))

    async def remove(self, path: str, tag: str = "") -> None:
        await self._call(smbclient.remove, path)

    async def write(self, path: str, body: bytes) -> None:
        def write(unc: str, **session: Any) -> None:
            with smbclient.open_file(unc, "xb", **session) as file:
                file.write(body)

        await self._call(write, path)

    async def make_folder(self, path: str) -> None:
        await self._call(smbclient.mkdir, path)

    async def remove_folder(self, path: str) -> None:
        await self._call(smbclient.rmdir, path)

    async def aclose(self) -> None:
        self._pool.close()

    async def _call(self, function: Callable[..., T], path: str, *more: str) -> T:
        return await self._pool.run(lambda session: function(self._unc(path), *more, **session))

    def _unc(self, path: str) -> str:
        return f"//{self._settings.host}/{self._settings.share}{path.rstrip('/')}".replace("/", "\\")

    def _log_in(self) -> Session:
        settings = self._settings
        session: Session = {
            "username": settings.username,
            "password": settings.secret("password"),
            "port": settings.port,
            "encrypt": settings.encrypt or None,
            "connection_timeout": settings.timeout,
            "connection_cache": {},
        }
        try:
            smbclient.register_session(settings.host, **session)
        except Exception as error:
            _hang_up(session)
            is_guest = "guest" in str(error).lower()
            is_refused = getattr(error, "status", None) in _LOGIN_REFUSED
            if not (is_refused or is_guest or isinstance(error, exceptions.SMBAuthenticationError)):
                raise
            raise CredentialError(
                f"{settings.host} refused the login of {settings.username}. Correct source.username or "
                f"source.{settings.secret_setting('password')}, and start the daemon again."
            ) from None
        return session


def _page(entries: Iterator[Any]) -> dict[str, Found | None]:
    return {entry.name: _found(entry) for entry in islice(entries, _PAGE)}


def _found(entry: Any) -> Found:
    details = entry.smb_info
    if details.file_attributes & stat.FILE_ATTRIBUTE_DIRECTORY:
        return LINK_TO_FOLDER if details.file_attributes & stat.FILE_ATTRIBUTE_REPARSE_POINT else Subfolder()
    microseconds = (details.last_write_time.replace(tzinfo=UTC) - _EPOCH) // timedelta(microseconds=1)
    return FileInfo(microseconds * 1000, details.end_of_file)


def _hang_up(session: Session) -> None:
    for connection in [*session["connection_cache"].values()]:
        threading.Thread(target=connection.transport.close, daemon=True).start()


def _explained(error: Exception) -> Exception:
    status = getattr(error, "ntstatus", None) or getattr(error, "status", None)
    if isinstance(error, exceptions.BadNetworkName):
        return ConnectionError("the server has no such share; correct source.share")
    if status is None or status in _SESSION_ENDED:
        return as_outage(error.__cause__ if isinstance(error.__cause__, OSError) else error)
    number = _ERRNO.get(status) or getattr(error, "errno", 0) or errno.EIO
    return OSError(number, getattr(error, "strerror", None) or str(error))
