"""Small pieces of SQL."""

import glob
from collections.abc import Mapping, Sequence

from connectors.contract import sql_identifier, sql_text


def call(reader: str, paths: Sequence[str], options: Mapping[str, str]) -> str:
    files = sql_text(paths[0]) if len(paths) == 1 else f"[{', '.join(map(sql_text, paths))}]"
    arguments = [files, *(f"{sql_identifier(name)} = {value}" for name, value in options.items())]
    return f"{reader}({', '.join(arguments)})"


def struct(types: Mapping[str, str]) -> str:
    """A reader's `columns`."""
    return "{" + ", ".join(f"{sql_text(name)}: {sql_text(type)}" for name, type in types.items()) + "}"


def literally(path: str) -> str:
    """Escapes a path, since DuckDB's readers treat every path as a glob."""
    return path if "://" in path else glob.escape(path)
