"""Rewrites the places where a query names files, so that it reads the right ones, and all that they hold."""

import re
from pathlib import Path

import duckdb

from connectors.contract import sql_identifier
from connectors.sources.sql._copies import Copies
from connectors.sources.sql._csv import read_csv
from connectors.sources.sql._extensions import load_extension
from connectors.sources.sql._json import read_json
from connectors.sources.sql._matching import anchored, matches
from connectors.sources.sql._reading import Reading
from connectors.sources.sql._references import Reference, references
from connectors.sources.sql._text import call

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
        paths, options = [file.path for file in files], {"union_by_name": "true"}
    elif "columns" in reading.options:  # The query names every type.
        paths, options = reading.in_utf8(), {}
    else:
        return read_csv(reading) if reader == "read_csv" else read_json(reading, reader)
    return reading.with_paths(reading.call(reader, paths, options | reading.options), paths, {})
