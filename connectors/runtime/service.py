"""Makes one config mean the same inside a systemd unit and in a shell beside it."""

import os
from pathlib import Path
from typing import Any

from gateway_client.config import Inherited

CONFIGS = Path("/etc/doorstep")
STATES = Path("/var/lib/doorstep")


def given_state_directory() -> str:
    """From systemd or the image. Empty if there is none."""
    return os.environ.get("STATE_DIRECTORY", "").split(":")[0]


def as_service(values: dict[str, Any], config: Path) -> dict[str, Any]:
    """The unit reads its copies of the secrets, which only root may read; the shell uses the unit's state."""
    folder = os.path.realpath(config.parent)
    if copies := os.environ.get("CREDENTIALS_DIRECTORY"):
        values = _with_copies(values, os.path.abspath(config.parent), copies)
    if folder == os.path.realpath(CONFIGS) and not os.environ.get("STATE_DIRECTORY"):
        values = {"state_dir": str(STATES / config.stem)} | values
    return values


def _with_copies(table: dict[str, Any], folder: str, copies: str) -> dict[str, Any]:
    """LoadCredential names a file in a folder by its path, with `_` for `/`."""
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
