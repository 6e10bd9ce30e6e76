"""What every folder shares: scanning, the backlog, markers, the ledger and the archive."""

from connectors.folders._access import CertificateError, as_outage
from connectors.folders._connector import FolderConnector
from connectors.folders._pool import Pool
from connectors.folders._probe import probe_name
from connectors.folders._remote_settings import Host, Port, RemoteSettings
from connectors.folders._settings import FolderSettings

__all__ = [
    "CertificateError",
    "FolderConnector",
    "FolderSettings",
    "Host",
    "Pool",
    "Port",
    "RemoteSettings",
    "as_outage",
    "probe_name",
]
