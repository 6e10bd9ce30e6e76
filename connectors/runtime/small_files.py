"""Small JSON files that are rewritten in place at a fixed size, which even a full disk allows."""

import json
import os
from contextlib import suppress
from pathlib import Path

ROOM = 2048


def rewrite(path: Path, value: object) -> None:
    """The value must fit in `ROOM` bytes. It is not synced, and a failure is ignored."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, json.dumps(value).ljust(ROOM).encode())
            os.ftruncate(descriptor, ROOM)
        finally:
            os.close(descriptor)
