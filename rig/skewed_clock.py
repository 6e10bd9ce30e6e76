"""A wall clock that is wrong, for the processes that are given `env`. It needs a C compiler."""

import struct
from pathlib import Path

from rig.preload import build_library


class SkewedClock:
    def __init__(self, scratch: Path) -> None:
        self._offset = scratch / "clock-offset"
        self._offset.write_bytes(bytes(8))
        library = build_library(Path(__file__).with_suffix(".c"), scratch)
        self.env = {"LD_PRELOAD": str(library), "SKEWED_CLOCK": str(self._offset)}

    def set(self, seconds_ahead: int) -> None:
        """A process that is running sees it jump."""
        with self._offset.open("r+b") as file:
            file.write(struct.pack("q", seconds_ahead))
