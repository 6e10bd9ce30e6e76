"""A real HTTP proxy, which wants a login."""

import shutil
from pathlib import Path

from rig.ports import HOST, is_listening
from rig.process import Process
from rig.service import Service

_PROGRAM = shutil.which("tinyproxy")


class Tinyproxy(Service):
    is_installed = _PROGRAM is not None

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, "tinyproxy")
        self.port = self._ports.reserve()
        self.address = f"{HOST}:{self.port}"
        self.url = f"http://billing:hush-proxy@{self.address}"
        lines = [f"Port {self.port}", f"Listen {HOST}", "Timeout 60", "BasicAuth billing hush-proxy"]
        (self.folder / "tinyproxy.conf").write_text("\n".join(lines) + "\n")

    def wait_until_ready(self) -> None:
        self.process.wait_until(lambda: is_listening(self.port), "tinyproxy to listen")

    def _launch(self) -> Process:
        return Process([str(_PROGRAM), "-d", "-c", "tinyproxy.conf"], log_file=self.log_file, env={})
