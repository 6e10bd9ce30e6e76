"""The settings that say which server to log in to, and how."""

from pydantic import Field, SecretStr

from connectors.contract import ConfigPath, SourceSettings
from connectors.folders import Host, Port


class ServerSettings(SourceSettings):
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
