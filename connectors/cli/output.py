"""Tables, times and JSON for a terminal. Control characters in a cell are escaped."""

import json
from collections.abc import Iterable, Sequence

from connectors.operate.times import age, local_time
from gateway_client import printable

__all__ = ["age", "local_time", "print_json", "table"]


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2), flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns. Nothing is cut or wrapped, so that an identity can be copied whole."""
    lines = [[printable("" if cell is None else str(cell)) for cell in row] for row in (header, *rows) if row]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
