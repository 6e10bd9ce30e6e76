"""The `[source]` table of the sql source."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from connectors.contract import ConfigPath, Section, SettingError, TableName, needs_extra
from connectors.pull import ColumnTypes, TableSourceSettings, query_in_long_form
from connectors.sources.sql._connection import Connection


class QuerySettings(Section):
    sql: str
    """One SELECT, in DuckDB's dialect."""
    description: str = ""
    """What `_meta` says about the table."""
    query_mode: Literal["materialized", "local"] = "local"
    """The table's label in `_meta`. `agnes pull` fetches a `materialized` table once, and never again."""
    columns: ColumnTypes = Field(default={})
    """Types for any of its columns, by name. A value that does not fit fails the table."""

    @field_validator("sql")
    @classmethod
    def _check_sql(cls, sql: str) -> str:
        if not find_spec("duckdb"):
            return sql
        import duckdb

        try:
            statements = duckdb.extract_statements(sql)
        except duckdb.Error as error:
            remedy = "Correct the query. If this is meant as a setting, move it above [source.tables]."
            raise SettingError(str(error).splitlines()[0].removeprefix("Parser Error: "), remedy) from None
        if [statement.type.name for statement in statements] != ["SELECT"]:
            raise SettingError("is not one SELECT", "Write exactly one. A PIVOT needs its IN (…) list.")
        return sql


class DatabaseSettings(Section):
    type: Literal["postgres", "mysql", "sqlite", "duckdb"]
    """What kind of database it is."""
    connection: SecretStr | None = None
    """For PostgreSQL and MySQL: a URL, or pairs such as `host=… user=… password=…`."""
    connection_file: ConfigPath | None = None
    """A file that holds the connection string. It is read at each export."""
    path: ConfigPath | None = None
    """For SQLite and DuckDB: the database's file."""
    extension_file: ConfigPath | None = None
    """DuckDB's extension for that type. Default: the one installed for this user."""

    @property
    def server(self) -> Connection | None:
        text = self.secret("connection")
        try:
            return Connection.parse(text) if text else None
        except SettingError as error:
            raise SettingError(error.cause, error.remedy, key=self.secret_setting("connection")) from None

    @model_validator(mode="after")
    def _check_place(self) -> Self:
        if self.type in ("sqlite", "duckdb"):
            if self.connection or self.connection_file:
                key = self.secret_setting("connection")
                raise SettingError(f"does not apply to {self.type}", "Set path instead.", key=key)
            if not self.path:
                raise SettingError("is missing", "Name the database's file.", key="path")
        elif self.path:
            raise SettingError(f"does not apply to {self.type}", "Set connection_file instead.", key="path")
        elif not self.server:
            raise SettingError("is missing", "Set it, or connection_file.", key="connection")
        return self


class SqlSettings(TableSourceSettings):
    tables: dict[
        TableName,
        Annotated[
            QuerySettings, BeforeValidator(query_in_long_form, json_schema_input_type=QuerySettings | str)
        ],
    ]
    """Each table's SELECT; or a table with `sql`, and any of `description`, `query_mode` and `columns`."""
    dir: ConfigPath = Path(".")
    """Where the relative paths in a query start."""
    database: DatabaseSettings | None = None
    """A database whose tables the queries can name. It is attached read-only."""

    def names(self, table: str) -> bool:
        """Whether any query has this word in it."""
        word = re.compile(rf"\b{re.escape(table)}\b", re.IGNORECASE)
        return any(word.search(query.sql) for query in self.tables.values())

    def recipe(self, name: str) -> object:
        return (
            self.tables[name],
            self.dir,
            self.database,
            self.database and self.database.secret("connection"),
        )

    @model_validator(mode="after")
    def _check_installed(self) -> Self:
        needs_extra("duckdb", "extract")
        return self
