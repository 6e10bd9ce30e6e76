"""Makes one config mean the same inside a systemd unit and in a shell beside it."""

import os
from pathlib import Path
from typing import Any

from gateway_client.config import Inherited

CONFIGS = Path("/etc/doorstep")
STATES = Path("/var/lib/doorstep")


def given_state_directory() -> str:
    """`$STATE_DIRECTORY`, as set by systemd or the container image. Empty if it is not set."""
    return os.environ.get("STATE_DIRECTORY", "").split(":")[0]


def as_service(values: dict[str, Any], config: Path) -> dict[str, Any]:
    """In a unit, points secrets at systemd's copies of them. In a shell, defaults to the unit's state."""
    folder = os.path.realpath(config.parent)
    if copies := os.environ.get("CREDENTIALS_DIRECTORY"):
        values = _with_copies(values, os.path.abspath(config.parent), copies)
    if folder == os.path.realpath(CONFIGS) and not os.environ.get("STATE_DIRECTORY"):
        values = {"state_dir": str(STATES / config.stem)} | values
    return values


def _with_copies(table: dict[str, Any], folder: str, copies: str) -> dict[str, Any]:
    """Points each `*_file` key at its copy. `LoadCredential` names a copy by its path, with `_` for `/`."""
    table = dict(table)
    for key, value in table.items():
        if isinstance(value, dict):
            table[key] = _with_copies(value, folder, copies)
        elif key.endswith("_file") and isinstance(value, str):
            start = value.folder if isinstance(value, Inherited) else folder
            name = os.path.relpath(os.path.join(start, value), folder).replace("/", "_")
            if os.path.isfile(copy := os.path.join(copies, name)):
                table[key] = copy
    return table
