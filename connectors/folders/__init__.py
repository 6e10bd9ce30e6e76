"""What every folder shares: scanning, the backlog, markers, the ledger and the archive."""

from connectors.folders._connector import FolderConnector
from connectors.folders._pool import Pool
from connectors.folders._remote_settings import Host, Port, RemoteSettings, needs_extra
from connectors.folders._settings import FolderSettings

__all__ = ["FolderConnector", "FolderSettings", "Host", "Pool", "Port", "RemoteSettings", "needs_extra"]
