"""DuckDB 1.5.2, the oldest that must read an extract, beside whichever is installed."""

import subprocess
import sys
from pathlib import Path

from rig.install import INSTALL_TIMEOUT, install_once

OLDEST = "1.5.2"
_CACHE = Path(__file__).parents[1] / ".cache" / "pypi"


def packages(name: str, *requirements: str) -> Path | None:
    """A folder for PYTHONPATH with these, less their dependencies. None if they cannot be had."""
    folder = _CACHE / name
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--upgrade",
        "--target",
        str(folder),
    ]

    def download() -> None:
        subprocess.run([*pip, *requirements], check=True, timeout=INSTALL_TIMEOUT)

    return folder if install_once(name, folder, download) else None


def oldest_duckdb() -> Path | None:
    return packages(f"duckdb-{OLDEST}", f"duckdb=={OLDEST}")
