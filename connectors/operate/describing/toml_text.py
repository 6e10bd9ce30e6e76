"""Keys and values as they are written in TOML."""

import re
from collections.abc import Mapping
from datetime import date, time

_BARE_KEY = re.compile(r"[\w-]+", re.ASCII)
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t"}


def toml_key(*parts: str) -> str:
    return ".".join(part if _BARE_KEY.fullmatch(part) else toml_value(part) for part in parts)


def toml_value(value: object, *, multiline: bool = False) -> str:
    """With `multiline`, a text of several lines keeps them, as a query should."""
    match value:
        case bool():
            return str(value).lower()
        case int() | float():
            return repr(value)
        case date() | time():
            return value.isoformat()
        case list():
            return f"[{', '.join(toml_value(inner, multiline=multiline) for inner in value)}]"
        case dict():
            pairs = (
                f"{toml_key(key)} = {toml_value(inner, multiline=multiline)}" for key, inner in value.items()
            )
            return f"{{ {', '.join(pairs)} }}" if value else "{}"
        case str() if multiline and "\n" in value:
            text = "".join(char if char in '\n\t"' else _escaped(char) for char in value)
            return '"""\n{}"""'.format(re.sub(r'"(?=""|\Z)', r'\\"', text))
    return f'"{"".join(map(_escaped, str(value)))}"'


def toml_table(header: str, values: Mapping[str, object]) -> str:
    """A table with its header, after an empty line."""
    return "".join(
        [f"\n{header}\n", *(f"{toml_key(k)} = {toml_value(v, multiline=True)}\n" for k, v in values.items())]
    )


def is_list_of_tables(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, dict) for each in value)


def _escaped(char: str) -> str:
    return _ESCAPES.get(char) or (char if char.isprintable() else f"\\U{ord(char):08X}")
