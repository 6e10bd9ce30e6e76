"""The files that views read.

DuckDB reopens a parquet file in the middle of a query, and fails if it has been replaced. So views read
unchanging files in `versions/`, and `data/` holds hard links to the newest.
"""

import os
import time
from collections.abc import Mapping
from pathlib import Path

from connectors.sinks.extract._catalog import Part

KEPT_FOR = 300.0
_SLOTS = 32
"""Version numbers wrap around, which bounds the number of files and keeps an old reader's paths valid."""


def version_name(key: str, part: Part) -> str:
    """The name does not end in `.parquet`, so that no tool mistakes the file for published data."""
    return f"{key.replace('/', '~')}.{part.version % _SLOTS}"


def retire(folder: Path, current: Mapping[str, Part], older_than: float) -> None:
    """Replaces each old version with a symlink to the newest, for readers that attached long ago."""
    in_use = {version_name(key, part) for key, part in current.items()}
    for file in list(os.scandir(folder)):
        key = file.name.rpartition(".")[0].replace("~", "/")
        if file.name in in_use or (key in current and file.is_symlink()):
            continue
        # The ctime shows when this version's link in data/ was replaced.
        if time.time() - file.stat(follow_symlinks=False).st_ctime < older_than:
            continue
        if key in current:
            (link := folder / "link.tmp").unlink(missing_ok=True)
            link.symlink_to(Path("..", "data", key))
            link.replace(file)
        else:
            Path(file).unlink(missing_ok=True)
