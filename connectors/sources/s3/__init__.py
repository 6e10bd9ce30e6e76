"""The s3 source: a prefix in a bucket, on AWS or another store."""

from connectors.contract import Folder, Manifest, register
from connectors.folders import FolderConnector
from connectors.sources.s3._folder import S3Folder
from connectors.sources.s3._settings import S3Settings


@register
class S3Connector(FolderConnector[S3Settings]):
    manifest = Manifest(type="s3", title="S3 bucket", config=S3Settings)

    def make_folder(self) -> Folder:
        return S3Folder(self.settings)
