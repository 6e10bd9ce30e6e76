"""The version of Doorstep that is installed."""

from functools import cache
from importlib.metadata import version


@cache
def installed_version() -> str:
    """Cached, since the look-up searches every installed package."""
    return version("doorstep")
