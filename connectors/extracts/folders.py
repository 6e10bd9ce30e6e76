"""Where extracts are, and what can be told of one without DuckDB."""

import os
from pathlib import Path

from connectors.extracts.faults import ExtractError
from connectors.extracts.names import is_source_name, usable_source_name

DATABASE = "extract.duckdb"
MASTER = "master.duckdb"


def is_extract(folder: Path) -> bool:
    return os.path.isfile(folder / DATABASE)


def absolute(path: Path) -> Path:
    """Leaves links unresolved, since a link's name is the source's name."""
    return Path(os.path.abspath(path))


def extracts_in(folder: Path) -> list[Path]:
    """The extracts in name order, including folders that are named like one but have no database."""
    try:
        entries = sorted(absolute(folder).iterdir())
    except OSError as error:
        raise ExtractError(
            f"{folder} cannot be listed: {error.strerror}",
            "Name the folder of extracts, which is a daemon's extract.dir.",
        ) from None
    return [
        entry
        for entry in entries
        if not entry.name.startswith(".")
        and (is_extract(entry) or (os.path.isdir(entry) and is_source_name(entry.name)))
    ]


def extracts_at(folder: Path) -> list[Path]:
    """`folder` is either one extract, or a folder with at least one."""
    if is_extract(folder):
        return [absolute(folder)]
    found = extracts_in(folder)
    if not any(map(is_extract, found)):
        raise ExtractError(
            f"there is no readable {DATABASE} in {folder} or in its folders",
            "Name a daemon's extract.dir, once the daemon has published.",
        )
    return found


def check_source_name(name: str, neighbours: list[Path]) -> None:
    if not is_source_name(name):
        raise ExtractError(
            f"{name!r} cannot name a source",
            f"Publish it as {usable_source_name(name)}: up to 64 letters, digits and underscores, "
            "and no keyword of SQL.",
        )
    for other in neighbours:
        if other.name < name and other.name.lower() == name.lower() and is_extract(other):
            raise ExtractError(
                f"its name differs only in case from {other.name}", "Publish one of them under another name."
            )


def format_version(database: Path) -> int | None:
    """The file's storage format, or None if it is not a DuckDB file."""
    with database.open("rb") as file:
        header = file.read(20)
    return int.from_bytes(header[12:], "little") if header[8:12] == b"DUCK" else None
