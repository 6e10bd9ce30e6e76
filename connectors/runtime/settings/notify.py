"""The `[notify]` table."""

from typing import Self

from pydantic import model_validator

from connectors.contract import needs_extra
from gateway_client.config import ConfigPath, Duration, Section


class NotifySettings(Section):
    urls_file: ConfigPath | None = None
    """A file of Apprise URLs, one a line: mail, Slack, Teams, a webhook. Without it, nobody is told."""
    after: Duration = 300
    """How long trouble must last before it is told."""

    @model_validator(mode="after")
    def _check_urls(self) -> Self:
        if not self.urls_file:
            return self
        needs_extra("apprise", "notify", key="urls_file")
        from connectors.runtime.settings.recipients import recipients_in

        recipients_in(self.urls_file)
        return self
