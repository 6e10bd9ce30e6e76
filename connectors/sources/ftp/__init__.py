"""The ftp source: a folder on an FTP server, over TLS unless the config asks for none."""

from connectors.contract import Folder, Manifest, register
from connectors.folders import FolderConnector
from connectors.sources.ftp._folder import FtpFolder
from connectors.sources.ftp._settings import FtpSettings


@register
class FtpConnector(FolderConnector[FtpSettings]):
    manifest = Manifest(type="ftp", title="FTP server", config=FtpSettings)

    def make_folder(self) -> Folder:
        return FtpFolder(self.settings)
