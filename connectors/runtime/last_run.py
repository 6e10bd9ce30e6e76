"""How the last run ended, for `doorstep status` and `trace` to tell when no daemon runs."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import orjson

from connectors.contract import described, printable
from connectors.runtime.small_files import ROOM, rewrite

DIED = "it was killed, or its machine went down"
CLEAN = "it was told to stop, or had finished"


@contextmanager
def recorded(path: Path) -> Iterator[None]:
    _write(path, DIED)
    try:
        yield
    except Exception as error:
        _write(path, described(error))
        raise
    _write(path, CLEAN)


def still_alive(path: Path) -> None:
    """Touches the file, so that after a crash its mtime says when the daemon died."""
    with suppress(OSError):
        os.utime(path)


def how_it_ended(path: Path) -> tuple[float | None, str]:
    """When and how the last run ended. The time is None if no daemon has run."""
    try:
        when = path.stat().st_mtime
    except FileNotFoundError:
        return None, "it has never run with this state directory"
    with suppress(orjson.JSONDecodeError):
        if isinstance(ending := orjson.loads(path.read_bytes()), str):
            return when, printable(ending)
    return when, f"{path} is damaged, so how the last run ended is unknown. A start writes it anew"


def crashed(path: Path) -> bool:
    """Whether the last run died. Call this while holding the state, before `recorded`."""
    with suppress(OSError):
        return how_it_ended(path)[1] == DIED
    return False


def _write(path: Path, ending: str) -> None:
    text = printable(ending)
    while len(json.dumps(text)) > ROOM:
        text = text[:-50]
    rewrite(path, text)
