"""Reading an identity: its text, and for a part's, `PARENT#MEMBER#FIRST`, its parent's."""

import re
from urllib.parse import unquote

from connectors.contract import printable

_PART = re.compile(r"#.*#\d+\Z", re.DOTALL)
_CORRECTED = re.compile(r"~[0-9a-f]{8}\Z")
"""What a replay with a corrected body adds to the parent's identity."""


def legible(identity: str, in_full: str | None = None) -> str:
    """It travels percent-encoded, or if it is long as a hash, which only `in_full` can undo."""
    return in_full or printable(unquote(identity, errors="surrogateescape"))


def possible_parents(identity: str) -> list[str]:
    """Longest first, and none if it is no part's. A file's or a member's name may hold a `#` too."""
    if not _PART.search(identity):
        return []
    ends = [found.start() for found in re.finditer("#", identity)][:-1]
    return [_CORRECTED.sub("", identity[:end]) for end in reversed(ends)]
