"""A connector's storage, for a command that only reads. It needs no lock."""

from connectors.runtime.settings import Location
from connectors.runtime.state import StateDirectory
from connectors.runtime.storage import LocalStorage, Storage


def to_read(location: Location) -> Storage:
    return LocalStorage(StateDirectory(location.state_path), read_only=True)
