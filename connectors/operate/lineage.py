"""From a part's identity, `PARENT#MEMBER#FIRST`, back to its parent's."""

import re

_PART = re.compile(r"#.*#\d+\Z", re.DOTALL)
_CORRECTED = re.compile(r"~[0-9a-f]{8}\Z")
"""What a replay with a corrected body adds to the parent's identity."""


def possible_parents(identity: str) -> list[str]:
    """Longest first, and none if it is no part's. A file's or a member's name may hold a `#` too."""
    if not _PART.search(identity):
        return []
    ends = [found.start() for found in re.finditer("#", identity)][:-1]
    return [_CORRECTED.sub("", identity[:end]) for end in reversed(ends)]
