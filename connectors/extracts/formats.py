"""A query's values as text. DuckDB formats them, since Python's types would round some."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from duckdb.sqltypes import DuckDBPyType

Columns = Sequence[tuple[str, DuckDBPyType]]

_INTEGERS = {f"{sign}{size}" for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint")}
_BARE = {*_INTEGERS, "hugeint", "uhugeint", "bignum", "float", "double", "boolean"}
_JSON_SCALAR = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?|true|false")
_NEEDS_QUOTES = re.compile(r'[",\r\n]|^$')


def as_text(value: str, kind: DuckDBPyType) -> str:
    """SQL that casts the whole value to text, whatever its type."""
    return f"CAST({value} AS VARCHAR)"


def as_text_tree(value: str, kind: DuckDBPyType) -> str:
    """SQL that keeps the value's nesting, as `json_lines` wants it, and makes text of each leaf."""
    match kind.id:
        case "list" | "array":
            return f"list_transform({value}, lambda item: {as_text_tree('item', _fields(kind)[0][1])})"
        case "map":
            inner = as_text_tree("entry['value']", _fields(kind)[1][1])
            pair = f"row(CAST(entry['key'] AS VARCHAR), {inner})"
            return f"list_transform(map_entries({value}), lambda entry: {pair})"
        case "struct" | "tuple":
            fields = ", ".join(
                as_text_tree(f"struct_extract_at({value}, {place})", field)
                for place, (_, field) in enumerate(_fields(kind), 1)
            )
            return f"CASE WHEN {value} IS NOT NULL THEN row({fields}) END"
        case "blob":
            return f"to_base64({value})"
    return as_text(value, kind)


def csv_line(cells: Iterable[str | None], escape: Callable[[str], str] = str) -> str:
    """Writes NULL as nothing and empty text as `""`, which the `csv` module cannot do before Python 3.12."""
    return ",".join("" if cell is None else _csv_cell(escape(cell)) for cell in cells)


def json_lines(columns: Columns, rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    """An array of objects, one to a line. It stays unclosed if `rows` raises."""
    pending = "["
    for number, row in enumerate(rows):
        yield f"{pending}," if number else pending
        pending = f"  {_json_object(columns, row)}"
    yield pending
    yield "]"


def _csv_cell(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _fields(kind: DuckDBPyType) -> list[tuple[str, DuckDBPyType]]:
    return [(name, child) for name, child in kind.children if isinstance(child, DuckDBPyType)]


def _json_object(fields: Columns, values: Iterable[Any]) -> str:
    pairs = zip(fields, values, strict=True)
    return "{" + ", ".join(f"{json.dumps(name)}: {_json(value, kind)}" for (name, kind), value in pairs) + "}"


def _json_array(items: Iterable[tuple[Any, DuckDBPyType]]) -> str:
    return "[" + ", ".join(_json(value, kind) for value, kind in items) + "]"


def _json(value: Any, kind: DuckDBPyType) -> str:
    if value is None:
        return "null"
    match kind.id:
        case "list" | "array":
            inner = _fields(kind)[0][1]
            return _json_array((item, inner) for item in value)
        case "map":
            inner = _fields(kind)[1][1]
            return _json_object([(key, inner) for key, _ in value], (item for _, item in value))
        case "struct" | "tuple":
            fields = _fields(kind)
            if fields[0][0]:
                return _json_object(fields, value)
            return _json_array(zip(value, (field for _, field in fields), strict=True))
        case "varchar" if str(kind) == "JSON" and _is_json(value):
            return re.sub(r"[^ -~]", lambda m: " " if m[0] in "\t\r\n" else json.dumps(m[0])[1:-1], value)
        case "decimal":  # DuckDB writes 0.5 as .5, which is not JSON.
            return re.sub(r"^(-?)\.", r"\g<1>0.", value)
    return value if kind.id in _BARE and _JSON_SCALAR.fullmatch(value) else json.dumps(value)


def _is_json(text: str) -> bool:
    """Whether the text is strict JSON. DuckDB also allows NaN and a trailing comma."""
    try:
        json.loads(text, parse_constant=int)
    except (ValueError, RecursionError):
        return False
    return True
