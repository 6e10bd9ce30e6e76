"""The file source: a directory on this machine."""

import asyncio
import os
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from connectors.contract import Context, FileInfo, Folder, Manifest, SettingError, Stage, Verdict, register
from connectors.folders import FolderConnector, FolderSettings
from connectors.folders._access import cause_of
from connectors.folders._open_file import OpenFile
from connectors.folders._reach import Reach
from connectors.folders._workers import Workers
from connectors.sources.file._closer import Closer
from connectors.sources.file._local_file import LocalFile
from connectors.sources.file._local_folder import LocalFolder
from connectors.sources.file._neighbours import Neighbours
from connectors.sources.file._settings import FileSettings

_CLOSING_DEADLINE = 1.0
_NAMES_IN_A_TIMEOUT = 1000


@register
class FileConnector(FolderConnector[FileSettings]):
    manifest = Manifest(type="file", title="Directory", config=FileSettings)

    def __init__(self, settings: FileSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._workers = Workers(settings.connections, settings.timeout)
        self._neighbours = Neighbours(settings, context)
        self._state = str(context.scratch.parent)
        self._is_checked = False

    @staticmethod
    def clash(ours: FolderSettings, theirs: FolderSettings, whose: str) -> SettingError | None:
        with suppress(OSError):
            here, there = os.path.realpath(ours.path), os.path.realpath(theirs.path)
            return Reach.clash_between(
                ours, here, theirs, here if ours.path.samefile(there) else there, whose
            )
        return None

    def make_folder(self) -> Folder:
        return LocalFolder(self._workers)

    def open_file(self, name: str, info: FileInfo) -> OpenFile:
        return LocalFile(self.settings.path_of(name), info, self._workers, self._closer)

    def state_path(self) -> str:
        return self._state

    async def prepare(self) -> None:
        if not self._is_checked:
            await self._workers.run(self._make_ready, calls=20)
            self._is_checked = True
        await self._workers.run(self._neighbours.join, calls=2)
        if warning := self._neighbours.take_warning():
            self.context.log.warning("sharing_unknown", detail=warning)

    async def aclose(self) -> None:
        await super().aclose()
        if "_closer" in vars(self):
            self._closer.stop()
        with suppress(TimeoutError, RuntimeError):
            await asyncio.wait_for(self._workers.run(self._neighbours.leave), _CLOSING_DEADLINE)
        self._workers.close()

    async def check_connection(self) -> list[Stage]:
        stages = [Stage("reachable", Verdict.PASSED, self.settings.location)]
        try:
            await self._workers.run(self._check_rights)
            stages.append(Stage("rights", Verdict.PASSED, f"enough to {self.settings.after} files"))
        except SettingError as error:
            stages.append(Stage("rights", Verdict.FAILED, error.cause, error.remedy))
        except TimeoutError as error:
            detail = f"{self.settings.location}: {cause_of(error)}"
            return [Stage("reachable", Verdict.FAILED, detail, f"{self.settings.outage_remedy}.")]
        stages += await self._workers.run(lambda: [*self._neighbours.stages()])
        return stages + await self.listing_stages("files")

    async def unreadable(self, names: list[str]) -> list[str]:
        def among(batch: list[str]) -> list[str]:
            return [name for name in batch if not os.access(self.settings.path_of(name), os.R_OK)]

        batches = [names[at : at + 100] for at in range(0, len(names), 100)]
        timeouts = 1 + len(names) / _NAMES_IN_A_TIMEOUT
        jobs = (
            self._workers.run(partial(among, batch), calls=len(batch), timeouts=timeouts) for batch in batches
        )
        return [name for found in await asyncio.gather(*jobs) for name in found]

    @cached_property
    def _closer(self) -> Closer:
        return Closer(self._workers)

    def _make_ready(self) -> None:
        if self.settings.archive:
            with suppress(OSError):
                self.settings.archive.base.mkdir(exist_ok=True)
        self._check_rights()

    def _check_rights(self) -> None:
        settings = self.settings
        if os.path.realpath(self._state) == os.path.realpath(settings.path):
            raise SettingError("is also the state directory", "Give state_dir its own.", key="source.path")
        target = settings.archive and settings.archive.base
        for key, path in (("state_dir", self._state), ("source.move_to", target)):
            if path and settings.recursive and _is_below_by_a_link(Path(path), settings.path):
                remedy = "Write the two paths alike, so that it can be told from the other subfolders."
                raise SettingError("lies below source.path, by way of a link", remedy, key=key)
        for key, folder in (("path", settings.path), ("move_to", target)):
            if folder and not folder.exists():
                folder = folder.parent
            if folder and settings.after != "keep" and not os.access(folder, os.W_OK | os.X_OK):
                raise SettingError(
                    f"this user may not write in {folder}, so it cannot {settings.after} files",
                    'Grant that (under systemd, also in ReadWritePaths=), or set after = "keep".',
                    key=f"source.{key}",
                )


def _is_below_by_a_link(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve()) and not path.is_relative_to(folder)
