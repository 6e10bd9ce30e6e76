"""CSV files as rows of text, which then get the types that lose nothing."""

import csv
from dataclasses import fields, replace

import duckdb

from connectors.contract import Column, sql_identifier
from connectors.sources.sql._copies import LONGEST_LINE
from connectors.sources.sql._errors import QueryError
from connectors.sources.sql._reading import Reading
from connectors.sources.sql._records import Layout, Records
from connectors.sources.sql._text import struct
from connectors.sources.sql._types import Spelling, declared, typed

_RFC_4180 = {"quote": "'\"'", "escape": "'\"'", "comment": "''", "header": "true", "skip": "0"}
_OF_A_COPY = {**_RFC_4180, "header": "false", "auto_detect": "false", "delim": "','", "new_line": r"'\r\n'"}
_PASSED_ON = {"nullstr", "allow_quoted_nulls"}
_NEEDLESS = {"new_line", "max_line_size", "maximum_line_size", "buffer_size", "sample_size", "parallel"}
_UNDERSTOOD = {"encoding", "compression", "union_by_name", *(field.name for field in fields(Layout))}


def read_csv(reading: Reading) -> str:
    spelling, types = reading.take_all(Spelling), reading.take("types", {})
    is_all_text = reading.take("all_varchar", False)
    reading.take("auto_detect", True)
    if reading.value("escape", None) == reading.value("quote", '"'):
        reading.take("escape", None)
    options = reading.options
    is_ours = options.keys() <= _UNDERSTOOD | _PASSED_ON | _NEEDLESS and len(_delimiter(reading)) <= 1
    if is_ours and reading.can_be_copied:
        rows, paths, delimiters = _from_copies(reading)
        spelling = replace(spelling, is_comma_separated=delimiters == {","})
    else:
        paths = reading.in_utf8()
        as_text = {**_RFC_4180, "union_by_name": "true", "all_varchar": "true", "sample_size": "-1"}
        if "names" in options:
            del as_text["header"]
        rows = reading.call("read_csv", paths, as_text | options)
    columns = list(reading.columns(rows))
    named = {column.name: declared(column, spelling) for column in _named(reading.db, types, columns)}
    rest = [] if is_all_text else [name for name in columns if name not in named]
    return reading.with_paths(rows, paths, typed(reading.db, rows, rest, spelling) | named)


def _delimiter(reading: Reading) -> str:
    return str(reading.value("delim", "")).replace("\\t", "\t")


def _from_copies(reading: Reading) -> tuple[str, list[str], set[str]]:
    """Copies each file as RFC 4180. Returns SQL for the rows, the copies, and the delimiters found."""
    delimiter = _delimiter(reading)
    layout = replace(reading.take_all(Layout), delim=delimiter or None)
    by_header: dict[tuple[str, ...], list[str]] = {}
    paths, delimiters = [], set()
    for file in reading.files:
        records = Records(file.path, reading.text_of(file, by_line=True), layout)
        with reading.copies.create(file.path) as copy:
            csv.writer(copy).writerows(records)
        paths.append(copy.name)
        if records.names:
            by_header.setdefault(tuple(records.names), []).append(copy.name)
            delimiters.add(records.delimiter if len(records.names) > 1 else "")
    if not by_header:
        raise QueryError(f"only empty files match, such as {reading.files[0].path}. Put a header in one")
    options = _OF_A_COPY | {name: value for name, value in reading.options.items() if name in _PASSED_ON}
    options |= {"max_line_size": str(LONGEST_LINE), "buffer_size": str(2 * LONGEST_LINE)}
    parts = [
        "FROM "
        + reading.call("read_csv", copies, options | {"columns": struct(dict.fromkeys(names, "VARCHAR"))})
        for names, copies in by_header.items()
    ]
    return f"({' UNION ALL BY NAME '.join(parts)})", paths, delimiters


def _named(
    db: duckdb.DuckDBPyConnection, types: dict[str, str] | list[str], columns: list[str]
) -> list[Column]:
    by_name = {name.lower(): name for name in columns}
    pairs = types.items() if isinstance(types, dict) else zip(columns, types, strict=False)
    named = []
    for name, type in pairs:
        if name.lower() not in by_name:
            known = ", ".join(map(sql_identifier, columns))
            raise QueryError(f"types names {name!r}, but the files have only {known}. Correct it")
        named.append(Column(by_name[name.lower()], str(db.sqltype(type))))
    return named
