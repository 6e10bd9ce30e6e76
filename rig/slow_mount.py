"""A folder that is slow, or hangs, for the processes that are given `env`. It needs a C compiler."""

from pathlib import Path

from rig.preload import build_library


class SlowMount:
    def __init__(self, path: Path, scratch: Path, delay: float) -> None:
        """`delay` is added to each call, and to each hundred names of a listing."""
        library = build_library(Path(__file__).with_suffix(".c"), scratch)
        self._hangs = scratch / "mount-hangs"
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
