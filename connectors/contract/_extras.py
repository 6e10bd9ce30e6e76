"""Libraries that only some configs need, and that come with one of Doorstep's extras."""

from contextlib import suppress
from importlib.util import find_spec

from gateway_client.config import SettingError


def needs_extra(module: str, extra: str, *, key: str = "type") -> None:
    """For a validator: raises a `SettingError` on `key` unless the module is installed. Imports nothing."""
    with suppress(ModuleNotFoundError):  # Raised for a missing parent package.
        if find_spec(module):
            return
    remedy = f"Install Doorstep's extra `{extra}`: pip install '.[{extra}]' in its clone."
    raise SettingError(f"needs the package {module}", remedy, key=key)
