"""The `[source]` table of the sftp source."""

import re
from typing import Self

from pydantic import Field, field_validator, model_validator

from connectors.contract import SettingError, needs_extra
from connectors.folders import RemoteSettings
from connectors.sources.sftp._server import ServerSettings


class SftpSettings(RemoteSettings, ServerSettings):
    connections: int = Field(default=64, ge=1, le=256)
    """How many calls may be under way at once. They share one login."""

    @property
    def location(self) -> str:
        return self.url("sftp", self.host)

    @field_validator("host_key")
    @classmethod
    def _check_fingerprint(cls, given: str | None) -> str | None:
        if given is None:
            return None
        if not (found := re.search(r"SHA256:[A-Za-z0-9+/]{43}(?![A-Za-z0-9+/])", given)):
            raise SettingError(
                "is not a SHA-256 fingerprint", "Remove it, and `doorstep check` shows the server's."
            )
        return found[0]

    @model_validator(mode="after")
    def _check_login(self) -> Self:
        needs_extra("asyncssh", "sftp")
        if not (self.key_file or self.secret("password")):
            raise SettingError("is missing", "Set it, or password_file.", key="key_file")
        if self.host_key and self.known_hosts_file:
            raise SettingError(
                "is set together with known_hosts_file", "Remove one of the two.", key="host_key"
            )
        from connectors.sources.sftp._login import known_hosts, private_keys

        private_keys(self)
        known_hosts(self)
        return self
