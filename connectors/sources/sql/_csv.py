"""Reads CSV files without the guesses that lose data.

Left alone, DuckDB rounds a late 1.5 into a column of integers, drops a column that the first file lacks,
skips rows until the rest look regular, and picks one reading of 01/02/2026.
"""

import glob
import os
import re
from typing import NamedTuple

import duckdb

from connectors.contract import sql_identifier, sql_text
from connectors.sources.sql._errors import QueryError, brief
from connectors.sources.sql._references import Options
from connectors.sources.sql._text import as_text, call

_RFC_4180 = {"quote": "'\"'", "escape": "'\"'", "comment": "''"}
_THOROUGH = {"union_by_name": "true", "sample_size": "-1"}
_SYNONYMS = {"sep": "delim", "delimiter": "delim", "dtypes": "types", "column_types": "types"}
_ABOUT_LAYOUT = {
    *("delim", "quote", "escape", "comment", "skip", "header", "new_line", "encoding", "compression"),
    *("null_padding", "ignore_errors", "strict_mode", "max_line_size", "maximum_line_size", "buffer_size"),
}
_DELIMITERS = ",;\t|"
_REMEDIES = {
    "encoded": "Save it as UTF-8, or name its encoding: read_csv(…, encoding = 'latin-1')",
    "dialect": "Look for mixed line ends, an unclosed quote, or rows of different lengths",
    "": "Mend the file, or describe it with options of read_csv, such as delim or null_padding",
}


class _Sniffed(NamedTuple):
    delimiter: str
    skipped: int
    has_header: bool
    columns: list[dict[str, str]]
    date_format: str | None
    timestamp_format: str | None


class _Layout(NamedTuple):
    delimiter: str
    long_numbers: set[str]
    """The columns with more digits than a BIGINT holds, such as card numbers. A DOUBLE would round them."""


def careful_csv(db: duckdb.DuckDBPyConnection, patterns: list[str], written: Options) -> str:
    """The call that reads these files. An option that the query has `written` always stands."""
    given = {_SYNONYMS.get(name, name): value for name, value in written.items()}
    files = [file for pattern in patterns for file in _matches(db, pattern)]
    layouts = [_inspect(db, file, given) for file in files]
    options = _RFC_4180 | _THOROUGH
    if not given.keys() & {"names", "column_names"}:
        options["header"] = "true"
    if len(delimiters := {layout.delimiter for layout in layouts}) == 1:
        options["delim"] = sql_text(*delimiters)
    if long_numbers := sorted({name for layout in layouts for name in layout.long_numbers}):
        options["types"] = as_text(long_numbers)
    return call("read_csv", [_literally(file) for file in files], options | given)


def _matches(db: duckdb.DuckDBPyConnection, pattern: str) -> list[str]:
    found = [file for (file,) in db.execute("FROM glob(?) ORDER BY 1", [pattern]).fetchall()]
    # A file of no bytes has no rows, and would add a column of its own.
    if not (files := [file for file in found if "://" in file or os.path.getsize(file)]):
        cause = "only empty files match" if found else "no file matches"
        raise QueryError(f"{cause} {pattern}. Correct the path, or put the files there")
    return files


def _literally(file: str) -> str:
    return file if "://" in file else glob.escape(file)


def _inspect(db: duckdb.DuckDBPyConnection, file: str, given: Options) -> _Layout:
    layout = _RFC_4180 | {name: value for name, value in given.items() if name in _ABOUT_LAYOUT}
    fields = "Delimiter, SkipRows, HasHeader, Columns, DateFormat, TimestampFormat"
    try:
        [row] = db.execute(f"SELECT {fields} FROM {call('sniff_csv', [_literally(file)], layout)}").fetchall()
        sniffed = _Sniffed(*row)
        if doubt := _doubt(sniffed, given):
            raise QueryError(f"{file}: {doubt}")
        return _scan(db, file, sniffed, layout)
    except duckdb.InvalidInputException as error:
        remedy = next(remedy for sign, remedy in _REMEDIES.items() if sign in brief(error))
        raise QueryError(f"{file}: {brief(error)}. {remedy}") from None


def _doubt(sniffed: _Sniffed, given: Options) -> str | None:
    if sniffed.skipped and "skip" not in given:
        return (
            f"what comes before line {sniffed.skipped + 1} does not have the {len(sniffed.columns)} columns "
            f"of the rest. Mend the file; or for a title, write read_csv(…, skip = {sniffed.skipped})"
        )
    if not sniffed.has_header and not given.keys() & {"header", "names", "column_names"}:
        return "its first line looks like data. Write read_csv(…, header = true), or names = ['a', 'b']"
    # A spreadsheet pads a title with empty cells. Only the first or last column is ever left without a name.
    unnamed = [bool(re.fullmatch(r"column\d+", column["name"])) for column in sniffed.columns]
    if any(unnamed[1:-1]) and not given.keys() & {"header", "names", "column_names"}:
        return (
            "its header leaves columns without a name. If that line is a title, write read_csv(…, skip = N) "
            "for the N lines above the real header; if not, add header = true"
        )
    formats = {"DATE": sniffed.date_format, "TIMESTAMP": sniffed.timestamp_format}
    for column in sniffed.columns:
        guess, option = formats.get(column["type"]), f"{column['type'].lower()}format"
        if guess and not guess.startswith("%Y") and not given.keys() & {option, "all_varchar"}:
            return (
                f"the dates in {column['name']!r} do not start with the year, so their order is a guess. "
                f"State it: read_csv(…, {option} = '{guess}'), if that is right"
            )
    return None


def _scan(db: duckdb.DuckDBPyConnection, file: str, sniffed: _Sniffed, layout: Options) -> _Layout:
    """Reads every row as text, so that an irregular one is reported with its line."""
    delimiter, names = sniffed.delimiter, [column["name"] for column in sniffed.columns]
    if len(names) == 1 and "delim" not in layout:
        # Given one irregular row, the sniffer prefers a delimiter that occurs nowhere.
        delimiter = next((mark for mark in _DELIMITERS if mark in names[0]), ",")
        if delimiter != sniffed.delimiter:
            names = [f"column{number}" for number in range(names[0].count(delimiter) + 1)]
    strict = {"auto_detect": "false", "columns": as_text(names), "hive_partitioning": "false"}
    found = {"delim": sql_text(delimiter), "header": str(sniffed.has_header)}
    tests = ", ".join(
        f"bool_or(strlen({name}) > 18 AND {name} ~ '\\s*-?\\d+\\s*' AND try_cast({name} AS BIGINT) IS NULL)"
        for name in map(sql_identifier, names)
    )
    rows = call("read_csv", [_literally(file)], strict | found | layout)
    [are_long] = db.execute(f"SELECT {tests} FROM {rows}").fetchall()
    return _Layout(delimiter, {name for name, is_long in zip(names, are_long, strict=True) if is_long})
