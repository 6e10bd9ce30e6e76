"""A config's summary for the overview, read without loading its source or its secrets."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from connectors.contract import printable
from connectors.operate import fleet
from connectors.operate.configuring.draft import SINKS
from connectors.runtime.errors import ExitError, explained_errors
from connectors.runtime.settings import ENV_PREFIX, Location, locate
from connectors.runtime.settings.config_files import ConfigFiles, files_extended_by


@dataclass(frozen=True)
class Listing:
    config: Path
    version: tuple[int, ...]
    """Changes whenever the file does, or one that it extends."""
    location: Location | None = None
    source_type: str = ""
    sink: str = ""
    trouble: str = ""
    is_local_door: bool = False
    bases: tuple[str, ...] = ()


def listing_of(config: Path, known: Listing | None = None) -> Listing:
    """Reads a config, unless it is unchanged since `known`. An error becomes the listing's `trouble`."""
    version: tuple[int, ...] = ()
    with suppress(OSError):
        for stat in map(os.stat, (str(config), *(known.bases if known else ()))):
            version += (stat.st_ino, stat.st_ctime_ns, stat.st_size)
    if known and known.version == version:
        return known
    bases = tuple(sorted(files_extended_by(config)))
    try:
        with explained_errors(config):
            return replace(_read(config, version), bases=bases)
    except ExitError as error:
        trouble = " ".join(error.lines)
    except Exception as error:  # Only its type is shown: its text might hold a secret.
        trouble = f"Reading {config} raised {type(error).__name__}. See `doorstep check`."
    return Listing(config, version, trouble=printable(trouble), bases=bases)


def _read(config: Path, version: tuple[int, ...]) -> Listing:
    if fleet.is_local_door(config):
        return Listing(config, version, is_local_door=True)
    tables, location = ConfigFiles.read(config, ENV_PREFIX).values(), locate(config)
    source = tables.get("source")
    source_type = source.get("type") if isinstance(source, dict) else None
    named = tables["sinks"] if isinstance(tables.get("sinks"), dict) else ()
    sink = ", ".join([*(sink for sink in SINKS if sink in tables), *named])
    return Listing(config, version, location, source_type if isinstance(source_type, str) else "", sink)
