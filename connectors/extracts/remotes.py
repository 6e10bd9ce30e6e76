"""A row of `_remote_attach`, and whether it may be acted on."""

import os
import re
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit

from connectors.contract import SQL_NAME, sql_identifier, sql_text
from connectors.extracts.faults import ExtractError

EXTENSIONS = ("keboola", "bigquery", "snowflake", "uc_catalog", "delta")
TOKEN_ENVS = (
    "KBC_TOKEN",
    "KBC_STORAGE_TOKEN",
    "KEBOOLA_STORAGE_TOKEN",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "DATABRICKS_TOKEN",
    "SNOWFLAKE_PASSWORD",
    "SNOWFLAKE_PRIVATE_KEY",
)
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]{0,63}")
_SECRET_IN_URL = re.compile(
    r"://[^/:@\s]*:([^/\s]+)@|(?:password|passwd|pwd|token|secret|\bsig)\s*=\s*('[^']+'|[^\s&;]+)", re.I
)


class Remote(NamedTuple):
    alias: str
    extension: str
    url: str
    token_env: str

    @property
    def secrets(self) -> list[str]:
        """The secrets in the URL, which should have none."""
        return [(password or value).strip("'") for password, value in _SECRET_IN_URL.findall(self.url)]

    @property
    def sends_token(self) -> bool:
        """BigQuery's extension takes no token: it finds Google's credentials itself."""
        return bool(self.token_env) and self.extension != "bigquery"

    def masked(self) -> "Remote":
        return self._replace(url=_SECRET_IN_URL.sub(lambda m: m[0].replace(m[1] or m[2], "***"), self.url))

    def is_same_database(self, other: "Remote") -> bool:
        return (self.extension, self.masked().url) == (other.extension, other.masked().url)

    def attach_statement(self, token: str) -> str:
        """`token` is an SQL expression for the token."""
        options = f"TYPE {sql_identifier(self.extension)}, READ_ONLY"
        if self.sends_token:
            options += f", TOKEN {token}"
        return f"ATTACH {sql_text(self.url)} AS {sql_identifier(self.alias)} ({options})"


@dataclass(frozen=True)
class Allowed:
    """What an extract may make its reader do."""

    extensions: tuple[str, ...] = EXTENSIONS
    token_envs: tuple[str, ...] = TOKEN_ENVS
    hosts: tuple[str, ...] = ()
    """The hosts that may be sent a token. If empty, any host may."""
    folders: tuple[str, ...] = ()
    """Where files may be read, besides the extracts' own folders."""
    install: bool = False
    """Whether an allowed extension that is missing is downloaded."""

    @classmethod
    def from_environment(cls) -> "Allowed":
        """The variables are Agnes's, so that one setting serves both readers."""
        return cls(
            _listed("AGNES_REMOTE_ATTACH_EXTENSIONS") or EXTENSIONS,
            _listed("AGNES_REMOTE_ATTACH_TOKEN_ENVS") or TOKEN_ENVS,
            _listed("AGNES_REMOTE_ATTACH_HOST_ALLOWLIST"),
        )

    def check(self, remote: Remote) -> None:
        for kind, name in (("an alias", remote.alias), ("an extension", remote.extension)):
            if not SQL_NAME.fullmatch(name):
                raise ExtractError(
                    f"{name!r} cannot name {kind}", "Use up to 64 letters, digits and underscores."
                )
        if remote.token_env and not _VARIABLE.fullmatch(remote.token_env):
            raise ExtractError(
                f"token_env of {remote.alias} is not a variable's name, and may be a secret",
                "Write a name in capitals, digits and underscores. If it was a secret, revoke it.",
            )
        if remote.extension not in self.extensions:
            raise ExtractError(
                f"the extension {remote.extension} is not allowed",
                "If you trust it, list it in AGNES_REMOTE_ATTACH_EXTENSIONS.",
            )
        if remote.token_env and remote.token_env not in self.token_envs:
            # Don't quote the name: some secrets are all capitals and digits.
            raise ExtractError(
                f"token_env of {remote.alias} is not an allowed variable",
                f"Use one of {', '.join(self.token_envs)}, or list it in AGNES_REMOTE_ATTACH_TOKEN_ENVS.",
            )
        if remote.sends_token and self.hosts and not _hosts(remote.url) & {h.lower() for h in self.hosts}:
            raise ExtractError(
                f"{remote.masked().url} may not be sent a token",
                "If you trust its host, list it in AGNES_REMOTE_ATTACH_HOST_ALLOWLIST.",
            )


def _listed(variable: str) -> tuple[str, ...]:
    return tuple(os.environ.get(variable, "").replace(",", " ").split())


def _hosts(url: str) -> set[str]:
    """The URL's host, with and without its port. Empty if it has a user name, where parsers disagree."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return set()
    return set() if "@" in parts.netloc else {parts.netloc.lower(), parts.hostname or ""}
