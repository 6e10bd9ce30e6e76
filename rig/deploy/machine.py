"""A root file system booted with systemd-nspawn. It shares our loopback, and so our doors and brokers."""

import json
import signal
import subprocess
from pathlib import Path

from rig.deploy.supplies import run
from rig.process import Process
from rig.service import Service
from rig.waiting import wait_until

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Machine(Service):
    def __init__(self, root: Path) -> None:
        super().__init__(root.parent, "machine")
        self.root = root

    def path(self, inside: str) -> Path:
        return self.root / inside.lstrip("/")

    def write(self, inside: str, text: str, mode: int = 0o644) -> None:
        file = self.path(inside)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(mode)

    def shell(self, script: str, *, check: bool = True) -> subprocess.CompletedProcess[str]:
        """A root shell, with nothing of a unit's environment."""
        enter = [
            "nsenter",
            f"--target={self._init()}",
            "--mount",
            "--pid",
            "--uts",
            "--ipc",
            "--root",
            "--wd",
        ]
        return run(*enter, "env", "-i", f"PATH={_PATH}", "HOME=/root", "bash", "-ec", script, check=check)

    def wait_until_ready(self) -> None:
        def booted() -> bool:
            if not self._init():
                return False
            return self.shell("systemctl is-active multi-user.target", check=False).returncode == 0

        self.process.wait_until(booted, "the machine to boot", timeout=120)

    def close(self) -> None:
        if self.running:
            self.signal(signal.SIGTERM)  # An orderly shutdown, so that no control group is left behind.
            self.wait(timeout=120)
        super().close()

    def _launch(self) -> Process:
        options = ["--quiet", "--register=no", "--keep-unit", "--console=pipe", "--link-journal=no"]
        return Process(["systemd-nspawn", *options, "-D", self.root, "--boot"], log_file=self.log_file)

    def _init(self) -> int | None:
        for child in Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split():
            if run("cat", f"/proc/{child}/comm", check=False).stdout == "systemd\n":
                return int(child)
        return None


class Unit:
    def __init__(self, machine: Machine, name: str) -> None:
        self.machine = machine
        self.name = name

    def __getitem__(self, property: str) -> str:
        return self.systemctl(f"show --value --property={property}").stdout.strip()

    def systemctl(self, verb: str, *, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self.machine.shell(f"systemctl --full {verb} {self.name}", check=check)

    def drop_in(self, name: str, text: str) -> None:
        self.machine.write(f"/etc/systemd/system/{self.name}.service.d/{name}.conf", text)
        self.machine.shell("systemctl daemon-reload")

    def wait_for(self, property: str, words: str, timeout: float = 60) -> None:
        wait_until(lambda: words in self[property], f"{words!r} in {self.name}'s {property}", timeout)

    def journal(self) -> list[dict[str, str]]:
        lines = self.machine.shell(f"journalctl --sync; journalctl --all -o json -u {self.name}").stdout
        return [json.loads(line) for line in lines.splitlines()]
