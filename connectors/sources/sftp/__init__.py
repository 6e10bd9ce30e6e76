"""The sftp source: a folder on an SSH server."""

from connectors.contract import Folder, Manifest, register
from connectors.folders import FolderConnector
from connectors.sources.sftp._settings import SftpSettings


@register
class SftpConnector(FolderConnector[SftpSettings]):
    manifest = Manifest(type="sftp", title="SFTP server", config=SftpSettings)

    def make_folder(self) -> Folder:
        from connectors.sources.sftp._folder import SftpFolder  # Late, since it needs the extra.

        return SftpFolder(self.settings)
