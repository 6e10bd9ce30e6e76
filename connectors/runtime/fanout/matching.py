"""Which messages a sink's `when` lets through."""

from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase

from gateway_client.template import Lookup

UNMATCHED = "no sink's `when` matches it"


def matches(when: Mapping[str, Sequence[str]], lookup: Lookup, unknown: Collection[str] = ()) -> bool:
    """Whether every condition is met. A missing value fails its condition, unless it is in `unknown`."""
    for name, globs in when.items():
        if name not in unknown:
            value = lookup(name)
            if value is None or not any(fnmatchcase(value, glob) for glob in globs):
                return False
    return True
