"""Every type of folder passes the suite that a plugin's author gets, on real servers."""

import pytest

from connectors.contract import connector_class
from connectors.testing import FolderConformance

ODD = FolderConformance.odd_names


class OnPlace(FolderConformance):
    __test__ = False

    @pytest.fixture
    def upstream(self, place):
        return place


def on(*servers):
    return pytest.mark.parametrize("place", servers, indirect=True)


class TestLocal(OnPlace):
    __test__, connector = True, connector_class("file")


@on("openssh")
class TestSftp(OnPlace):
    __test__, connector = True, connector_class("sftp")


@on("minio", "seaweedfs")
class TestS3(OnPlace):
    __test__, connector = True, connector_class("s3")
    # A key is UTF-8, and SeaweedFS stores a backslash as a slash.
    odd_names = tuple(name for name in ODD[:-1] if "\\" not in name)


@on("samba")
class TestSmb(OnPlace):
    __test__, connector = True, connector_class("smb")
    odd_names = tuple(name for name in ODD[:8] if ">" not in name)  # Windows forbids the rest.


@on("vsftpd", pytest.param("pyftpdlib", marks=pytest.mark.slow))
class TestFtp(OnPlace):
    __test__, connector = True, connector_class("ftp")
    odd_names = ODD[:-3]  # A command is one line, and servers mask other bytes in their listings.
