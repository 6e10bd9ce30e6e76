"""The paths that a view names, as DuckDB's parser finds them."""

import json
import re
from collections.abc import Iterator
from typing import Any

from connectors.extracts.reader import Reader

_HEAD = re.compile(r'CREATE VIEW (?:"[^"]*"|[^"])*? AS ')
_READS_FILES = re.compile(r"read_\w+|parquet_scan")
_FILE_NAME = re.compile(r"/|\.(parquet|csv|tsv|json|jsonl|ndjson|gz)$")


def paths_in(reader: Reader, create_view: str) -> list[str]:
    """The literal paths in a view. A path that the view computes is not found."""
    [(tree,)] = reader.rows("SELECT json_serialize_sql(?)", _HEAD.sub("", create_view, count=1))
    paths: list[str] = []

    def collect(node: dict[str, Any]) -> dict[str, Any]:
        if node.get("type") == "BASE_TABLE" and _FILE_NAME.search(node.get("table_name", "")):
            paths.append(node["table_name"])
        elif _READS_FILES.fullmatch(node.get("function_name", "")):
            paths.extend(text for first in _arguments(node)[:1] for text in _texts(first))
        return node

    json.loads(tree, object_hook=collect)
    return paths


def _arguments(call: dict[str, Any]) -> list[dict[str, Any]]:
    """A call's arguments, in the syntax tree of DuckDB 1.5 or of 2.0."""
    return call.get("children") or [argument["expression"] for argument in call.get("arguments", ())]


def _texts(node: dict[str, Any]) -> Iterator[str]:
    if node.get("class") == "CONSTANT":
        text = node["literal"].get("text") if "literal" in node else node["value"].get("value")
        if isinstance(text, str):
            yield text
    elif node.get("function_name") == "list_value" or node.get("type") == "ARRAY_CONSTRUCTOR":
        for item in _arguments(node):
            yield from _texts(item)
