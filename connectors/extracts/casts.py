"""SQL that gives a column its declared type, and fails where DuckDB's own cast would round or cut."""

import re

from connectors.contract import Column, sql_identifier, sql_text

COMPLEX = re.compile(r"BLOB|(STRUCT|MAP|UNION)\(.*|.*\]", re.DOTALL)
"""The types of bytes and of nested values."""

_WHOLE = re.compile(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)")
_DECIMAL = re.compile(r"DECIMAL\(\d+,(\d+)\)")
_SHOWN = 80


def cast(found: Column, declared: Column) -> str:
    """SQL that casts `found` to the declared type. Both types are in DuckDB's own spelling."""
    value, type = sql_identifier(found.name), declared.type
    if found.type == type:
        return value
    if type == "VARCHAR" or (found.type != "VARCHAR" and (type == "JSON" or COMPLEX.fullmatch(type))):
        return f"CAST({value} AS {type})"
    return cast_text(value if found.type == "VARCHAR" else f"CAST({value} AS VARCHAR)", declared)


def cast_text(text: str, declared: Column) -> str:
    """`text` is an SQL expression. An empty string gives NULL."""
    type = declared.type
    before, after = f"the column {declared.name} holds '", f"', which does not fit its type {type}"
    misfit = f"error({sql_text(before)} || left({text}, {_SHOWN}) || {sql_text(after)})"
    return f"coalesce({_exact(text, type)}, CASE WHEN {text} <> '' THEN {misfit} END)"


def storable(type: str) -> str:
    """Replaces HUGEINT, which a sum gives: parquet has no such type, and DuckDB would write a float."""
    return re.sub(r"\bU?HUGEINT(?=$|[,)\[])", "DECIMAL(38,0)", type)


def _exact(text: str, type: str) -> str:
    """SQL that casts `text`, or gives NULL if that would be inexact. Cheap tests come first."""
    plain = f"TRY_CAST({text} AS {type})"
    if (decimal := _DECIMAL.fullmatch(type)) or _WHOLE.fullmatch(type):
        scale = int(decimal[1]) if decimal else 0
        digits = sql_text(rf"^[^eE]*\.\d{{{scale}}}\d*[1-9][^eE]*$")
        finely = "DECIMAL(38,18)"
        exponent = f"contains({text}, 'e') OR contains({text}, 'E')"
        return (
            f"CASE WHEN {exponent} THEN CASE WHEN TRY_CAST({text} AS {finely}) IS NOT DISTINCT FROM "
            f"TRY_CAST({plain} AS {finely}) THEN {plain} END "
            f"WHEN NOT contains({text}, '.') OR strlen({text}) - strpos({text}, '.') <= {scale} THEN {plain} "
            f"WHEN NOT regexp_matches({text}, {digits}) THEN {plain} END"
        )
    if type.startswith(("DATE", "TIMESTAMP")):
        # DuckDB would take 03/04/26 for a day in the year 3.
        has_year_first = f"{text} LIKE '____-__-__%' OR regexp_matches({text}, '^\\s*(\\d{{4}}|-?infinity)')"
        return f"CASE WHEN {has_year_first} THEN {_exact_time(text, type, plain)} END"
    return f"CASE WHEN {text} <> '' THEN {plain} END"


def _exact_time(text: str, type: str, plain: str) -> str:
    if type == "DATE":
        midnight = f"TRY_CAST({text} AS TIMESTAMP) = {plain}"
        return f"CASE WHEN strlen({text}) <= 10 THEN {plain} WHEN {midnight} THEN {plain} END"
    if type == "TIMESTAMP":
        # The plain cast would drop an offset, so convert to UTC instead.
        zoned = f"regexp_matches({text}, ':\\d\\d(\\.\\d+)? ?[-+A-Za-z]')"
        unspaced = f"regexp_replace({text}, ' ([-+]\\d)', '\\1')"
        in_utc = f"CAST(TRY_CAST({unspaced} AS TIMESTAMPTZ) AS TIMESTAMP)"
        return f"CASE WHEN strlen({text}) <= 19 THEN {plain} WHEN {zoned} THEN {in_utc} ELSE {plain} END"
    return plain
