"""Rewrites the places where a query names files, so that it reads the right ones, and all that they hold."""

import glob
import os
from pathlib import Path

import duckdb

from connectors.contract import sql_identifier
from connectors.sources.sql._csv import careful_csv
from connectors.sources.sql._references import Reference, references
from connectors.sources.sql._text import call

# By default, DuckDB takes columns and types from the first few files and rows, and drops or rounds the rest.
_THOROUGH = {
    "read_parquet": {"union_by_name": "true"},
    "parquet_scan": {"union_by_name": "true"},
    "read_json": {"union_by_name": "true", "sample_size": "-1"},
    "read_ndjson": {"union_by_name": "true", "sample_size": "-1"},
}


def with_files_resolved(db: duckdb.DuckDBPyConnection, sql: str, folder: Path) -> str:
    """DuckDB's `file_search_path` would not do: a file in the working directory wins over it."""
    text = bytearray(sql.encode())
    for reference in reversed(references(db, sql)):
        alias = f" AS {sql_identifier(reference.alias)}" if reference.alias else ""
        text[reference.span] = (_reading(db, reference, folder) + alias).encode()
    return text.decode()


def _anchored(path: str, folder: Path) -> str:
    return path if "://" in path else os.path.join(glob.escape(str(folder)), os.path.expanduser(path))


def _reading(db: duckdb.DuckDBPyConnection, reference: Reference, folder: Path) -> str:
    paths, options = [_anchored(path, folder) for path in reference.paths], reference.options
    if options.keys() & {"columns", "auto_detect"}:  # Nothing is left to guess.
        return call(reference.reader, paths, options)
    reader = reference.reader.removesuffix("_auto")
    if reader == "read_csv":
        return careful_csv(db, paths, options)
    return call(reference.reader, paths, _THOROUGH.get(reader, {}) | options)
