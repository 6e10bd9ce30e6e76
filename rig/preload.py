"""Builds a library for LD_PRELOAD."""

import subprocess
from pathlib import Path

from rig.waiting import TIMEOUT


def build_library(source: Path, folder: Path) -> Path:
    library = folder / f"{source.stem}.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-O2", "-o", library, source], check=True, timeout=TIMEOUT)
    return library
