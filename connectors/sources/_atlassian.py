"""What Jira and Confluence share: their editions, logins and points, and their webhooks' signature."""

import re
from base64 import b64encode
from contextlib import suppress
from typing import TypeVar

from connectors.contract import SourceSettings, Url
from connectors.pull import ApiConnector, ApiSettings, Delivery, Reply, Signature, TransientError

SIGNATURE = Signature("x-hub-signature")
RETRY_WINDOW = 3 * 3600
"""A retried webhook keeps its first timestamp, and the last retry may come over an hour later."""

_POINTS_A_SECOND = 65_000 / 3600
"""Cloud's smallest quota."""
_LISTS = ("issues", "values", "comments", "results")
_ABOUT_ACCESS = re.compile(r"/(myself|user|restriction)(/|$)")


class _Login(SourceSettings):
    url: Url
    email: str | None = None
    """On Cloud, the address of the account that owns the API token. Without it, the site is Data Center."""


class AtlassianSettings(ApiSettings, _Login):
    pass


SettingsT = TypeVar("SettingsT", bound=AtlassianSettings)


class AtlassianConnector(ApiConnector[SettingsT]):
    @property
    def is_cloud(self) -> bool:
        return bool(self.settings.email)

    @property
    def starting_rate(self) -> float:
        return _POINTS_A_SECOND if self.is_cloud else super().starting_rate

    def cost_of(self, reply: Reply) -> float:
        """Cloud counts points, and Data Center counts requests."""
        return super().cost_of(reply) if self.is_cloud else 1

    def headers(self) -> dict[str, str]:
        if not self.settings.email:
            return super().headers()
        login = f"{self.settings.email.strip()}:{self.settings.secret('token')}"
        return {"Authorization": f"Basic {b64encode(login.encode()).decode()}"}

    def check_reply(self, reply: Reply) -> None:
        # A revoked token is served as an anonymous visitor: 200, with empty results.
        reason = reply.headers.get("x-seraph-loginreason", "")
        if reply.status == 401 or "AUTHENTICATED_FAILED" in reason or "AUTHENTICATION_DENIED" in reason:
            raise self.denied(reply)

    def denied(self, reply: Reply) -> Exception:
        hint = "Check source.email too." if self.is_cloud else "On Cloud, set source.email too."
        return self.client.denied(reply, hint)


def points(reply: Reply) -> float:
    """Cloud's price for a request: 1, and 1 for each object returned, or 2 for each user or permission."""
    objects = 0
    with suppress(TransientError):  # A redirect has no JSON.
        body = reply.json if isinstance(reply.json, dict) else {"results": reply.json}
        objects = next((len(body[key]) for key in _LISTS if isinstance(body.get(key), list)), 1)
    return 1 + objects * (2 if _ABOUT_ACCESS.search(reply.url.path) else 1)


def sent_at(delivery: Delivery) -> float | None:
    milliseconds = delivery.json.get("timestamp")
    return None if milliseconds is None else float(milliseconds) / 1000
