"""The `[source]` table of the smb source."""

import re
from typing import ClassVar, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from connectors.contract import ConfigPath, SettingError, SourceSettings, needs_extra
from connectors.folders import Host, Port, RemoteSettings


class _Server(SourceSettings):
    host: Host
    """The server's name or address."""
    port: Port = 445
    """The server's port."""
    share: str
    """The share's name."""
    username: str = Field(min_length=1)
    """The account, such as `reader`, `reader@corp.example` or `'CORP\\reader'`."""
    password: SecretStr | None = None
    """The account's password."""
    password_file: ConfigPath | None = None
    """A file that holds the password. It is read at each login."""


class SmbSettings(RemoteSettings, _Server):
    has_home: ClassVar[bool] = False

    path: str = "/"
    """The folder within the share."""
    connections: int = Field(default=4, ge=1, le=64)
    """How many logins there may be at once. Each makes one call at a time."""
    encrypt: bool = False
    """Whether to insist on encryption, which needs SMB 3. Traffic is always signed."""

    @property
    def location(self) -> str:
        return self.url("smb", self.host, self.share)

    @field_validator("path", "move_to", mode="before", json_schema_input_type=str)
    @classmethod
    def _with_slashes(cls, path: object) -> object:
        if isinstance(path, str) and path.startswith("\\\\"):
            raise SettingError(
                "names a server", "Give the folder within the share. host and share have their own keys."
            )
        return path.replace("\\", "/") if isinstance(path, str) else path

    @field_validator("share")
    @classmethod
    def _check_share(cls, share: str) -> str:
        if not re.fullmatch(r"[^\\/]+", share):
            raise SettingError("is not a share's name", "Give it alone. host and path have their own keys.")
        return share

    @model_validator(mode="after")
    def _check_login(self) -> Self:
        needs_extra("smbclient", "smb")
        if self.secret("password") is None:
            raise SettingError("is missing", "Set it, or password_file.", key="password")
        return self
