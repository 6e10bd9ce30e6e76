"""The `[source]` table of the ftp source."""

from typing import Self

from pydantic import Field, SecretStr, model_validator

from connectors.contract import ConfigPath, SettingError, SourceSettings, TlsSettings
from connectors.folders import Host, Port, RemoteSettings


class _Server(SourceSettings):
    host: Host
    """The server's name or address."""
    port: Port = 21
    """The server's port. TLS begins there with `AUTH TLS`."""
    username: str = Field(min_length=1)
    """The account."""
    password: SecretStr | None = None
    """The account's password."""
    password_file: ConfigPath | None = None
    """A file that holds the password. It is read at each login."""
    plain: bool = False
    """Whether to do without TLS. The password and the files then travel in the clear."""


class FtpSettings(RemoteSettings, _Server):
    connections: int = Field(default=4, ge=1, le=64)
    """How many logins there may be at once. Each makes one call at a time."""
    tls: TlsSettings = Field(default_factory=TlsSettings)

    @property
    def location(self) -> str:
        return self.url("ftp", self.host)

    @model_validator(mode="after")
    def _check_login(self) -> Self:
        if self.secret("password") is None:
            raise SettingError("is missing", "Set it, or password_file.", key="password")
        if self.plain and self.tls.model_fields_set:
            raise SettingError("has no effect with plain = true", "Remove one of the two.", key="tls")
        return self
