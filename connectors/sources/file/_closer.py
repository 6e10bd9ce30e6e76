"""Closes deleted files away from the event loop.

Unlinking an open file only removes its name, which is all that settling needs. The last close frees its
blocks, and may wait for the disk.
"""

import asyncio
import os
from contextlib import suppress

_GATHER = 0.01
_MOST_WAITING = 128


class Closer:
    def __init__(self) -> None:
        self._waiting: list[int] = []

    def close(self, descriptor: int) -> None:
        pass
