"""One login to an FTP server. Its calls block."""

import errno
import ftplib
import os
import posixpath
import socket
import ssl
from collections.abc import Generator
from contextlib import suppress

from connectors.contract import CredentialError
from connectors.folders import as_outage
from connectors.sources.ftp._settings import FtpSettings
from gateway_client import quoted

_CHUNK = 512 * 1024
_UNKNOWN_COMMAND = ("500", "502", "504")
_LOGIN_LOST = ("421", "425", "426", "530")


class Session(ftplib.FTP_TLS):
    """Uses Latin-1, which carries a name's bytes unchanged in any encoding."""

    sock: socket.socket

    def __init__(self, settings: FtpSettings) -> None:
        super().__init__(context=settings.tls.context(), timeout=settings.timeout, encoding="latin-1")
        self._data: socket.socket | None = None
        self._is_secure = not settings.plain
        try:
            self.connect(settings.host, settings.port)
            self._log_in(settings)
            self.has_facts = "MLST" in self._optional("FEAT").upper()
            self._optional("OPTS UTF8 ON")
            self.voidcmd("TYPE I")
            self._home = self.folder()
        except BaseException:
            self.close()
            raise

    def folder(self) -> str:
        return os.fsdecode(self.pwd().encode("latin-1"))

    def ask(self, command: str, path: str) -> str:
        return self.sendcmd(f"{command} {self.spelt(path)}")

    def spelt(self, path: str) -> str:
        if "\r" in path or "\n" in path:
            raise LineBreakError(errno.EINVAL, "FTP cannot name a file with a line break")
        return os.fsencode(posixpath.normpath(posixpath.join(self._home, path))).decode("latin-1")

    def fetch(self, command: str) -> Generator[bytes, None, None]:
        """Yields a command's data. The last chunk comes only after the server has confirmed the transfer."""
        with self._open_data(command) as data, data.makefile("rb") as stream:
            while len(chunk := stream.read(_CHUNK)) == _CHUNK:
                yield chunk
            self._end_tls(data)
        # vsftpd answers with success, "but failed to open directory".
        if "fail" in (reply := self.voidresp()).lower():
            raise ftplib.error_perm(f"550 {reply[4:]}")
        yield chunk

    def store(self, path: str, body: bytes) -> None:
        with self._open_data(f"STOR {self.spelt(path)}") as data:
            data.sendall(body)
            self._end_tls(data)
        self.voidresp()

    def hang_up(self) -> None:
        for connection in (self._data, self.sock):
            with suppress(OSError):
                if connection:
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def _open_data(self, command: str) -> socket.socket:
        """Reuses the control connection's TLS session: servers require that, as proof of the same client."""
        data = ftplib.FTP.ntransfercmd(self, command)[0]
        if isinstance(self.sock, ssl.SSLSocket):
            data = self.context.wrap_socket(data, server_hostname=self.host, session=self.sock.session)
        self._data = data
        return data

    def _end_tls(self, data: socket.socket) -> None:
        if isinstance(data, ssl.SSLSocket):
            with suppress(OSError):  # Many servers close without a TLS shutdown.
                data.unwrap()

    def _log_in(self, settings: FtpSettings) -> None:
        if self._is_secure:
            try:
                self.auth()
            except ftplib.error_perm:
                raise ConnectionError(
                    "it offers no TLS; to send the password in the clear, set source.plain"
                ) from None
        password = settings.secret("password") or ""
        try:
            ftplib.FTP.login(
                self, *(text.encode().decode("latin-1") for text in (settings.username, password))
            )
        except ftplib.error_perm as error:
            raise CredentialError(
                f"{settings.host} refused the login of {settings.username} "
                f"({quoted(str(error), [password])}). Correct source.username or "
                f"source.{settings.secret_setting('password')}, and start the daemon again."
            ) from None
        if self._is_secure:
            self.prot_p()

    def _optional(self, command: str) -> str:
        with suppress(ftplib.error_perm):
            return self.sendcmd(command)
        return ""


class LineBreakError(OSError):
    """A name with a line break, which no FTP command can carry."""


def explained(error: Exception) -> Exception:
    """Converts ftplib's errors. A 550 may mean missing or forbidden; only its text can tell which."""
    if isinstance(error, LineBreakError | FileNotFoundError):
        return error
    reply = str(error)
    if not isinstance(error, ftplib.error_perm | ftplib.error_temp) or reply.startswith(_LOGIN_LOST):
        return ConnectionError(reply) if isinstance(error, ftplib.Error) else as_outage(error)
    if reply.startswith(_UNKNOWN_COMMAND):
        return OSError(errno.ENOTSUP, reply)
    is_denied = any(words in reply.lower() for words in ("denied", "privileges", "not permitted"))
    return OSError(errno.EACCES if is_denied else errno.EIO, reply)
