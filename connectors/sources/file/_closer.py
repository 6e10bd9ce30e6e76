"""Closes deleted files away from the event loop.

Unlinking an open file only removes its name, which is all that settling needs. The last close frees its
blocks, and may wait for the disk.
"""

import asyncio
import os
from contextlib import suppress

_GATHER = 0.005
_MOST_WAITING = 64
"""Past this many, the caller closes its own. As many again may be with the thread."""


class Closer:
    def __init__(self) -> None:
        self._waiting: list[int] = []
        self._task: asyncio.Task[None] | None = None

    def close(self, descriptor: int) -> None:
        if len(self._waiting) >= _MOST_WAITING:
            return _close_all([descriptor])
        self._waiting.append(descriptor)
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._close_waiting())
        return None

    async def aclose(self) -> None:
        if self._task:
            await self._task

    async def _close_waiting(self) -> None:
        await asyncio.sleep(_GATHER)
        while self._waiting:
            batch, self._waiting = self._waiting, []
            try:
                await asyncio.to_thread(_close_all, batch)
            except (RuntimeError, MemoryError):  # No thread could be started.
                _close_all(batch)


def _close_all(descriptors: list[int]) -> None:
    """Empties the list: work whose thread failed to start may still run, and must close nothing twice."""
    with suppress(IndexError):
        while True:
            with suppress(OSError):
                os.close(descriptors.pop())
