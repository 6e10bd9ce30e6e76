"""Maps Keboola's types to DuckDB's. No text from Keboola or the config is used as a type directly."""

import re
from collections.abc import Mapping, Sequence

from connectors.contract import Column
from connectors.sources.keboola._replies import Declarations, Metadata, TableDetail

_TEXT = "VARCHAR"
_PLAIN = {"STRING": _TEXT, "INTEGER": "BIGINT", "FLOAT": "DOUBLE", "BOOLEAN": "BOOLEAN", "DATE": "DATE"}
_ZONED = {"TIMESTAMP_TZ", "TIMESTAMP_LTZ", "TIMESTAMPTZ", "TIMESTAMP WITH TIME ZONE"}
_MOST_DIGITS = 38
_USUAL_DECIMAL = f"DECIMAL({_MOST_DIGITS},9)"
_LENGTH = re.compile(r"\s*([0-9]{1,4})\s*(?:,\s*([0-9]{1,4})\s*)?")
_WRITTEN = re.compile(r"NUMERIC\s*\((?P<length>.+)\)|[A-Z]+")


def typed_columns(table: TableDetail, names: Sequence[str], overrides: Mapping[str, str]) -> list[Column]:
    declared = _declared(table.source_table) | _declared(table)
    return [
        Column(name, written_type(overrides.get(name, "")) or declared.get(name, _TEXT)) for name in names
    ]


def written_type(text: str) -> str | None:
    """DuckDB's type for a base type as the config has it, such as `NUMERIC(12,2)`."""
    if not (match := _WRITTEN.fullmatch(text.strip().upper())):
        return None
    return _decimal(match["length"]) if match["length"] else _duckdb_type(match[0])


def _declared(table: Declarations | None) -> dict[str, str]:
    """A typed table's definition outranks its metadata."""
    if table is None:
        return {}
    types = {name: _from_metadata(entries) for name, entries in table.column_metadata.items()}
    for column in table.definition.columns if table.definition else ():
        native = column.definition
        if column.basetype and native:
            types[column.name] = _duckdb_type(column.basetype, native.type, native.length or "")
        elif column.basetype:
            types[column.name] = _duckdb_type(column.basetype)
    return {name: type for name, type in types.items() if type}


def _from_metadata(entries: list[Metadata]) -> str | None:
    """A user's metadata outranks a component's, and newer outranks older. Providers are never mixed."""
    bases = [entry for entry in entries if entry.key == "KBC.datatype.basetype"]
    if not bases:
        return None
    base = max(bases, key=lambda entry: (entry.provider == "user", entry.timestamp))
    said = {entry.key: str(entry.value or "") for entry in entries if entry.provider == base.provider}
    return _duckdb_type(
        said[base.key], said.get("KBC.datatype.type", ""), said.get("KBC.datatype.length", "")
    )


def _duckdb_type(base: str, native: str = "", length: str = "") -> str | None:
    base, native = base.upper(), native.upper()
    if base == "NUMERIC":
        if length:
            return _decimal(length) or _TEXT  # Text keeps every digit of what no DECIMAL can hold.
        return _TEXT if native in ("BIGNUMERIC", "BIGDECIMAL") else _USUAL_DECIMAL
    if base == "TIMESTAMP":
        return "TIMESTAMPTZ" if native in _ZONED else "TIME" if native == "TIME" else "TIMESTAMP"
    return _PLAIN.get(base)


def _decimal(length: str) -> str | None:
    if match := _LENGTH.fullmatch(length):
        digits, scale = int(match[1]), int(match[2] or 0)
        if max(scale, 1) <= digits <= _MOST_DIGITS:
            return f"DECIMAL({digits},{scale})"
    return None
