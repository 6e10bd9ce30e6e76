"""Who may use the console.

A browser sends a host's cookies to every port of it, and so to any user's server on this machine. The pages
therefore lie below a random path, and the cookie is confined to that path: it takes both to be signed in.
"""

import hmac
import os
import secrets
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from connectors.console.recent import Recent
from connectors.operate.configuring.init import put
from gateway_client.config import ConfigError, SettingError, read_secret

_SHORTEST_TOKEN = 24
_SIGN_IN_LIFETIME = 12 * 3600


def default_token_file() -> Path:
    return platformdirs.user_state_path("doorstep") / ".console-token"


class Access:
    def __init__(self, token_file: Path, hosts: Iterable[str] = ()) -> None:
        self.token_file = token_file.absolute()
        self.base = f"/{secrets.token_hex(12)}"
        self._token = _token_in(self.token_file)
        self._hosts = {"localhost", *(_host_name(host) for host in hosts)} - {""}
        # A random name keeps a server on another port from overwriting the cookie.
        self._cookie = f"doorstep-{secrets.token_hex(6)}"
        self._browsers = Recent[bool](most=64, lifetime=_SIGN_IN_LIFETIME)
        self._codes = Recent[bool](most=1, lifetime=600)

    def is_our_host(self, request: Request) -> bool:
        """Blocks DNS rebinding: a foreign site can point its name here, but cannot use a bare IP address."""
        name = _host_name(request.headers.get("host", ""))
        with suppress(ValueError):
            return ip_address(name) is not None
        return name in self._hosts

    def is_token(self, text: str) -> bool:
        return hmac.compare_digest(text.strip().encode(), self._token.encode())

    def has_token(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.is_token(token)

    def is_signed_in(self, request: Request) -> bool:
        return bool(self._browsers.get(request.cookies.get(self._cookie, "")))

    def new_code(self) -> str:
        return self._codes.add(True)

    def spend_code(self, code: str) -> bool:
        return bool(self._codes.pop(code))

    def sign_in(self, request: Request) -> Response:
        response = RedirectResponse(f"{self.base}/", 303)
        response.set_cookie(
            self._cookie,
            self._browsers.add(True),
            path=f"{self.base}/",
            httponly=True,
            samesite="strict",
            secure=request.headers.get("origin", "").startswith("https:"),
        )
        return response

    def sign_out(self, request: Request) -> Response:
        self._browsers.pop(request.cookies.get(self._cookie, ""))
        response = RedirectResponse("/", 303)
        response.delete_cookie(self._cookie, path=f"{self.base}/")
        return response


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _token_in(path: Path) -> str:
    try:
        if not os.path.lexists(path):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with suppress(FileExistsError):
                put(path, f"{secrets.token_urlsafe(32)}\n", mode=0o600, replace=False)
        token = read_secret(path)
    except OSError as error:
        raise ConfigError(
            f"cannot write {path} ({error.strerror}). Name another with --token-file."
        ) from None
    except SettingError as error:
        raise ConfigError(error.at("--token-file")) from None
    if len(token) < _SHORTEST_TOKEN or not token.isascii():
        raise ConfigError(
            f"The token in {path} must be {_SHORTEST_TOKEN} or more ASCII characters. Delete the file "
            "to have one made."
        )
    return token
