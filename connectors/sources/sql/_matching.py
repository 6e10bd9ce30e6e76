"""Which files a path in a query means."""

import glob
import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import duckdb

from connectors.sources.sql._errors import QueryError

_SUFFIXES = re.compile(r"(\.\w+)+$")


class Match(NamedTuple):
    path: str
    partition: dict[str, str]
    """From the `key=value` folders in the part of the path that the query wrote."""

    @property
    def is_remote(self) -> bool:
        return "://" in self.path


def anchored(pattern: str, folder: Path) -> str:
    """DuckDB's `file_search_path` would not do: a file in the working directory wins over it."""
    if "://" in pattern:
        return pattern
    return os.path.join(glob.escape(str(folder)), os.path.expanduser(pattern))


def local_files(pattern: str, folder: Path) -> list[str]:
    """The matches, perhaps relative. A wildcard ignores hidden files, and matches `.CSV` for `.csv`."""
    pattern = os.path.expanduser(pattern)
    if os.path.isfile(folder / pattern):
        return [pattern]
    if glob.has_magic(pattern):
        pattern = _SUFFIXES.sub(lambda suffixes: "".join(map(_in_any_case, suffixes[0])), pattern)
    pattern += "/*" if pattern.endswith("**") else ""
    return sorted(
        name
        for name in glob.iglob(pattern, root_dir=folder, recursive=True)
        # Excel keeps such a lock file beside each open workbook.
        if os.path.isfile(folder / name) and not os.path.basename(name).startswith("~$")
    )


def matches(db: duckdb.DuckDBPyConnection, pattern: str, folder: Path) -> list[Match]:
    """The matching files, except empty ones, which have no rows."""
    if "://" in pattern:
        found = usable = [file for (file,) in db.execute("FROM glob(?) ORDER BY 1", [pattern]).fetchall()]
    else:
        found = local_files(pattern, folder)
        usable = [name for name in found if os.path.getsize(folder / name)]
    if not usable:
        cause = "only empty files match" if found else "no file matches"
        place = pattern if "://" in pattern else folder / pattern
        raise QueryError(f"{cause} {place}. Correct the path, or put the files there")
    return [Match(name if "://" in name else str(folder / name), _partition(name)) for name in usable]


def _in_any_case(character: str) -> str:
    return f"[{character.lower()}{character.upper()}]" if character.isalpha() else character


def _partition(name: str) -> dict[str, str]:
    pairs = (part.partition("=") for part in name.split("/")[:-1])
    return {unquote(key): unquote(value) for key, equals, value in pairs if key and equals}
