"""Finds the strings in a SQL query: its literals, and the tables and files that it reads."""

import json
import re
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

_QUERY = re.compile(r"\b(select|from)\b", re.IGNORECASE)
_LITERAL = re.compile(r"""--[^\n]*|/\*.*?\*/|"[^"]*"|'(?:[^']|'')*'|\$(\w*)\$.*?\$\1\$""", re.DOTALL)


def is_query(text: str) -> bool:
    return bool(_QUERY.search(text))


def literals_in(query: str) -> list[str]:
    """The query's quoted strings, quoted names and comments."""
    return [
        found[0].removeprefix("'").removesuffix("'").replace("''", "'") for found in _LITERAL.finditer(query)
    ]


def read_by(query: str) -> list[str]:
    """The names after FROM, and each table function's first argument. Empty if DuckDB cannot parse it."""
    if not (find_spec("duckdb") and is_query(query)):
        return []
    import duckdb

    with duckdb.connect(config={"enable_external_access": False}) as db:
        [(tree,)] = db.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
    places = []
    for node in _nodes(json.loads(tree)):
        if node.get("type") == "BASE_TABLE":
            places.append(node)
        elif node.get("type") == "TABLE_FUNCTION":
            # DuckDB 2 renamed `children` to `arguments`. If neither is there, search the whole call.
            call = node["function"]
            places.append((call.get("arguments") or call.get("children") or [call])[0])
    return [text for node in _nodes(places) for text in node.values() if isinstance(text, str) and text]


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from _nodes(child)
