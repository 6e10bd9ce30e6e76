"""Real servers for the folder sources, on loopback, and a producer for each."""

from rig.folders._places import Place, Tree
from rig.folders._s3 import MinIO, ObjectStore, SeaweedFS
from rig.folders._servers import FileServer, OpenSSH, Pyftpdlib, Samba, Vsftpd

SERVERS: dict[str, type[FileServer | ObjectStore]] = {
    "openssh": OpenSSH,
    "samba": Samba,
    "vsftpd": Vsftpd,
    "pyftpdlib": Pyftpdlib,
    "minio": MinIO,
    "seaweedfs": SeaweedFS,
}

__all__ = [
    "SERVERS",
    "FileServer",
    "MinIO",
    "ObjectStore",
    "OpenSSH",
    "Place",
    "Pyftpdlib",
    "Samba",
    "SeaweedFS",
    "Tree",
    "Vsftpd",
]
