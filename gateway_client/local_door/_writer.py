"""Group commit: one thread writes whatever has queued up, and syncs it once."""

import asyncio
import queue
import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from gateway_client.local_door._rejection import RejectionError

Result = TypeVar("Result")


class _Job(NamedTuple):
    write: Callable[[sqlite3.Connection], Any]
    done: asyncio.Future[Any]


class Writer:
    def __init__(self, db: sqlite3.Connection, path: Path) -> None:
        self._db = db
        self._path = path
        self._inode = path.stat().st_ino
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="door-writer")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._jobs.put(None)
        self._thread.join()

    async def commit(self, write: Callable[[sqlite3.Connection], Result]) -> Result:
        """Run `write` in a transaction, and return its result once that is on the disk."""
        done: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._jobs.put(_Job(write, done))
        return await done

    def _run(self) -> None:
        while self._commit_next_group():
            pass

    def _commit_next_group(self) -> bool:
        taken = [self._jobs.get()]
        taken += [self._jobs.get() for _ in range(self._jobs.qsize())]
        if jobs := [job for job in taken if job]:
            jobs[0].done.get_loop().call_soon_threadsafe(_resolve, jobs, self._transact(jobs))
        return len(jobs) == len(taken)

    def _transact(self, jobs: list[_Job]) -> list[Any] | str:
        """Each job's result, or the reason why none of them counts."""
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                results = [job.write(self._db) for job in jobs]
            # A deleted file goes on taking writes, which would vanish with the process.
            if self._is_orphaned():
                return f"The store {self._path} was removed or replaced. Restart the door."
        except Exception as error:  # The thread must outlive any failure, or every request would hang.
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
