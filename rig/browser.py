"""The console as a real process, and a real browser for it."""

import os
import re
import shutil
import subprocess
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rig.commands import BIN_DIR, environment
from rig.install import INSTALL_TIMEOUT, install_once
from rig.ports import HOST
from rig.process import Process
from rig.service import Service

if TYPE_CHECKING:
    from playwright.sync_api import Browser

_AXE = "axe-core@4.14.1"
_AXE_FOLDER = Path(__file__).parents[1] / ".cache" / "npm" / _AXE
_BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


class ConsoleProcess(Service):
    """`doorstep console` for the configs in `configs`. Its log and token are in `folder`."""

    def __init__(self, folder: Path, configs: Path, env: Mapping[str, str] | None = None) -> None:
        super().__init__(folder, "console")
        self.configs = configs
        self.env = dict(env or {})
        self.token_file = self.folder / "console.token"
        self.url = ""

    @property
    def token(self) -> str:
        return self.token_file.read_text().strip()

    def wait_until_ready(self) -> None:
        pattern = re.compile(r"The console is at (\S+)/\n")
        self.url = self.process.wait_until(lambda: pattern.findall(self.log), "the console to listen")[0]

    def _launch(self) -> Process:
        self.log_file.write_text("")
        options: list[str | Path] = ["--listen", f"{HOST}:0", "--token-file", self.token_file]
        argv: list[str | Path] = [BIN_DIR / "doorstep", "console", self.configs, *options]
        return Process(argv, log_file=self.log_file, env=environment(self.env))


def chromium_path() -> str | None:
    return shutil.which(os.environ.get("DOORSTEP_CHROMIUM", "chromium"))


@contextmanager
def chromium() -> Iterator["Browser"]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=_BROWSER_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


def axe_script() -> str | None:
    """The accessibility checker, fetched into .cache/. None if it cannot be had."""

    def download() -> None:
        _AXE_FOLDER.mkdir(exist_ok=True)
        subprocess.run(
            ["npm", "pack", "--silent", _AXE], cwd=_AXE_FOLDER, check=True, timeout=INSTALL_TIMEOUT
        )

    if not install_once(_AXE, _AXE_FOLDER, download):
        return None
    with tarfile.open(next(_AXE_FOLDER.glob("*.tgz"))) as archive:
        member = archive.extractfile("package/axe.min.js")
        assert member
        return member.read().decode()
