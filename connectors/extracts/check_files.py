"""The rules for an extract that can be checked from the file system alone."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from connectors.extracts.faults import Finding, warning
from connectors.extracts.folders import DATABASE, format_version

NEWEST_FORMAT = 68
"""The storage format of DuckDB 1.5."""
_AGNES_OWN = ("keboola", "bigquery", "jira")


@dataclass(frozen=True)
class DataFiles:
    """What an analyst downloads of one table."""

    single: Path | None
    parts: list[Path]

    @classmethod
    def of(cls, extract: Path, table: str) -> "DataFiles":
        single = extract / "data" / f"{table}.parquet"
        return cls(single if os.path.isfile(single) else None, _files(extract / "data" / table, ".parquet"))

    @property
    def paths(self) -> list[Path]:
        return [self.single] if self.single else self.parts


def identities(paths: Iterable[Path]) -> list[object]:
    """Values that change when one of the files is replaced or written."""
    found = [(path, _status(path)) for path in paths]
    return [(path, status and (status.st_ino, status.st_size, status.st_mtime_ns)) for path, status in found]


def check_database_file(extract: Path) -> Iterator[Finding]:
    if extract.name in _AGNES_OWN:
        yield warning(
            f"Agnes's own {extract.name} connector would overwrite it",
            "If that is in use, choose another name.",
        )
    if os.path.lexists(extract / f"{DATABASE}.wal"):
        yield Finding(
            f"{DATABASE}.wal is there, and a reader replays it into whichever file has that name",
            "Stop whatever writes in place, remove the .wal, and publish again by rename.",
        )
    yield from check_modes(extract, [extract / DATABASE])
    if os.path.isfile(extract / DATABASE) and os.access(extract / DATABASE, os.R_OK):
        version = format_version(extract / DATABASE)
        if version and version > NEWEST_FORMAT:
            yield Finding(
                f"its storage format is {version}, and DuckDB 1.5.2 reads up to {NEWEST_FORMAT}",
                "Create it with storage_compatibility_version = 'v1.0.0'.",
            )


def check_modes(extract: Path, files: Iterable[Path], table: str = "") -> Iterator[Finding]:
    """Checks the modes of the files and their folders. One finding covers all with the same mode."""
    inside = {path for file in files for path in (file, *file.parents) if path.is_relative_to(extract)}
    wrong: dict[int, list[Path]] = {}
    for path in sorted(inside - {extract} if table else inside):
        if status := _status(path):
            mode = status.st_mode
            if mode & 0o055 != 0o055 if stat.S_ISDIR(mode) else stat.S_IMODE(mode) != 0o644:
                wrong.setdefault(mode, []).append(path)
    for mode, (first, *more) in wrong.items():
        name = first.relative_to(extract) if first != extract else "its folder"
        yield Finding(
            f"{name}{f' and {len(more)} more have' if more else ' has'} mode {stat.S_IMODE(mode):04o}",
            f"Set {'0755' if stat.S_ISDIR(mode) else '0644'}: the reader is another user.",
            table,
            is_error=stat.S_ISDIR(mode) or mode & 0o044 != 0o044,
        )


def check_strays(extract: Path, stored: Collection[str], listed: Collection[str]) -> Iterator[Finding]:
    """`stored` are the tables that should have files here; `listed` are all the tables in `_meta`."""
    unlisted = set()
    for path in _files(extract, ".parquet", ".parquet.lock"):
        name = path.relative_to(extract)
        if path.suffix == ".lock":
            yield warning(f"Agnes deletes old files named like {name}", "Give your lock another suffix.")
        elif name.parts[0] == "data" and name.parts[1].removesuffix(".parquet") in stored:
            continue
        elif path.parent.name == "data" and path.stem in listed:
            yield Finding(
                f"{name} can be taken for the file of the table {path.stem}",
                "Remove it. Keep staging and old generations under other names.",
            )
        elif name.parts[0] == "data":
            unlisted.add(name.parts[1])
    for entry in sorted(unlisted):
        yield warning(f"data/{entry} belongs to no table in _meta", "List it, or remove it.")


def _files(folder: Path, *suffixes: str) -> list[Path]:
    """Uses `os.walk`, which tolerates a folder that a daemon removes meanwhile."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sorted(path for path in paths if path.name.endswith(suffixes) and os.path.isfile(path))


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None
