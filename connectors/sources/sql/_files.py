"""Rewrites a query's file references, so that it reads the right files and loses none of their data."""

import re
from pathlib import Path

import duckdb

from connectors.contract import Column, sql_identifier
from connectors.extracts.casts import COMPLEX
from connectors.sources.sql._copies import Copies
from connectors.sources.sql._csv import read_csv
from connectors.sources.sql._extensions import load_extension
from connectors.sources.sql._json import read_json, with_long_numbers_quoted
from connectors.sources.sql._matching import anchored, matches
from connectors.sources.sql._reading import Reading
from connectors.sources.sql._references import Options, Reference, references
from connectors.sources.sql._text import call, literally, struct
from connectors.sources.sql._types import Spelling, declared

_PARQUET = ("read_parquet", "parquet_scan")
_JSON = ("read_json", "read_ndjson")


def with_files_resolved(db: duckdb.DuckDBPyConnection, sql: str, folder: Path, copies: Copies) -> str:
    text, names_filename = bytearray(sql.encode()), bool(re.search(r"\bfilename\b", sql, re.IGNORECASE))
    for reference in reversed(references(db, sql)):
        alias = f" AS {sql_identifier(reference.alias)}" if reference.alias else ""
        text[reference.span] = (_rows(db, reference, folder, copies, names_filename) + alias).encode()
    return text.decode()


def _rows(
    db: duckdb.DuckDBPyConnection, reference: Reference, folder: Path, copies: Copies, names_filename: bool
) -> str:
    reader = reference.reader.removesuffix("_auto")
    if reader == "read_xlsx":
        load_extension(db, "excel", or_else="save the sheet as CSV")
    if reader not in ("read_csv", *_PARQUET, *_JSON):
        return call(reference.reader, [anchored(path, folder) for path in reference.paths], reference.options)
    files = [file for pattern in reference.paths for file in matches(db, pattern, folder)]
    reading = Reading(db, copies, files, reference.options, names_filename)
    if reader in _PARQUET:
        # By default, DuckDB drops the columns that the first file lacks.
        paths, options = [file.path for file in files], {"union_by_name": "true"} | reading.options
        return reading.with_paths(reading.call(reader, paths, options), paths, {})
    if "columns" in reading.options:
        return _with_named_columns(reading, reader)
    return read_csv(reading) if reader == "read_csv" else read_json(reading, reader)


def _with_named_columns(reading: Reading, reader: str) -> str:
    """For a query that names every column and type. Reads text, since DuckDB's casts would round values."""
    named = [
        Column(name, str(reading.db.sqltype(type))) for name, type in reading.take("columns", {}).items()
    ]
    plain = [column for column in named if not (column.type == "JSON" or COMPLEX.fullmatch(column.type))]
    spelling = reading.take_all(Spelling)
    paths = reading.in_utf8(with_long_numbers_quoted if reader in _JSON else iter)
    as_read = dict(named) | dict.fromkeys(dict(plain), "VARCHAR")
    options = reading.options | {"columns": struct(as_read)}
    if reader == "read_csv" and "header" not in options:
        options["header"] = str(
            _has_header(reading, paths[0], reading.options | {"columns": struct(dict(named))})
        )
    rows = reading.call(reader, paths, options)
    return reading.with_paths(rows, paths, {column.name: declared(column, spelling) for column in plain})


def _has_header(reading: Reading, path: str, options: Options) -> bool:
    """Sniffs with the real types: DuckDB detects a header by a type mismatch, and text never has one."""
    if str(reading.value("auto_detect", True)).lower() in ("false", "0"):
        return False
    sniff = call("sniff_csv", [literally(path)], options | {"force_match": "false"})
    [(has_header,)] = reading.db.execute(f"SELECT HasHeader FROM {sniff}").fetchall()
    return bool(has_header)
