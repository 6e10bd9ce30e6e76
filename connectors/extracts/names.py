"""Which folder names a reader can attach as a source. This module needs no DuckDB."""

from connectors.contract import SQL_NAME, usable_name

# The reader uses the name unquoted, so these fail: keywords of DuckDB 1.5 or 2.0, and its built-in catalogs.
_TAKEN = """
    all analyse analyze and anti any array as asc asof asymmetric at authorization binary both by case
    cast check collate collation column concurrently constraint create cross database default
    deferrable desc describe distinct do else end except false fetch for foreign freeze from full glob
    group having ilike in information_schema initially inner intersect into is isnull join lambda
    lateral leading left like limit main master memory natural not notnull null offset on only or order
    outer overlaps pg_catalog pivot pivot_longer pivot_wider placing positional primary qualify
    references returning right select semi server show similar some summarize symmetric system table
    tablesample temp then to trailing true union unique unpack unpivot using variadic verbose when
    where window with
"""


def is_source_name(name: str) -> bool:
    return bool(SQL_NAME.fullmatch(name)) and name.lower() not in _TAKEN.split()


def usable_source_name(text: str) -> str:
    name = usable_name(text)
    return name if is_source_name(name) else f"{name}_data"
