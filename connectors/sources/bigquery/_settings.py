"""The `[source]` table of the bigquery source."""

import re
from contextlib import suppress
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from connectors.contract import ConfigPath, Period, Section, SettingError, Size, TableName, Url, needs_extra
from connectors.pull import ColumnTypes, TableSourceSettings, query_in_long_form

# These go into a reader's attach string and into a view, so nothing else may pass.
_PROJECT = r"(?:[a-z0-9.-]+:)?[a-z][a-z0-9-]*"
_TABLE_ID = re.compile(rf"(?:({_PROJECT})\.)?(\w{{1,128}})\.([\w-]{{1,128}})", re.ASCII)
_PLAIN_SIZE = re.compile(r"\d+(\.\d+)? ?[A-Za-z]*")
"""Pydantic alone would read "1,5 GiB" as one byte."""
_LARGEST_CAP = 2**63 - 1


def _project(text: str) -> str:
    if not re.fullmatch(_PROJECT, text):
        raise SettingError(
            f"{text!r} is not a project's id", 'Give the id, such as "acme-data", not the name.'
        )
    return text


class TableSettings(Section):
    sql: str | None = None
    """One SELECT in GoogleSQL, whose result is downloaded."""
    remote: str | None = None
    """In place of `sql`: a `DATASET.TABLE` or `PROJECT.DATASET.TABLE` that readers query where it is."""
    description: str = ""
    """What `_meta` says about the table."""
    query_mode: Literal["materialized", "local"] = "local"
    """The label in `_meta` of a table with `sql`. `agnes pull` fetches a `materialized` one only once."""
    columns: ColumnTypes = Field(default={})
    """DuckDB types for any columns of `sql`, by name. A value that does not fit fails the table."""

    def remote_id(self, default_project: str) -> tuple[str, str, str]:
        parts = _TABLE_ID.fullmatch(self.remote or "")
        if not parts:
            remedy = 'Write "DATASET.TABLE" or "PROJECT.DATASET.TABLE", in ASCII and without backticks.'
            raise SettingError(f"{self.remote!r} does not name a table", remedy, key="remote")
        return parts[1] or default_project, parts[2], parts[3]

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if self.remote is not None:
            if misplaced := sorted(self.model_fields_set - {"remote", "description"}):
                raise SettingError("does not go with remote", "Remove one of the two.", key=misplaced[0])
            self.remote_id("")
        elif not (self.sql or "").strip():
            raise SettingError("has no query", 'Set sql to a SELECT, or remote to "DATASET.TABLE".')
        elif _TABLE_ID.fullmatch(name := (self.sql or "").strip()):
            remedy = (
                f'Write "SELECT * FROM `{name}`" to copy it, or {{ remote = "{name}" }} to leave it there.'
            )
            raise SettingError("is a table's name, not a query", remedy)
        return self


class BigQuerySettings(TableSourceSettings):
    tables: dict[
        TableName,
        Annotated[
            TableSettings, BeforeValidator(query_in_long_form, json_schema_input_type=TableSettings | str)
        ],
    ]
    """Each table's SELECT; or a table with `sql` or `remote`, and `description`, `query_mode`, `columns`."""
    project: Annotated[str, AfterValidator(_project)]
    """The project that runs the queries and pays for them."""
    location: str | None = None
    """Where the queries run, such as `"EU"`. Default: where their tables are."""
    key_file: ConfigPath | None = Field(default=None, json_schema_extra={"machineFallback": True})
    """A service account's JSON key. It is read at each export. Default: Application Default Credentials."""
    max_bytes_per_materialize: Size = ByteSize(10 * 2**30)
    """The most that one query may scan, such as `"10GiB"`. 0 turns the guard off."""
    endpoint: Url | None = None
    """The API's address, if it is a private one or an emulator's."""
    anonymous: bool = False
    """Whether to send no credential, as for an emulator."""
    request_timeout: Period = 60
    """The deadline for one request, and how long a failing one is repeated. A page gets 2 min or more."""

    def recipe(self, name: str) -> object:
        return self.tables[name], self.project, self.location, self.endpoint, self.key_file

    @field_validator("max_bytes_per_materialize", mode="wrap")
    @classmethod
    def _check_cap(cls, value: object, parse: ValidatorFunctionWrapHandler) -> ByteSize:
        """Only a plain zero turns the guard off: not `false`, nor a fraction that rounds to it."""
        text = str(value).strip()
        with suppress(ValueError, OverflowError):
            cap: ByteSize = parse(value)
            is_plain = _PLAIN_SIZE.fullmatch(text)
            if is_plain and cap <= _LARGEST_CAP and (cap or not re.search("[1-9]", text)):
                return cap
        raise SettingError(f"{value!r} is not a size", 'Write one such as "10GiB", or 0 for no limit.')

    @model_validator(mode="after")
    def _check_access(self) -> Self:
        for module in ("duckdb", "pyarrow", "google.cloud.bigquery"):
            needs_extra(module, "bigquery")
        if self.anonymous and (self.key_file or not self.endpoint):
            raise SettingError("is only for an endpoint, with no key_file", "Remove it.", key="anonymous")
        if self.key_file:
            from connectors.sources.bigquery._credentials import from_key_file

            from_key_file(self.key_file)
        return self
