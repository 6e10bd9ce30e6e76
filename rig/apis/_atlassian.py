"""What the fakes of Jira and Confluence share."""

import hmac
import json
from base64 import b64encode
from datetime import UTC, datetime, tzinfo
from typing import Any, ClassVar

from rig.apis._site import Row, Site

EMAIL = "reader@example.com"


class Atlassian(Site):
    is_cloud: ClassVar[bool]
    zone: tzinfo = UTC  # in which a quoted time is read

    def settings(self, **overrides: Any) -> dict[str, Any]:
        return super().settings(**({"email": EMAIL} if self.is_cloud else {}) | overrides)

    def _authorization(self) -> str:
        login = b64encode(f"{EMAIL}:{self.token}".encode()).decode()
        return f"Basic {login}" if self.is_cloud else super()._authorization()

    def _local(self, text: str) -> float:
        return datetime.fromisoformat(text).replace(tzinfo=self.zone).timestamp()

    def _signed(self, payload: Row, secret: str, sent_at: float) -> tuple[dict[str, str], bytes]:
        body = json.dumps({"timestamp": sent_at * 1000, **payload}).encode()
        return {"X-Hub-Signature": f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"}, body
