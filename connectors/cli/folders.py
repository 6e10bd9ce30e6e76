"""What the commands that take a folder in place of a config have in common."""

import os
import sys
from pathlib import Path
from typing import Any, TypeGuard

import typer

from connectors.operate.each import Outcomes
from gateway_client import printable


def is_folder(config: Path | None) -> TypeGuard[Path]:
    return config is not None and os.path.isdir(config)


def end(outcomes: Outcomes[Any]) -> None:
    """Reports the connectors that failed, and exits with the highest of their codes."""
    sys.stdout.flush()
    for name, error in outcomes.errors.items():
        for line in error.lines:
            print(printable(f"{name}: {line}"), file=sys.stderr)
    if outcomes.errors:
        raise typer.Exit(max(error.code for error in outcomes.errors.values()))
