"""An archive's entries, and the rules for their names."""

import re
from typing import NamedTuple

from connectors.contract import printable
from connectors.parts._errors import PartsError
from connectors.parts._streams import Chunks

_LONGEST_NAME = 1024
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


class Entry(NamedTuple):
    name: str
    """The name as the archive spells it."""
    chunks: Chunks | None
    """None for a folder. Can be read only until the next entry is requested."""
    is_special: bool = False
    """A link, a device or the like."""


def member_name(entry: Entry, archive: str) -> str | None:
    """The entry's path below `archive`, or None if the entry is ignored."""
    path = entry.name.replace("\\", "/")  # Some Windows programs write these.
    steps = [step for step in path.split("/") if step not in ("", ".")]

    def refused(cause: str, remedy: str) -> PartsError:
        return PartsError(cause, remedy, _below(archive, entry.name))

    if _ABSOLUTE.match(path) or ".." in steps:
        raise refused("the name leads out of the archive", 'Pack it under a relative name without "..".')
    if entry.is_special:
        raise refused("it is a link, or otherwise no plain file", "Pack only plain files and folders.")
    if entry.chunks is None:
        return None
    if not steps or len(path) > _LONGEST_NAME:
        raise refused(f"a member's name is empty, or over {_LONGEST_NAME:,} characters", "Rename it.")
    if "__MACOSX" in steps or steps[-1] in _LITTER or steps[-1].startswith("._"):
        return None
    return _below(archive, _CONTROL.sub(lambda found: printable(found[0]), "/".join(steps)))


def _below(archive: str, name: str) -> str:
    return f"{archive}/{name}" if archive else name
