"""A folder that is slow, or hangs, for the processes that are given `env`. It needs a C compiler."""

import subprocess
from pathlib import Path

from rig.waiting import TIMEOUT


class SlowMount:
    def __init__(self, path: Path, scratch: Path, delay: float) -> None:
        """`delay` is added to each call, and to each hundred names of a listing."""
        library, self._hangs = scratch / "slow_mount.so", scratch / "mount-hangs"
        source = Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-shared", "-fPIC", "-O2", "-o", library, source], check=True, timeout=TIMEOUT)
        self.env = {
            "LD_PRELOAD": str(library),
            "SLOW_MOUNT_PATH": str(path),
            "SLOW_MOUNT_MICROSECONDS": str(round(delay * 1e6)),
            "SLOW_MOUNT_HANGS": str(self._hangs),
        }

    def hang(self) -> None:
        self._hangs.touch()

    def resume(self) -> None:
        self._hangs.unlink()
