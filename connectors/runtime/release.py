"""Which release this is."""

from functools import cache
from importlib.metadata import version


@cache
def release() -> str:
    """Cached, since it searches every installed package."""
    return version("doorstep")
