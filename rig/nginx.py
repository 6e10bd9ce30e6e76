"""A real nginx."""

import shutil
from pathlib import Path

from rig.ports import HOST, is_listening
from rig.process import Process
from rig.service import Service

_PROGRAM = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
_TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


class Nginx(Service):
    """One server, with `directives` in its block. What is PUT with `dav_methods` lands below `root`."""

    is_installed = _PROGRAM is not None

    def __init__(self, folder: Path, directives: str, *, tls: bool = False) -> None:
        super().__init__(folder, "nginx")
        self.port = self._ports.reserve()
        self.url = f"{'https' if tls else 'http'}://{HOST}:{self.port}"
        self.root = self.folder / "root"
        self.root.mkdir()
        temporary = " ".join(f"{kind}_temp_path {kind};" for kind in _TEMPORARY)
        (self.folder / "nginx.conf").write_text(
            f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {temporary} "
            f"server {{ listen {HOST}:{self.port} {'ssl' * tls}; root {self.root}; {directives} }} }}"
        )

    def wait_until_ready(self) -> None:
        self.process.wait_until(lambda: is_listening(self.port), "nginx to listen")

    def _launch(self) -> Process:
        argv = [str(_PROGRAM), "-p", str(self.folder), "-c", "nginx.conf", "-e", "stderr"]
        return Process(argv, log_file=self.log_file, env={})
