"""The `[source]` table of the Keboola source."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator, model_validator

from connectors.contract import (
    ConfigPath,
    Duration,
    Period,
    Section,
    SettingError,
    TableName,
    TextList,
    TlsSettings,
    Url,
    needs_extra,
)
from connectors.pull import NOT_SECRET, NetworkSettings, TableSourceSettings, check_token
from connectors.sources.keboola._columns import written_type

_TABLE_ID = re.compile(r"[\w-]+\.[\w-]+\.[\w-]+", re.ASCII)
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]{0,63}")


def _check_id(id: str) -> str:
    if not _TABLE_ID.fullmatch(id):
        raise SettingError(
            "is not the id of a Keboola table",
            'Write stage, bucket and table, as `doorstep catalog` lists them: "in.c-sales.orders".',
        )
    return id


def _check_type(text: str) -> str:
    if not written_type(text):
        raise SettingError(
            f"{text!r} is not one of Keboola's base types",
            "Write STRING, INTEGER, FLOAT, BOOLEAN, DATE, TIMESTAMP, or NUMERIC(12,2) with up to 38 digits.",
        )
    return text


class KeboolaTable(Section):
    id: Annotated[str, AfterValidator(_check_id)]
    """The table's id in Keboola, such as `"in.c-sales.orders"`."""
    mode: Literal["full", "incremental", "remote"] = "full"
    """All rows each time; only the changed ones, merged by primary key; or a view with no download."""
    format: Literal["csv", "parquet"] = "csv"
    """What Keboola exports. The extract holds parquet either way."""
    columns: TextList = Field(default=[])
    """The columns to export, in order. By default, all."""
    types: Annotated[dict[str, Annotated[str, AfterValidator(_check_type)]], NOT_SECRET] = Field(default={})
    """Base types by column, in place of the declared ones: `{ price = "NUMERIC(12,2)" }`."""
    description: str = ""
    """What `_meta` says about the table. Default: its description in Keboola."""

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.mode == "remote" and (unused := self.model_fields_set & {"format", "columns", "types"}):
            raise SettingError("does nothing for a remote table", "Remove it.", key=min(unused))
        if len(set(self.columns)) < len(self.columns):
            raise SettingError("names a column twice", "Name each once.", key="columns")
        return self


def _long_form(table: object) -> object:
    if isinstance(table, str):
        return {"id": _check_id(table)}  # Checked here, so that the error names no key that was not written.
    if not isinstance(table, dict | KeboolaTable):
        raise SettingError("should be an id or a table", 'Write "in.c-sales.orders", or { id = "…" }.')
    return table


class KeboolaSettings(TableSourceSettings):
    url: Url = "https://connection.keboola.com"
    """The address of the project's stack."""
    token: SecretStr | None = None
    """A Storage API token that may read the tables' buckets."""
    token_file: ConfigPath | None = None
    """A file that holds the token. It is read at each request."""
    tables: dict[
        TableName,
        Annotated[KeboolaTable, BeforeValidator(_long_form, json_schema_input_type=KeboolaTable | str)],
    ]
    """What to publish, by the name that each gets in the extract: an id, or a table with `id` and more."""
    overlap: Duration = 3600
    """How far an incremental export looks behind the last, for imports that were still running then."""
    full_refresh: Period = 86400
    """How often an incremental table is exported in full, which is what drops deleted rows."""
    token_env: str = "KEBOOLA_STORAGE_TOKEN"
    """For remote tables: the name of the variable in which the extract's reader has its own token."""
    network: NetworkSettings = Field(default_factory=NetworkSettings)
    tls: TlsSettings = Field(default_factory=TlsSettings)

    def recipe(self, name: str) -> object:
        table = self.tables[name]
        return self.url, table.model_dump(exclude_defaults=True), table.mode == "remote" and self.token_env

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        url = url.rstrip("/").removesuffix("/v2/storage")
        if "?" in url or "#" in url or urlsplit(url).path.startswith("/admin"):
            raise SettingError("is the address of a page", "Give the stack's alone, up to the host's name.")
        return url

    @field_validator("token_env")
    @classmethod
    def _check_token_env(cls, name: str) -> str:
        if not _VARIABLE.fullmatch(name):
            raise SettingError(
                "is not the name of a variable",
                'Write one in capitals, such as "KBC_TOKEN", and never the token: it goes into the extract.',
            )
        return name

    @model_validator(mode="after")
    def _check_token(self) -> Self:
        check_token(self)
        return self

    @model_validator(mode="after")
    def _check_installed(self) -> Self:
        needs_extra("isal", "extract")
        return self
