"""The smb source: a folder on a Windows or Samba share."""

from connectors.contract import Folder, Manifest, register
from connectors.folders import FolderConnector
from connectors.sources.smb._settings import SmbSettings


@register
class SmbConnector(FolderConnector[SmbSettings]):
    manifest = Manifest(type="smb", title="SMB share", config=SmbSettings)

    def make_folder(self) -> Folder:
        from connectors.sources.smb._folder import SmbFolder  # Late, since it needs the extra.

        return SmbFolder(self.settings)
