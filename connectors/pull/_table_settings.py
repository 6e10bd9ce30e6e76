"""The settings that every source of tables has."""

from collections.abc import Collection
from typing import Any

from pydantic import Field, field_validator

from connectors.contract import Period, SettingError, TableName
from connectors.pull._schedule import ScheduledSettings


class TableSourceSettings(ScheduledSettings):
    tables: dict[TableName, Any]
    """What to publish, by the name that each gets in the extract."""
    interval: Period = 3600
    """The time from the end of a table's export to its next."""
    parallel: int = Field(default=4, ge=1, le=32)
    """How many tables are exported at once."""
    timeout: Period = 3600
    """The deadline for one table's export."""

    @property
    def table_names(self) -> Collection[str]:
        return self.tables.keys()

    def recipe(self, name: str) -> object:
        """Everything that decides a table's rows. If it changes, the table is exported in full at once."""
        return self.tables[name]

    @field_validator("tables")
    @classmethod
    def _check_tables(cls, tables: dict[str, Any]) -> dict[str, Any]:
        if not tables:
            raise SettingError("is empty", "Name at least one table under [source.tables].")
        return tables
