"""Decodes identities. A part's is `PARENT#MEMBER#FIRST`, from which its parent's can be derived."""

import re
from urllib.parse import unquote

from connectors.contract import printable

_PART = re.compile(r"#.*#\d+\Z", re.DOTALL)
_CORRECTED = re.compile(r"~[0-9a-f]{8}\Z")
"""What a replay with a corrected body adds to the parent's identity."""


def legible(identity: str, in_full: str | None = None) -> str:
    """An identity for reading. It travels percent-encoded, or as a hash that only `in_full` can replace."""
    return in_full or printable(unquote(identity, errors="surrogateescape"))


def possible_parents(identity: str) -> list[str]:
    """The identities that a part's parent may have, longest first: any name may contain `#` too."""
    if not _PART.search(identity):
        return []
    ends = [found.start() for found in re.finditer("#", identity)][:-1]
    return [_CORRECTED.sub("", identity[:end]) for end in reversed(ends)]
