"""The `[source]` table of the sftp source."""

import re
from typing import Self

from pydantic import Field, SecretStr, field_validator, model_validator

from connectors.contract import ConfigPath, SettingError, SourceSettings, needs_extra
from connectors.folders import Host, Port, RemoteSettings


class _Server(SourceSettings):
    host: Host
    """The server's name or address."""
    port: Port = 22
    """The server's port."""
    username: str = Field(min_length=1)
    """The account."""
    key_file: ConfigPath | None = None
    """The account's private key. It is read at each login."""
    passphrase: SecretStr | None = None
    """What unlocks `key_file`."""
    passphrase_file: ConfigPath | None = None
    """A file that holds the passphrase."""
    password: SecretStr | None = None
    """The account's password, in place of a key or beside it."""
    password_file: ConfigPath | None = None
    """A file that holds the password. It is read at each login."""
    known_hosts_file: ConfigPath | None = None
    """A file with the server's key, in OpenSSH's form."""
    host_key: str | None = None
    """In place of `known_hosts_file`, the key's fingerprint: `"SHA256:…"`. With neither, `doorstep check`
    shows it.
    """


class SftpSettings(RemoteSettings, _Server):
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
