"""Closes files on a thread of its own, after they have been settled.

Unlinking an open file only removes its name, which is all that settling needs. The last close frees its
blocks, and may wait for the disk.
"""

import asyncio
from collections.abc import Callable

from connectors.folders._workers import Workers

_GATHER = 0.01
_MOST_WAITING = 128


class Closer:
    def __init__(self, workers: Workers) -> None:
        """`workers` is the folder's pool, used if the closer cannot start a thread of its own."""
        self._loop = asyncio.get_running_loop()
        self._workers, self._spare = Workers(1), workers
        self._gathered: list[Callable[[], None]] = []
        self._waiting = 0

    @property
    def has_room(self) -> bool:
        """If False, a file is closed as it is settled instead, which bounds the open descriptors."""
        return self._waiting < _MOST_WAITING

    def add(self, close: Callable[[], None]) -> None:
        if not self._gathered:
            self._loop.call_later(_GATHER, self._hand_over)
        self._gathered.append(close)
        self._waiting += 1

    def stop(self) -> None:
        self._hand_over()
        self._workers.close()

    def _hand_over(self) -> None:
        batch, self._gathered = self._gathered, []

        def close_all() -> None:
            for close in batch:
                close()

        def ended(future: asyncio.Future[None]) -> None:
            self._waiting -= len(batch)
            if future.exception():
                self._spare.run_unwatched(close_all)

        if batch:
            self._workers.run(close_all).add_done_callback(ended)
