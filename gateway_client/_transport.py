"""What the two transports share. Neither follows redirects, reads proxy variables or decompresses.

A request is a plain tuple, since httpx's own models cost more than sending one does.
"""

import asyncio
import fcntl
import re
import ssl
import termios
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, Self

import httpx

REPLY_LIMIT = 32 * 1024
REPLY_DEADLINE = 2.0
"""How long to wait for a reply's body after its status, if the body is needed only for the log."""
LARGE_BODY = 32 * 1024
"""From this size on, a body may still be on its way when the answer comes."""
CHUNK = 256 * 1024
CLIENT_CERTIFICATE_REMEDY = "If the door wants a client certificate, check door.tls.cert_file and its key."
PROXY_LOGIN_REMEDY = "Correct the login in door.proxy, and restart."

_OPENSSL_NOISE = re.compile(r"^\[SSL[^]]*\] | \(_ssl\.c:\d+\)$")


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int
    authority: str
    """The host and port, as the Host header spells them."""

    @classmethod
    def of(cls, url: httpx.URL) -> Self:
        port = url.port or (443 if url.scheme == "https" else 80)
        return cls(url.scheme, url.raw_host.decode(), port, url.netloc.decode())


class Request(NamedTuple):
    method: str
    origin: Origin
    target: str
    """The path and the query, already encoded."""
    headers: dict[str, str]
    """With Host, and without Content-Length. The caller has made sure that they fit in a header."""
    body: bytes = b""
    reply_limit: int | None = None
    """Set if the reply's body decides something. The body then gets a full deadline of its own."""

    @classmethod
    def to(cls, method: str, url: str, headers: Mapping[str, str], body: bytes = b"") -> Self:
        parsed = httpx.URL(url)
        origin = Origin.of(parsed)
        host = {} if "host" in map(str.lower, headers) else {"Host": origin.authority}
        return cls(method, origin, parsed.raw_path.decode(), {**host, **headers}, body)

    def reply_bounds(self, deadline: float) -> tuple[int, float]:
        """How many bytes of the reply's body are read, and for how long."""
        return (self.reply_limit, deadline) if self.reply_limit else (REPLY_LIMIT, REPLY_DEADLINE)


class Reply(NamedTuple):
    status: int
    headers: Sequence[tuple[bytes, bytes]]
    body: bytes
    complete: bool
    """False if the body broke off, or passed its limit or deadline. The status is still valid."""

    def header(self, name: bytes) -> str | None:
        """`name` is in lower case."""
        values = (value.decode("latin-1").strip() for key, value in self.headers if key.lower() == name)
        return next(values, None)


class BrokenError(Exception):
    """The connection failed before there was a status."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause)
        self.remedy = remedy


class UnreachableError(BrokenError):
    """No connection was made, so nothing was sent."""


class ProxyLoginError(UnreachableError):
    def __init__(self, words: str) -> None:
        super().__init__(f"the proxy refused its login ({words})", PROXY_LOGIN_REMEDY)


class UnreadBodyError(BrokenError):
    def __init__(self, status: int) -> None:
        super().__init__(
            f"it answered {status} without taking the whole body, so that does not count",
            "Have the door read a body before it answers, or raise its limit on size.",
        )


class Transport(Protocol):
    async def round_trip(self, request: Request, deadline: float) -> Reply:
        """Raises `TimeoutError` if there is no status within `deadline` seconds."""

    async def aclose(self) -> None: ...


def failure(error: BaseException, *, connecting: bool) -> BrokenError:
    """Describes the innermost cause that has a text, with a remedy. Outer errors say only "failed"."""
    while not isinstance(error, ssl.SSLError) and (cause := _cause_of(error)) and str(cause):
        error = cause
    kind = UnreachableError if connecting else BrokenError
    words = _OPENSSL_NOISE.sub("", str(error)).rstrip(".")
    if isinstance(error, ssl.SSLCertVerificationError):
        if "mismatch" in words:
            return kind(words, "Use a host name that the certificate has among its alternative names.")
        if "expired" in words or "not yet valid" in words:
            return kind(words, "Have the certificate renewed, or correct this machine's clock.")
        return kind(words, "Set door.tls.ca_file to its CA, or to the certificate itself.")
    if isinstance(error, ssl.SSLError):
        if "certificate" in words or "unknown ca" in words:
            return UnreachableError(f"TLS failed: {words}", CLIENT_CERTIFICATE_REMEDY)
        return kind(f"TLS failed: {words}", "Check whether that port speaks https.")
    if isinstance(error, ConnectionRefusedError):
        return kind("connection refused")
    return kind(getattr(error, "strerror", None) or words or "the connection was closed")


def is_received(socket: Any) -> bool:
    """Whether the peer's TCP has acknowledged all that was written. True if that cannot be told."""
    with suppress(OSError, ValueError):
        return not any(fcntl.ioctl(socket.fileno(), termios.TIOCOUTQ, bytes(4)))
    return True


async def until(condition: Callable[[], bool]) -> None:
    """Polls for a condition for which the kernel has no event."""
    while not condition():
        await asyncio.sleep(0.005)


def _cause_of(error: BaseException) -> BaseException | None:
    if isinstance(error, BaseExceptionGroup):
        return error.exceptions[0]
    return error.__cause__ or error.__context__
