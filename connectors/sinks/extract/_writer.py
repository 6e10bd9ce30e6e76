"""Stages and commits one change at a time, on a thread and within a deadline."""

import asyncio
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import duckdb

from connectors.contract import PermanentError
from connectors.sinks.extract._engine import Engine
from connectors.sinks.extract._folder import Change, Folder
from connectors.sinks.extract._versions import KEPT_FOR
from connectors.sinks.extract.settings import ExtractSettings

Stager = Callable[[Folder, Engine], list[Change]]

_INTERRUPT_EVERY = 0.1
_SCARCE = 0.05
"""With less than this share of the disk free, replaced versions are not kept."""


class Writer:
    def __init__(self, folder: Folder, settings: ExtractSettings, scratch: Path) -> None:
        self._folder = folder
        self._settings = settings
        self._scratch = scratch
        self._turn = asyncio.Lock()
        self._engine: Engine | None = None

    async def publish(self, stage: Stager) -> list[Change]:
        """The change is durable when this returns. If this raises, the extract has all of it or none."""
        async with self._turn:
            writing = asyncio.ensure_future(asyncio.to_thread(self._write, stage))
            try:
                return await asyncio.wait_for(asyncio.shield(writing), self._settings.timeout)
            except TimeoutError:
                raise OSError(f"it took over {self._settings.timeout:g} s; raise extract.timeout") from None
            finally:
                while not writing.done():
                    with suppress(duckdb.Error):  # The engine may have just been closed.
                        if self._engine:
                            self._engine.interrupt()
                    await asyncio.wait([writing], timeout=_INTERRUPT_EVERY)
                writing.exception()

    async def tidy(self) -> None:
        async with self._turn:
            await asyncio.to_thread(self._retire)

    def _write(self, stage: Stager) -> list[Change]:
        try:
            with suppress(duckdb.OutOfMemoryException):
                return self._attempt(stage, frugal=False)
            return self._attempt(stage, frugal=True)
        except duckdb.OutOfMemoryException:
            limit = self._settings.memory_limit.human_readable()
            raise PermanentError(f"it does not fit in {limit}; raise extract.memory_limit") from None
        except Exception:
            self._retire()
            raise

    def _attempt(self, stage: Stager, *, frugal: bool) -> list[Change]:
        folder = self._folder
        engine = self._engine = Engine(
            folder.staging, self._scratch, self._settings.memory_limit, frugal=frugal
        )
        try:
            folder.commit(changes := stage(folder, engine))
            return changes
        finally:
            engine.db.close()
            folder.clear_staging()

    def _retire(self) -> None:
        with suppress(OSError):
            disk = shutil.disk_usage(self._folder.data)
            self._folder.retire_versions(KEPT_FOR if disk.free > _SCARCE * disk.total else 0)
