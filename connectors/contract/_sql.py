"""Names that an extract's reader accepts, and quoting for SQL."""

import re
import unicodedata
from typing import Annotated

from pydantic import AfterValidator

from gateway_client.config import SettingError

LONGEST_NAME = 64
SQL_NAME = re.compile(rf"[A-Za-z_][A-Za-z0-9_]{{0,{LONGEST_NAME - 1}}}")
"""An extract's reader ignores a source, table, alias or extension with any other name."""


def sql_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def sql_text(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def usable_name(text: str) -> str:
    """Lower case, since the reader tells names apart by case and DuckDB does not."""
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    name = re.sub(r"[^a-z0-9_]+", "_", unaccented.lower()).lstrip("_")
    return (name if name[:1].isalpha() else f"t_{name}")[:LONGEST_NAME]


def _check_table_name(name: str) -> str:
    if name != usable_name(name):
        raise SettingError(
            f"{name!r} cannot name a table",
            f'Use "{usable_name(name)}": up to {LONGEST_NAME} small letters, digits and underscores.',
        )
    return name


TableName = Annotated[str, AfterValidator(_check_table_name)]
