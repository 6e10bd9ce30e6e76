"""The `[source]` table of the file source."""

import os
import threading
from pathlib import Path
from typing import ClassVar, Self

from pydantic import ValidationInfo, model_validator

from connectors.contract import ConfigPath, SettingError
from connectors.folders import FolderSettings

_CHECK_DEADLINE = 3.0


class FileSettings(FolderSettings):
    has_stamps: ClassVar[bool] = True
    outage_remedy: ClassVar[str] = "Mount it again, or let this user read it"

    path: ConfigPath
    """The directory to poll. It must be readable at the start."""
    move_to: ConfigPath | None = None
    """The folder where `after = "move"` puts files. It is created if its parent exists. A template, as in
    `archive/{date}`."""

    @property
    def location(self) -> str:
        return str(self.path)

    @model_validator(mode="after")
    def _check_places(self, info: ValidationInfo) -> Self:
        """Runs on a thread: a hung mount is an outage for the daemon to report, not a bad config."""
        faults: list[SettingError] = []

        def check() -> None:
            try:
                self._check_path((info.context or {}).get("folder"))
                self._check_move_to()
            except SettingError as error:
                faults.append(error)

        (thread := threading.Thread(target=check, daemon=True)).start()
        thread.join(_CHECK_DEADLINE)
        if faults:
            raise faults[0]
        return self

    def _check_path(self, config_folder: Path | None) -> None:
        try:
            os.scandir(self.path).close()
        except OSError as error:
            raise SettingError(
                f"cannot read the directory {self.path} ({error.strerror})",
                "Create or mount it, let this user read it, or correct the path.",
                key="path",
            ) from None
        if config_folder and self.include == ["*"]:
            read = (config_folder, *(config_folder.resolve().parents if self.recursive else ()))
            if any(map(self.path.samefile, read)):
                raise SettingError(
                    "is the folder of this config, or holds it, which would be sent with any token beside it",
                    "Use another directory, or set include.",
                    key="path",
                )

    def _check_move_to(self) -> None:
        if not (self.archive and self.move_to):
            return
        target = self.archive.base
        if os.path.realpath(self.move_to) == os.path.realpath(self.path):
            raise SettingError("is the directory being polled", "Choose another.", key="move_to")
        if not os.path.isdir(target if os.path.lexists(target) else target.parent):
            raise SettingError(
                f"{target} is not a directory", "Create it, or correct the path.", key="move_to"
            )
