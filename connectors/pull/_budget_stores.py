"""Where budgets are kept, so that daemons share them: in a file on one host, in Redis between hosts."""

import asyncio
import fcntl
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from connectors.pull._budget import FORGOTTEN_AFTER
from connectors.pull._reply import LONGEST_PAUSE

if TYPE_CHECKING:
    from redis.asyncio import Redis

Change = Callable[[bytes, float], bytes]
"""Maps the stored state and the time to the new state. May be called again after a write conflict."""

_RECORD = 512


class BudgetStore(Protocol):
    async def update(self, key: str, change: Change) -> None: ...

    async def aclose(self) -> None: ...


class FileStore:
    def __init__(self, folder: Path | None) -> None:
        # Unlike /tmp, /dev/shm is the same for all systemd units.
        self._folder = folder or Path("/dev/shm")

    def __str__(self) -> str:
        return str(self._folder)

    async def update(self, key: str, change: Change) -> None:
        path = self._folder / f"doorstep-{os.geteuid()}-{key}"
        file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
        try:
            if os.fstat(file).st_uid != os.geteuid():
                raise PermissionError(f"{path} belongs to another user")
            while not _try_lock(file):
                await asyncio.sleep(0.001)
            os.pwrite(file, change(os.pread(file, _RECORD, 0), time.time()).ljust(_RECORD), 0)
        finally:
            os.close(file)

    async def aclose(self) -> None:
        pass


class RedisStore:
    def __init__(self, url: str) -> None:
        self._url = url
        self._redis: Redis | None = None

    def __str__(self) -> str:
        return "Redis"

    async def update(self, key: str, change: Change) -> None:
        from redis.asyncio import Redis

        name = f"doorstep:budget:{key}"

        async def attempt(pipeline: Any) -> None:
            # Use Redis's clock, which all hosts share.
            seconds, microseconds = await pipeline.time()
            state = change(await pipeline.get(name) or b"", seconds + microseconds / 1e6)
            pipeline.multi()
            pipeline.set(name, state, ex=int(FORGOTTEN_AFTER + LONGEST_PAUSE))

        self._redis = self._redis or Redis.from_url(self._url)
        await self._redis.transaction(attempt, name)

    async def aclose(self) -> None:
        if self._redis:
            await self._redis.aclose()


def _try_lock(file: int) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
