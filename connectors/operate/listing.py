"""What a config says of itself, without its source being loaded or its secrets being read."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from connectors.contract import printable
from connectors.operate import fleet
from connectors.operate.draft import SINKS
from connectors.runtime.errors import ExitError, explained_errors
from connectors.runtime.settings import Location, locate
from gateway_client.config import read_toml


@dataclass(frozen=True)
class Listing:
    config: Path
    version: tuple[int, ...]
    """Differs whenever the file does."""
    location: Location | None = None
    source_type: str = ""
    sink: str = ""
    trouble: str = ""
    is_local_door: bool = False


def listing_of(config: Path, known: Listing | None = None) -> Listing:
    """Whatever is wrong with the file is its `trouble`. It is read only if it has changed since `known`."""
    version: tuple[int, ...] = ()
    with suppress(OSError):
        stat = os.stat(config)
        version = (stat.st_ino, stat.st_ctime_ns, stat.st_size)
    if known and known.version == version:
        return known
    try:
        with explained_errors(config):
            return _read(config, version)
    except ExitError as error:
        trouble = " ".join(error.lines)
    except Exception as error:  # Its words might hold a secret.
        trouble = f"Reading {config} raised {type(error).__name__}. See `doorstep check`."
    return Listing(config, version, trouble=printable(trouble))


def _read(config: Path, version: tuple[int, ...]) -> Listing:
    if fleet.is_local_door(config):
        return Listing(config, version, is_local_door=True)
    tables, location = read_toml(config), locate(config)
    source = tables.get("source")
    source_type = source.get("type") if isinstance(source, dict) else None
    named = tables["sinks"] if isinstance(tables.get("sinks"), dict) else ()
    sink = ", ".join([*(sink for sink in SINKS if sink in tables), *named])
    return Listing(config, version, location, source_type if isinstance(source_type, str) else "", sink)
