"""The connector's credential, and how it is renewed when the door refuses it."""

import asyncio
import math
import os
import re
import time
from base64 import b64encode
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote_plus

import httpx
from pydantic import BaseModel, Field, ValidationError

from gateway_client._exchange import Exchange
from gateway_client._outcomes import Answer, Outcome, retry_after
from gateway_client._settings import DoorSettings, OAuth2Settings
from gateway_client._text import public_url, quoted
from gateway_client._transport import BrokenError, ProxyLoginError, Request
from gateway_client.config import SettingError

_RESTART = ", then restart the unit: LoadCredential copies a secret only at the start."
_TRANSIENT_ERROR = re.compile(rb"\b(temporarily_unavailable|server_error|slow_down)\b")
"""OAuth2's codes for the issuer's own trouble, which some send with a 400."""


class NoCredentialError(Exception):
    """No token could be had, so nothing was sent."""

    def __init__(self, answer: Answer) -> None:
        super().__init__(str(answer))
        self.answer = answer


class Credential:
    """The header that says who is calling. This base class is the anonymous caller."""

    header = "Authorization"
    remedy = "No credential is set: add door.token_file, door.username or [door.oauth2]."

    def __init__(self) -> None:
        self._value: str | None = None
        self._secrets: deque[str] = deque(maxlen=16)

    @property
    def secrets(self) -> Iterable[str]:
        """The recent secrets in every form that was sent, so that they can be masked in a reply."""
        return self._secrets

    async def value(self) -> str | None:
        return self._value

    async def renewed(self, refused: str | None) -> bool:
        """Whether there is now another value to try than the one that was `refused`."""
        return False

    def _remember(self, secret: str) -> str:
        if secret not in self._secrets:
            self._secrets.append(secret)
        return secret

    def _basic(self, username: str, password: str) -> str:
        pair = f"{username}:{self._remember(password)}"
        return f"Basic {self._remember(b64encode(pair.encode()).decode())}"


class _Stored(Credential):
    """A token or password from the config, or from a file that may be rotated."""

    def __init__(self, settings: DoorSettings, key: str) -> None:
        super().__init__()
        self._settings = settings
        self._key = key
        if key == "token":
            self.header = settings.token_header
        path = getattr(settings, f"{key}_file")
        self.remedy = (
            f"Put a valid {key} with the right to post there in door.{settings.secret_setting(key)}"
            f"{_RESTART if _is_systemds_copy(path) else f' ({path}).' if path else '.'}"
        )
        self._value = self._read()

    async def renewed(self, refused: str | None) -> bool:
        try:
            value = self._read()
        except SettingError:
            return False
        self._value = value if value.isascii() else self._value
        return self._value != refused

    def _read(self) -> str:
        secret = self._settings.secret(self._key) or ""
        if self._settings.username is not None:
            return self._basic(self._settings.username, secret)
        prefix = self._settings.token_prefix.strip()
        return f"{prefix}{' ' if prefix[-1:].isalnum() else ''}{self._remember(secret)}"


class _Grant(BaseModel):
    access_token: str = Field(pattern=r"^[!-~]+$")
    expires_in: float | None = None


class _OAuth2(Credential):
    """The client credentials grant, under the door's own proxy, TLS settings and deadlines."""

    def __init__(self, settings: OAuth2Settings, exchange: Exchange) -> None:
        super().__init__()
        self._settings = settings
        self._exchange = exchange
        self._issuer = public_url(settings.token_url)
        self._expires = 0.0
        self._asking: asyncio.Task[None] | None = None
        self.remedy = (
            f"Check door.oauth2.client_id, door.oauth2.{settings.secret_setting('client_secret')} "
            f"and the client's scopes at {self._issuer}"
            f"{_RESTART if _is_systemds_copy(settings.client_secret_file) else '.'}"
        )

    async def value(self) -> str | None:
        if time.monotonic() >= self._expires:
            if not self._asking or self._asking.done():
                self._asking = asyncio.create_task(self._ask())
            # Concurrent callers share one token request, so cancelling one caller must not cancel it.
            await asyncio.shield(self._asking)
        return self._value

    async def renewed(self, refused: str | None) -> bool:
        if self._value == refused:
            self._expires = 0
        return await self.value() != refused

    async def _ask(self) -> None:
        try:
            reply = await self._exchange.send(self._request())
        except ProxyLoginError:
            raise
        except (BrokenError, SettingError) as error:
            remedy = error.remedy if isinstance(error, BrokenError) else ""
            raise self._failure(Outcome.UNAVAILABLE, f"gave no token: {error}", remedy=remedy) from None
        if reply.status == 407:
            raise ProxyLoginError("407")
        if reply.status != 200:
            refused = reply.status in (400, 401, 403) and not _TRANSIENT_ERROR.search(reply.body)
            outcome = Outcome.STOP if refused else Outcome.UNAVAILABLE
            words = f"answered {reply.status} {reply.body.decode(errors='replace')}"
            raise self._failure(outcome, words, retry_after(reply.header(b"retry-after")))
        try:
            grant = _Grant.model_validate_json(reply.body)
        except ValidationError:
            raise self._failure(Outcome.UNAVAILABLE, "answered without a usable access_token") from None
        self._value = f"Bearer {self._remember(grant.access_token)}"
        self._expires = time.monotonic() + 0.9 * (grant.expires_in or math.inf)

    def _request(self) -> Request:
        settings = self._settings
        secret = self._remember(settings.secret("client_secret") or "")
        form = {**settings.params, "grant_type": "client_credentials"}
        headers = {"Accept": "application/json", "Content-Type": "application/x-www-form-urlencoded"}
        if settings.scopes:
            form["scope"] = " ".join(settings.scopes)
        if settings.client_auth == "basic":
            headers["Authorization"] = self._basic(quote_plus(settings.client_id), quote_plus(secret))
        else:
            self._remember(quote_plus(secret))
            form |= {"client_id": settings.client_id, "client_secret": secret}
        return Request.to("POST", settings.token_url, headers, str(httpx.QueryParams(form)).encode())

    def _failure(
        self, outcome: Outcome, words: str, wait: float | None = None, remedy: str = ""
    ) -> NoCredentialError:
        detail = f"the token endpoint {self._issuer} {quoted(words, self.secrets)}"
        return NoCredentialError(Answer(outcome, None, detail, wait, remedy=remedy))


def _is_systemds_copy(path: Path | None) -> bool:
    copies = os.environ.get("CREDENTIALS_DIRECTORY")
    return bool(path and copies and path.is_relative_to(copies))


def credential_for(settings: DoorSettings, exchange: Exchange) -> Credential:
    if settings.oauth2:
        return _OAuth2(settings.oauth2, exchange)
    for key in ("token", "password"):
        if settings.secret(key):
            return _Stored(settings, key)
    anonymous = Credential()
    if settings.tls.cert_file:
        anonymous.remedy = "Check the certificate in door.tls.cert_file, or add door.token_file."
    return anonymous
