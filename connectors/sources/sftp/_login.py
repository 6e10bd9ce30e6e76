"""Logs in to an SSH server after verifying its host key. Uses nothing in ~/.ssh, and no agent."""

import os
import pwd
from typing import Any

import asyncssh

from connectors.contract import CredentialError, HostKeyError, SettingError
from connectors.sources.sftp._server import ServerSettings
from gateway_client.config import read_text

_KINDS_OF_KEY = (
    ["ssh-ed25519"],
    ["ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521"],
    ["rsa-sha2-512", "rsa-sha2-256", "ssh-rsa"],
)
"""In OpenSSH's order, so that the fingerprint shown is the one that `ssh` would show."""
_KEEPALIVE = 60


def private_keys(settings: ServerSettings) -> list[asyncssh.SSHKey] | None:
    if not settings.key_file:
        return None
    try:
        return [asyncssh.import_private_key(read_text(settings.key_file), settings.secret("passphrase"))]
    except SettingError as error:
        raise SettingError(error.cause, error.remedy, key="key_file") from None
    except ValueError as error:
        remedy = "Give a private key in OpenSSH's or PEM form, and its passphrase_file if it has one."
        raise SettingError(f"cannot load {settings.key_file} ({error})", remedy, key="key_file") from None


def known_hosts(settings: ServerSettings) -> asyncssh.SSHKnownHosts:
    try:
        return asyncssh.import_known_hosts(
            read_text(settings.known_hosts_file) if settings.known_hosts_file else ""
        )
    except SettingError as error:
        raise SettingError(error.cause, error.remedy, key="known_hosts_file") from None
    except ValueError:
        remedy = (
            "Each line has a host, a key's type and the key. Empty it, and `doorstep check` shows the line."
        )
        raise SettingError("has a line that is no host's key", remedy, key="known_hosts_file") from None


async def log_in(settings: ServerSettings) -> asyncssh.SSHClientConnection:
    """A server has host keys of several types, and a fingerprint does not name its type, so each is tried."""
    _name_our_user()
    offered: list[asyncssh.SSHKey] = []

    class Client(asyncssh.SSHClient):
        def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
            offered.append(key)
            return key.get_fingerprint() == settings.host_key

    any_kind = [name for kind in _KINDS_OF_KEY for name in kind]
    known = known_hosts(settings)
    options: dict[str, Any] = {
        "username": settings.username,
        "password": settings.secret("password"),
        "client_keys": private_keys(settings),
        "known_hosts": known,
        # In Python, the default cipher and compression cost several times as much for each small packet.
        "encryption_algs": "^aes256-gcm@openssh.com,aes128-gcm@openssh.com",
        "compression_algs": ["none", "zlib@openssh.com"],
        "keepalive_interval": _KEEPALIVE,
        **dict.fromkeys(("config", "agent_path", "gss_host", "x509_trusted_certs")),
    }
    # Without a list, asyncssh asks for the kinds that known_hosts has for this server.
    for kinds in (any_kind, *_KINDS_OF_KEY[1:]) if not settings.known_hosts_file else ((), any_kind):
        try:
            return await asyncssh.connect(
                settings.host, settings.port, client_factory=Client, server_host_key_algs=kinds, **options
            )
        except asyncssh.PermissionDenied:
            setting = "key_file" if settings.key_file else settings.secret_setting("password")
            raise CredentialError(
                f"{settings.host} refused the login of {settings.username}. Correct source.username or "
                f"source.{setting}, and start the daemon again."
            ) from None
        except (asyncssh.HostKeyNotVerifiable, asyncssh.KeyExchangeFailed) as error:
            failure = error
            if offered and not settings.host_key:
                break
    if offered:
        raise _untrusted(settings, offered[0])
    if isinstance(failure, asyncssh.HostKeyNotVerifiable):
        raise HostKeyError(
            f"The host key of {settings.host} is not trusted ({failure.reason}). No login was tried."
        )
    raise ConnectionError(failure.reason)


def _name_our_user() -> None:
    """A container's user may have no name and no home. asyncssh requires both, but uses neither here."""
    try:
        pwd.getpwuid(os.getuid())
    except KeyError:
        os.environ["LOGNAME"] = os.environ.get("LOGNAME") or str(os.getuid())
        os.environ.setdefault("HOME", "/")


def _untrusted(settings: ServerSettings, key: asyncssh.SSHKey) -> HostKeyError:
    host = settings.host if settings.port == 22 else f"[{settings.host}]:{settings.port}"
    line = f"{host} {key.export_public_key().decode().strip()}"
    remedy = f'set source.host_key = "{key.get_fingerprint()}", or add this line to a known_hosts_file'
    if settings.known_hosts_file:
        remedy = f"add this line to {settings.known_hosts_file}"
    return HostKeyError(
        f"The host key of {host} is unknown, or has changed, so no login was tried. Its fingerprint is "
        f"{key.get_fingerprint()}. If the server's owner confirms that, {remedy}: {line}"
    )
