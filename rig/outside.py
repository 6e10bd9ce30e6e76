"""Other people's files that the tests read. They are fetched into .cache/, and never committed."""

import json
import os
import subprocess
import tarfile
from pathlib import Path
from typing import Any

from rig.install import INSTALL_TIMEOUT, install_once

_CACHE = Path(__file__).parents[1] / ".cache" / "npm"


def specification(name: str) -> Any:
    """One of the vendors' specifications in $DOORSTEP_SPECS. None if that is not set."""
    folder = os.environ.get("DOORSTEP_SPECS")
    return json.loads(Path(folder, name).read_bytes()) if folder else None


def from_npm(package: str, file: str) -> Any:
    """A JSON file from `NAME@VERSION`. None if the package cannot be had."""
    content = bytes_from_npm(package, file)
    return None if content is None else json.loads(content)


def bytes_from_npm(package: str, file: str) -> bytes | None:
    folder = _CACHE / package.replace("/", "-")

    def download() -> None:
        folder.mkdir(exist_ok=True)
        subprocess.run(["npm", "pack", "--silent", package], cwd=folder, check=True, timeout=INSTALL_TIMEOUT)

    if not install_once(package, folder, download):
        return None
    with tarfile.open(next(folder.glob("*.tgz"))) as archive:
        member = archive.extractfile(f"package/{file}")
        assert member
        return member.read()
