"""Signed requests to one bucket, and what a failed one means."""

import asyncio
import errno
import os
import re
import time
from collections.abc import Mapping
from urllib.parse import quote

import httpx

from connectors.contract import ChangedError, CredentialError
from connectors.folders import CertificateError
from connectors.sources._sigv4 import Signer
from connectors.sources.s3._settings import S3Settings
from gateway_client import KeepAliveTransport, quoted
from gateway_client._transport import BrokenError, Origin, Reply, Request, UnreachableError

_WAITS = (0, 0.1, 0.5)
"""The wait before each attempt. A store sheds load with 500 and 503, and silently closes idle connections."""
_ROOM_FOR_AN_ERROR = 32 * 1024
_SECRET_LASTS = 60.0
_REFUSED_KEY = ("InvalidAccessKeyId", "InvalidToken", "ExpiredToken", "InvalidClientTokenId")
_BUCKET_ERRORS = ("NoSuchBucket", "RequestTimeTooSkewed", "AuthorizationHeaderMalformed", "PermanentRedirect")


class Bucket:
    def __init__(self, settings: S3Settings) -> None:
        self._settings = settings
        # A certificate for *.s3.… does not cover a bucket with a dot in its name.
        is_in_host = not settings.endpoint and "." not in settings.bucket
        aws = f"https://{f'{settings.bucket}.' * is_in_host}s3.{settings.region}.amazonaws.com"
        url = httpx.URL(settings.endpoint or aws)
        self.is_secure = url.scheme == "https"
        self._origin = Origin.of(url)
        self._base = url.raw_path.decode().rstrip("/") + ("" if is_in_host else f"/{settings.bucket}")
        self._transport = KeepAliveTransport(settings.tls.context)
        self._signer: tuple[Signer, float] | None = None

    async def send(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str] = {},
        *,
        query: Mapping[str, str] = {},
        body: bytes = b"",
        limit: int = 0,
    ) -> Reply:
        """`path` is "/" + the key. At least `limit` bytes of the reply's body are read, if it has them."""
        target = self._base + encoded(path)
        if query:
            target += "?" + "&".join(
                f"{name}={encoded(value, safe='')}" for name, value in sorted(query.items())
            )
        limit += _ROOM_FOR_AN_ERROR
        for wait in _WAITS:
            if wait:
                await asyncio.sleep(wait)
            signed = self._sign().headers(
                method, target, {"host": self._origin.authority, **headers}, body, time.time()
            )
            try:
                request = Request(method, self._origin, target, signed, body, limit)
                reply = await self._transport.round_trip(request, self._settings.timeout)
            except UnreachableError as error:
                raise _unreachable(error) from None
            except BrokenError as error:
                failure: Exception = ConnectionError(str(error))
                continue
            if reply.status < 300 and (reply.complete or len(reply.body) >= limit):
                return reply
            if not isinstance(failure := self._failure(reply, is_listing=bool(query)), ConnectionResetError):
                break
        raise failure

    async def aclose(self) -> None:
        await self._transport.aclose()

    def _sign(self) -> Signer:
        if not self._signer or time.monotonic() > self._signer[1]:
            settings = self._settings
            signer = Signer(
                settings.access_key_id, settings.secret("secret_access_key") or "", settings.region
            )
            self._signer = signer, time.monotonic() + _SECRET_LASTS
        return self._signer[0]

    def _failure(self, reply: Reply, *, is_listing: bool) -> Exception:
        """The error for a failed reply. `send` retries a `ConnectionResetError`."""
        if reply.status < 300:
            return ConnectionResetError("the reply broke off")
        code, message = (_element(reply.body, name) for name in ("Code", "Message"))
        words = quoted(f"{reply.status} {code} {message}".strip(), [self._sign().secret]).rstrip(".")
        # A bad signature on one object may come from a proxy that rewrites paths, so trust only a listing's.
        if code in _REFUSED_KEY or reply.status == 401 or (code == "SignatureDoesNotMatch" and is_listing):
            setting = self._settings.secret_setting("secret_access_key")
            return CredentialError(
                f"The store refused the key ({words}). Correct source.access_key_id or source.{setting}, and "
                "start the daemon again."
            )
        if code in _BUCKET_ERRORS or 300 <= reply.status < 400:
            region = reply.header(b"x-amz-bucket-region")
            is_elsewhere = region and region != self._settings.region
            return ConnectionError(
                f"{words}; set source.region to {quoted(region or '', [])}" if is_elsewhere else words
            )
        if reply.status == 429 or (reply.status >= 500 and reply.status != 501):
            return ConnectionResetError(words)
        if reply.status in (412, 416):
            return ChangedError()
        return OSError({403: errno.EACCES, 404: errno.ENOENT}.get(reply.status, errno.EIO), words)


def encoded(text: str, safe: str = "/") -> str:
    return quote(os.fsencode(text), safe)


def _element(xml: bytes, name: str) -> str:
    found = re.search(f"<{name}>([^<]*)<".encode(), xml)
    return found[1].decode(errors="replace") if found else ""


def _unreachable(error: UnreachableError) -> ConnectionError:
    remedy = error.remedy.replace("door.tls", "source.tls").replace("the door", "the store").rstrip(".")
    kind = CertificateError if "certificate" in str(error) else ConnectionError
    return kind(f"{error}. {remedy}" if remedy else str(error))
