"""Tables, times and JSON for a terminal. Whatever a cell holds stays text."""

import json
import time
from collections.abc import Iterable, Sequence
from datetime import datetime

from gateway_client import printable


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2), flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns. Nothing is cut or wrapped, so that an identity can be copied whole."""
    lines = [[printable("" if cell is None else str(cell)) for cell in row] for row in (header, *rows) if row]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def age(moment: float | None) -> str:
    if moment is None:
        return "-"
    seconds = max(0, int(time.time() - moment))
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length}{unit}"
    return f"{seconds}s"


def local_time(moment: float | None) -> str:
    return "-" if moment is None else f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M:%S}"
