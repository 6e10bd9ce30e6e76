"""What the entries under `[source.tables]` have in common, whatever their source."""

import re
from importlib.util import find_spec
from typing import Annotated

from pydantic import AfterValidator, Field

from connectors.contract import SettingError

NOT_SECRET = Field(json_schema_extra={"writeOnly": False})
"""For a table with free keys, whose values `doorstep config show` would otherwise mask."""


def _check_column_type(text: str) -> str:
    if not find_spec("duckdb"):  # The source's settings report the missing extra.
        return text
    import duckdb

    try:
        return str(duckdb.sqltype(text))
    except duckdb.Error:
        remedy = 'Write one such as "VARCHAR", "BIGINT", "DECIMAL(12, 2)" or "DATE".'
        raise SettingError(f"{text!r} is not a type of DuckDB's", remedy) from None


ColumnTypes = Annotated[dict[str, Annotated[str, AfterValidator(_check_column_type)]], NOT_SECRET]


def query_in_long_form(entry: object) -> object:
    """Expands a string to `{ sql = … }`. A bare word is more likely a setting under the wrong header."""
    if isinstance(entry, str) and not re.fullmatch(r"[\w-]+", entry):
        return {"sql": entry}
    if not isinstance(entry, dict):
        raise SettingError(
            "is not a query", "Put a SELECT in quotes, or move a setting above [source.tables]."
        )
    return entry
