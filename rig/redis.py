"""A real Redis."""

import os
import shutil
from pathlib import Path

from rig.ports import HOST, is_listening
from rig.process import Process
from rig.service import Service


class Redis(Service):
    is_installed = bool(shutil.which("redis-server"))

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, "redis")
        self.port = self._ports.reserve()
        self.url = f"redis://:hush-redis@{HOST}:{self.port}/0"

    def wait_until_ready(self) -> None:
        self.process.wait_until(lambda: is_listening(self.port), "Redis to listen")

    def _launch(self) -> Process:
        options = ["--bind", HOST, "--port", str(self.port), "--requirepass", "hush-redis", "--save", ""]
        return Process(["redis-server", *options], log_file=self.log_file, env={"PATH": os.environ["PATH"]})
