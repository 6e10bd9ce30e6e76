"""A connector's storage, for a command that only reads. It needs no lock."""

from connectors.runtime.settings import Location
from connectors.runtime.state import StateDirectory
from connectors.runtime.storage import LocalStorage, Storage


def to_read(location: Location) -> Storage:
    """Raises `ExitError` if the state is in a shared database that cannot be used."""
    if location.cluster.is_used:
        from connectors.runtime.cluster.storage import open_to_inspect

        if shared := open_to_inspect(location):
            return shared
    return LocalStorage(StateDirectory(location.state_path), read_only=True)
