"""How the last run ended, for `doorstep status` to tell when no daemon runs."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from connectors.contract import described, printable

_DIED = "it was killed, or its machine went down"
_ROOM = 2048
"""The file is rewritten in place at this size, which even a full disk allows."""


@contextmanager
def recorded(path: Path) -> Iterator[None]:
    _write(path, _DIED)
    try:
        yield
    except Exception as error:
        _write(path, described(error))
        raise
    _write(path, "it was told to stop, or had finished")


def still_alive(path: Path) -> None:
    """The file's mtime then says when a daemon died."""
    with suppress(OSError):
        os.utime(path)


def how_it_ended(path: Path) -> tuple[float | None, str]:
    try:
        return path.stat().st_mtime, str(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return None, "it has never run with this state directory"
    except ValueError:
        return path.stat().st_mtime, _DIED


def _write(path: Path, ending: str) -> None:
    text = printable(ending)
    while len(json.dumps(text)) > _ROOM:
        text = text[:-50]
    with suppress(OSError):
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, json.dumps(text).ljust(_ROOM).encode())
        finally:
            os.close(descriptor)
