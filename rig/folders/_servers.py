"""OpenSSH, Samba and vsftpd from Debian, and pyftpdlib. Each serves folders of this machine."""

import getpass
import itertools
import os
import shutil
import subprocess
import sys
from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

from rig.certificates import Certificates
from rig.folders._places import Tree
from rig.ports import HOST, is_listening
from rig.process import Process
from rig.service import Service
from rig.waiting import TIMEOUT

PASSWORD = "hush-of-the-server"


def _program(name: str) -> str | None:
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")


class FileServer(Service):
    program: ClassVar[str]
    login_mark: ClassVar[str]
    """What its log has for each login."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, self.program)
        self.port = self._ports.reserve()
        self.root = self.folder / "root"
        self.root.mkdir()
        self._numbers = itertools.count(1)

    @classmethod
    def is_installed(cls) -> bool:
        return _program(cls.program) is not None

    @abstractmethod
    def source(self) -> dict[str, Any]:
        """A `[source]` table, less its path."""

    @property
    def logins(self) -> int:
        return self.log.count(self.login_mark)

    def new_place(self) -> Tree:
        folder = self.root / f"place-{next(self._numbers)}"
        return Tree(folder, self._as_served(folder), self.source())

    def wait_until_ready(self) -> None:
        self.process.wait_until(lambda: is_listening(self.port), f"{self.name} to listen")

    def _as_served(self, folder: Path) -> str:
        return str(folder)


class OpenSSH(FileServer):
    """It refuses the `denied` requests of SFTP, such as "rename" or "stat"."""

    program, login_mark = "sshd", "Accepted publickey"

    def __init__(self, folder: Path, denied: str = "") -> None:
        super().__init__(folder)
        self.key_file, self.known_hosts = self.folder / "user", self.folder / "known_hosts"
        for name, kind in (("user", "ed25519"), ("host", "ed25519"), ("second-host", "ecdsa")):
            keygen = ["ssh-keygen", "-q", "-N", "", "-C", "", "-t", kind, "-f", str(self.folder / name)]
            subprocess.run(keygen, check=True, timeout=TIMEOUT)
        self.known_hosts.write_text(f"[{HOST}]:{self.port} {(self.folder / 'host.pub').read_text()}")
        (self.folder / "sshd_config").write_text(
            f"ListenAddress {HOST}:{self.port}\n"
            f"HostKey {self.folder}/host\nHostKey {self.folder}/second-host\n"
            f"AuthorizedKeysFile {self.folder}/user.pub\nPidFile none\nStrictModes no\nMaxStartups 200\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\nDisableForwarding yes\n"
            f"Subsystem sftp internal-sftp {denied and '-P ' + denied}\n"
            f"ForceCommand internal-sftp {denied and '-P ' + denied}\n"
        )

    def fingerprint(self, key: str = "host") -> str:
        listing = ["ssh-keygen", "-l", "-f", str(self.folder / f"{key}.pub")]
        return subprocess.check_output(listing, text=True, timeout=TIMEOUT).split()[1]

    def source(self) -> dict[str, Any]:
        login = {"username": getpass.getuser(), "key_file": str(self.key_file)}
        return {"type": "sftp", "host": HOST, "port": self.port, **login, "host_key": self.fingerprint()}

    def _launch(self) -> Process:
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)  # As root, it wants this for its unprivileged half.
        argv = [str(_program("sshd")), "-D", "-e", "-f", str(self.folder / "sshd_config")]
        return Process(argv, log_file=self.log_file, env={})


class Samba(FileServer):
    program, login_mark = "smbd", "status [NT_STATUS_OK]"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._config = self.folder / "smb.conf"
        own = (
            "private dir",
            "lock directory",
            "state directory",
            "cache directory",
            "pid directory",
            "ncalrpc dir",
        )
        self._config.write_text(
            f"[global]\ninterfaces = {HOST}\nbind interfaces only = yes\nsmb ports = {self.port}\n"
            "server role = standalone server\ndisable netbios = yes\n"
            "load printers = no\ndisable spoolss = yes\n"
            "log level = 0 auth_audit:3\nlog file = /dev/null\n"
            + "".join(f"{key} = {self.folder}\n" for key in own)
            + f"[drop]\npath = {self.root}\nread only = no\n"
        )
        add = ["pdbedit", "-s", str(self._config), "-a", "-t", "-u", getpass.getuser()]
        subprocess.run(
            add, input=f"{PASSWORD}\n" * 2, text=True, capture_output=True, check=True, timeout=TIMEOUT
        )

    @classmethod
    def is_installed(cls) -> bool:
        return super().is_installed() and os.geteuid() == 0

    def source(self) -> dict[str, Any]:
        login = {"username": getpass.getuser(), "password": PASSWORD}
        return {"type": "smb", "host": HOST, "port": self.port, "share": "drop", **login}

    def _as_served(self, folder: Path) -> str:
        return folder.name

    def _launch(self) -> Process:
        argv = [str(_program("smbd")), "-F", "--debug-stdout", "--no-process-group", "-s", str(self._config)]
        # It ends when a pipe on its input closes, and takes /dev/null for that.
        return Process(["sh", "-c", 'sleep infinity | exec "$@"', "sh", *argv], log_file=self.log_file)


class Vsftpd(FileServer):
    """Over TLS, with each transfer bound to the login's session. `options` are lines for its config."""

    program, login_mark = "vsftpd", "OK LOGIN"

    def __init__(self, folder: Path, options: str = "", zone: str = "UTC") -> None:
        super().__init__(folder)
        self.zone = zone
        self.certificates = certificates = Certificates(self.folder / "tls")
        (self.folder / "passwords").write_text(f"{PASSWORD}\n")
        yes = (
            "listen run_as_launching_user anonymous_enable secure_email_list_enable xferlog_enable "
            "write_enable anon_upload_enable anon_mkdir_write_enable anon_other_write_enable "
            "ssl_enable allow_anon_ssl force_anon_logins_ssl force_anon_data_ssl require_ssl_reuse"
        )
        no = "background anon_world_readable_only seccomp_sandbox isolate isolate_network"
        (self.folder / "vsftpd.conf").write_text(
            "".join(f"{key}={value}\n" for keys, value in ((yes, "YES"), (no, "NO")) for key in keys.split())
            + f"listen_address={HOST}\nlisten_port={self.port}\nanon_root={self.root}\n"
            f"email_password_file={self.folder}/passwords\nvsftpd_log_file={self.log_file}\n"
            f"rsa_cert_file={certificates.server_cert_file}\n"
            f"rsa_private_key_file={certificates.server_key_file}\n"
            f"anon_umask=022\ndelay_failed_login=0\n{options}\n"
        )

    def source(self) -> dict[str, Any]:
        login = {"username": "anonymous", "password": PASSWORD}
        tls = self.certificates.settings(client_cert=False)
        return {"type": "ftp", "host": HOST, "port": self.port, **login, "tls": tls}

    def _launch(self) -> Process:
        argv = [str(_program("vsftpd")), str(self.folder / "vsftpd.conf")]
        return Process(argv, log_file=self.log_file, env={"TZ": self.zone})


class Pyftpdlib(FileServer):
    """Plain FTP, with the MLSD and MLST that vsftpd lacks."""

    program, login_mark = "pyftpdlib", "logged in"

    @classmethod
    def is_installed(cls) -> bool:
        return True

    def source(self) -> dict[str, Any]:
        login = {"username": "reader", "password": PASSWORD}
        return {"type": "ftp", "host": HOST, "port": self.port, **login, "plain": True}

    def _as_served(self, folder: Path) -> str:
        return folder.name

    def _launch(self) -> Process:
        options = f"-i {HOST} -p {self.port} -w -u reader -P {PASSWORD}".split()
        return Process([sys.executable, "-m", "pyftpdlib", *options, "-d", self.root], log_file=self.log_file)
