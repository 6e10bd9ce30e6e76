"""Flushes a path to the disk. It stands alone, since sources may not need DuckDB or the runtime."""

import os
from pathlib import Path


def sync(path: str | Path) -> None:
    """A file or a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
