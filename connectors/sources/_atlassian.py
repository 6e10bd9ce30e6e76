"""What Jira and Confluence share: their two editions, their logins and their webhooks' signature."""

from base64 import b64encode
from typing import TypeVar

from connectors.contract import SourceSettings, Url
from connectors.pull import ApiConnector, ApiSettings, Delivery, Reply, Signature

SIGNATURE = Signature("x-hub-signature")
RETRY_WINDOW = 3 * 3600
"""A retry keeps the time of the first attempt, and the last may come over an hour later."""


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

    def headers(self) -> dict[str, str]:
        if not self.settings.email:
            return super().headers()
        login = f"{self.settings.email.strip()}:{self.settings.secret('token')}"
        return {"Authorization": f"Basic {b64encode(login.encode()).decode()}"}

    def check_reply(self, reply: Reply) -> None:
        # A dead token is served as an anonymous visitor: 200, and nothing in it.
        reason = reply.headers.get("x-seraph-loginreason", "")
        if reply.status == 401 or "AUTHENTICATED_FAILED" in reason or "AUTHENTICATION_DENIED" in reason:
            raise self.denied(reply)

    def denied(self, reply: Reply) -> Exception:
        hint = "Check source.email too." if self.is_cloud else "On Cloud, set source.email too."
        return self.client.denied(reply, hint)


def sent_at(delivery: Delivery) -> float | None:
    milliseconds = delivery.json.get("timestamp")
    return None if milliseconds is None else float(milliseconds) / 1000
