"""Which messages a sink's `when` lets through."""

from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase

from gateway_client.template import Lookup

UNMATCHED = "no sink's `when` matches it"


def matches(when: Mapping[str, Sequence[str]], lookup: Lookup, unknown: Collection[str] = ()) -> bool:
    """A message that lacks a value does not match. A condition on an `unknown` one is taken as met."""
    for name, globs in when.items():
        if name not in unknown:
            value = lookup(name)
            if value is None or not any(fnmatchcase(value, glob) for glob in globs):
                return False
    return True
