"""Finds a query's file references. DuckDB's parser gives each one's start, and its tokenizer the end."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import duckdb

from connectors.sources.sql._errors import QueryError

Options = dict[str, str]
"""A reader's named arguments, each with its value as SQL."""

_READERS = {
    "csv": "read_csv",
    "tsv": "read_csv",
    "txt": "read_csv",
    "json": "read_json",
    "jsonl": "read_json",
    "ndjson": "read_json",
    "parquet": "read_parquet",
    "xlsx": "read_xlsx",
}
_TAKES_PATHS = re.compile(r"read_\w+|parquet_\w+|glob|sniff_csv|st_read")
_NAME = re.compile(rb"""'(?:[^']|'')*'|"(?:[^"]|"")*"|[\w.]+""")
_OPTION = re.compile(r'"?(\w+)"?\s*(?::=|=>|=)(.*)', re.DOTALL)


@dataclass(frozen=True)
class Reference:
    span: slice
    """The reference's position, in the query's bytes."""
    reader: str
    paths: list[str]
    options: Options
    alias: str = ""
    """The name that DuckDB would have given a file with no alias of its own."""


def reader_for(path: str) -> str | None:
    suffix = re.search(r"\.(\w+?)(\.gz|\.zst)?$", path.lower())
    return _READERS.get(suffix[1]) if suffix else None


def references(db: duckdb.DuckDBPyConnection, sql: str) -> list[Reference]:
    [(tree,)] = db.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()
    if (parsed := json.loads(tree))["error"]:
        raise QueryError(f"{parsed['error_message']}. Write the query as a plain SELECT")
    found = (
        _bare(sql, node) if node["type"] == "BASE_TABLE" else _call(db, sql, node) for node in _tables(parsed)
    )
    # The parser copies some parts of a query, such as a named window.
    by_start = {reference.span.start: reference for reference in found if reference}
    return [by_start[start] for start in sorted(by_start)]


def _tables(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict) and node.get("type") in ("BASE_TABLE", "TABLE_FUNCTION"):
        yield node
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _tables(child)


def _bare(sql: str, node: dict[str, Any]) -> Reference | None:
    """`FROM 'orders.csv'`"""
    written = _NAME.match(sql.encode(), min(node["query_location"], len(sql.encode())))
    if not written:
        return None
    is_quoted = written[0][:1] in b"'\""
    path = node["table_name"] if is_quoted else written[0].decode()
    # Without quotes, `main.txt` is a table.
    if not (reader := reader_for(path)) or (path.lower().endswith(".txt") and not is_quoted):
        return None
    alias = "" if node["alias"] or "*" in path else PurePath(path).name.partition(".")[0]
    return Reference(slice(*written.span()), reader, [path], {}, alias)


def _call(db: duckdb.DuckDBPyConnection, sql: str, node: dict[str, Any]) -> Reference | None:
    """`FROM read_csv('orders.csv', skip = 1)`"""
    reader, start = node["function"]["function_name"].lower(), node["query_location"]
    if not _TAKES_PATHS.fullmatch(reader):
        return None
    (first, *rest), end = _arguments(sql, start)
    [(paths,)] = db.execute(f"SELECT {first}").fetchall()
    named = [option for argument in rest if (option := _OPTION.match(argument))]
    if len(named) < len(rest):
        raise QueryError(f"{reader} takes one path or a list of them, then options as name = value")
    options = {option[1].lower(): option[2] for option in named}
    paths = paths if isinstance(paths, list) else [str(paths)]
    return Reference(slice(start, end), reader, paths, options)


def _arguments(sql: str, start: int) -> tuple[list[str], int]:
    """The arguments of the call that begins at `start`, and where the call ends."""
    text, depth = sql.encode(), 0
    arguments: list[str] = []
    begun: int | None = None
    for at, kind in duckdb.tokenize(sql):
        if at < start or kind.name == "comment":
            continue
        mark = text[at : at + 1]
        if depth == 1 and mark in b",)":
            arguments.append(text[begun or at : at].decode())
            begun = None
            if mark == b")":
                return arguments, at + 1
        else:
            begun = begun or (at if depth else None)
            depth += (mark in b"([{") - (mark in b")]}")
    raise QueryError("a call that reads files has no end. Close its bracket")
