"""The `[extract]` table."""

from typing import Literal, Self

from pydantic import ByteSize, SecretStr, field_validator, model_validator

from connectors.contract import (
    LONGEST_NAME,
    ConfigPath,
    Period,
    Section,
    SettingError,
    Size,
    TlsSettings,
    Url,
    needs_extra,
    usable_name,
)

NAME_CLASH_REMEDY = "Set extract.prefix in one of the two configs."

_LEAST_MEMORY = 128 * 1024 * 1024
_LONGEST_PREFIX = LONGEST_NAME // 2


class NotifySettings(Section):
    url: Url
    """The URL to POST to after each publish, such as the reader's rebuild endpoint."""
    token: SecretStr | None = None
    """A bearer token for that URL."""
    token_file: ConfigPath | None = None
    """A file that holds the token. It is read at each call."""
    tls: TlsSettings = TlsSettings()


class ExtractSettings(Section):
    dir: ConfigPath
    """The folder of all extracts. This one is `NAME/extract.duckdb` in it."""
    reader_dir: ConfigPath | None = None
    """`dir` as the reader sees it, if the reader mounts it at another path."""
    prefix: str | None = None
    """What each table's name starts with. Default: `NAME_` for API sources other than Jira, else nothing."""
    partition: Literal["month", "none"] = "month"
    """Whether a table of entities has a file for each month of creation, or one for all."""
    complex_as_text: bool = False
    """Whether lists, maps and structs are written as JSON text, and bytes as text with `\\xNN` escapes."""
    memory_limit: Size = ByteSize(512 * 1024 * 1024)
    """The memory that DuckDB may use before it spills into the state directory."""
    timeout: Period = 3600
    """The deadline for writing one table or one batch."""
    rebuild: bool = False
    """Whether each publish is followed by `doorstep extracts rebuild` for this source."""
    notify: NotifySettings | None = None
    """Calls a URL after each publish."""

    @field_validator("prefix")
    @classmethod
    def _check_prefix(cls, prefix: str | None) -> str | None:
        if prefix and prefix != (usable := usable_name(prefix)[:_LONGEST_PREFIX]):
            raise SettingError(f"{prefix!r} cannot start a table's name", f'Use "{usable}".')
        return prefix

    @field_validator("memory_limit")
    @classmethod
    def _check_memory(cls, limit: ByteSize) -> ByteSize:
        if limit < _LEAST_MEMORY:
            raise SettingError("is too little for DuckDB", 'Write "128MiB" or more.')
        return limit

    @model_validator(mode="after")
    def _check_installed(self) -> Self:
        needs_extra("duckdb", "extract", key="dir")
        return self

    def table_prefix(self, connector: str, by_default: bool) -> str:
        if self.prefix is None:
            return f"{usable_name(connector)[: _LONGEST_PREFIX - 1]}_" if by_default else ""
        return self.prefix
