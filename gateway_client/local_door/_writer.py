"""Group commit: whatever has queued up is written together, off the event loop, and synced once."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from gateway_client.local_door._rejection import RejectionError

Result = TypeVar("Result")


class _Job(NamedTuple):
    write: Callable[[sqlite3.Connection], Any]
    small: bool
    done: asyncio.Future[Any]


class Writer:
    def __init__(self, db: sqlite3.Connection, path: Path) -> None:
        self._db = db
        self._path = path
        self._inode = path.stat().st_ino
        self._waiting: list[_Job] = []
        self._draining: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._draining:
            self._draining.cancel()
        self._thread.shutdown()

    async def commit(self, write: Callable[[sqlite3.Connection], Result], *, small: bool = False) -> Result:
        """Run `write` in a transaction, and return its result once that is on the disk."""
        done: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Job(write, small, done))
        self._draining = self._draining or asyncio.create_task(self._drain())
        return await done

    async def _drain(self) -> None:
        while self._waiting:
            jobs, self._waiting = self._waiting, []
            if len(jobs) == 1 and jobs[0].small:
                # Nobody else is waiting, and waking the thread would cost more than the sync does.
                results = self._transact(jobs)
            else:
                results = await asyncio.wrap_future(self._thread.submit(self._transact, jobs))
            _resolve(jobs, results)
        self._draining = None

    def _transact(self, jobs: list[_Job]) -> list[Any] | str:
        """Each job's result, or the reason why the whole transaction failed."""
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                results = [job.write(self._db) for job in jobs]
            # A deleted file still accepts writes, which would be lost when the process ends.
            if self._is_orphaned():
                return f"The store {self._path} was removed or replaced. Restart the door."
        except Exception as error:  # Any failure must be answered, or every later request would hang.
            return f"The door cannot write to {self._path} ({error}). Free some space, or mend the disk."
        return results

    def _is_orphaned(self) -> bool:
        try:
            return self._path.stat().st_ino != self._inode
        except FileNotFoundError:
            return True


def _resolve(jobs: list[_Job], results: list[Any] | str) -> None:
    for index, job in enumerate(jobs):
        if job.done.cancelled():
            continue
        if isinstance(results, str):
            job.done.set_exception(RejectionError(503, results))
        else:
            job.done.set_result(results[index])
