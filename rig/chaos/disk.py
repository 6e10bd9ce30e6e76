"""A state directory whose disk can be filled."""

import os
import resource
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

MIB = 1024 * 1024


class Disk:
    """A small tmpfs where this user may mount one. Elsewhere, a limit on file size stands in for it."""

    def __init__(self, folder: Path, size: int = 48 * MIB) -> None:
        folder.mkdir()
        self.folder = folder
        self._ballast = folder / "ballast"
        mount = ["mount", "-t", "tmpfs", "-o", f"size={size}", "doorstep-chaos", str(folder)]
        self.mounted = os.geteuid() == 0 and subprocess.run(mount, capture_output=True).returncode == 0

    @contextmanager
    def full(self, pid: int) -> Iterator[None]:
        with self.leaving(0) if self.mounted else _no_file_may_grow(pid):
            yield

    @contextmanager
    def leaving(self, room: int) -> Iterator[None]:
        """Only `room` bytes are free, for every process. This has no stand-in: it needs the tmpfs."""
        self.fill(room)
        yield
        self._ballast.unlink(missing_ok=True)

    def fill(self, room: int = 0) -> None:
        if not self.mounted:
            return
        with self._ballast.open("ab", buffering=0) as file, suppress(OSError):
            while (spare := shutil.disk_usage(self.folder).free - room) > 0:
                file.write(bytes(min(spare, MIB)))

    def close(self) -> None:
        if self.mounted:
            subprocess.run(["umount", "--lazy", self.folder], check=True)


@contextmanager
def _no_file_may_grow(pid: int) -> Iterator[None]:
    usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    yield
    with suppress(ProcessLookupError):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
