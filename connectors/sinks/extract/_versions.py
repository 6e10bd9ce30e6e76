"""The files that views read.

DuckDB opens a parquet file again in the middle of a query, and fails if it has been replaced. So views read
files here that stay as they are, and `data/` holds hard links to the newest.
"""

import os
import time
from collections.abc import Mapping
from pathlib import Path

from connectors.sinks.extract._catalog import Part

KEPT_FOR = 300.0
_SLOTS = 32
"""Names come round again, which bounds the files and lets a reader stay attached for ever."""


def version_name(key: str, part: Part) -> str:
    """It does not end in `.parquet`, so nobody takes it for data to hand out."""
    return f"{key.replace('/', '~')}.{part.version % _SLOTS}"


def retire(folder: Path, current: Mapping[str, Part], older_than: float) -> None:
    """A replaced version gives way to a link to the newest, for readers that attached long ago."""
    in_use = {version_name(key, part) for key, part in current.items()}
    for file in list(os.scandir(folder)):
        key = file.name.rpartition(".")[0].replace("~", "/")
        if file.name in in_use or (key in current and file.is_symlink()):
            continue
        # Its ctime moved when its link in data/ was replaced.
        if time.time() - file.stat(follow_symlinks=False).st_ctime < older_than:
            continue
        if key in current:
            (link := folder / "link.tmp").unlink(missing_ok=True)
            link.symlink_to(Path("..", "data", key))
            link.replace(file)
        else:
            Path(file).unlink(missing_ok=True)
