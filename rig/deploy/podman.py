"""Podman with a store of its own, on a host that has no init system and no registry."""

import subprocess
from pathlib import Path

from rig.deploy.supplies import CHECKOUT, run

IMAGE = "localhost/doorstep"
_BASE = "localhost/base"
_RUN_OPTIONS = ["--pull=never", "--network=host", "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]


class Podman:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._command = [
            *("podman", "--storage-driver=vfs", "--runtime=runc", "--cgroup-manager=cgroupfs"),
            *("--events-backend=file", f"--root={folder}/store", f"--runroot={folder}/run"),
        ]

    def __call__(self, *arguments: str | Path, check: bool = True) -> subprocess.CompletedProcess[str]:
        return run(*self._command, *arguments, check=check)

    def build(self, base: Path) -> None:
        """Builds the Containerfile on the root file system `base`."""
        archive = self._folder / "base.tar"
        run("tar", "--directory", base, "--create", "--file", archive, ".")
        self("import", archive, _BASE)
        archive.unlink()
        options = ["--isolation=chroot", "--format=docker", "--layers=false", f"--build-arg=BASE={_BASE}"]
        self("build", *options, f"--tag={IMAGE}", CHECKOUT)

    def start(self, *options: str, command: tuple[str, ...] = (), image: str = IMAGE) -> "Container":
        started = self("run", "--detach", "--log-driver=k8s-file", *_RUN_OPTIONS, *options, image, *command)
        return Container(self, started.stdout.strip())


class Container:
    def __init__(self, podman: Podman, name: str) -> None:
        self._podman = podman
        self._name = name

    def __getitem__(self, field: str) -> str:
        return self.do("inspect", f"--format={{{{.{field}}}}}").stdout.strip()

    def do(self, *verb: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self._podman(*verb, self._name, check=check)

    def exec(self, *command: str) -> subprocess.CompletedProcess[str]:
        return self._podman("exec", self._name, *command, check=False)

    @property
    def log(self) -> str:
        return self.do("logs").stderr

    def close(self) -> None:
        self.do("rm", "--force", "--time=0", "--volumes")
