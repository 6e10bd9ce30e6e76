"""The `[source]` table of the file source."""

import os
from typing import Self

from pydantic import ValidationInfo, model_validator

from connectors.contract import SettingError
from connectors.folders._settings import FolderSettings


class FileSettings(FolderSettings):
    @model_validator(mode="after")
    def _check_path(self, info: ValidationInfo) -> Self:
        try:
            os.scandir(self.path).close()
        except OSError as error:
            raise SettingError(
                f"cannot read the directory {self.path} ({error.strerror})",
                "Create or mount it, let this user read it, or correct the path.",
                key="path",
            ) from None
        config_folder = (info.context or {}).get("folder")
        if config_folder and self.path.samefile(config_folder) and self.include == ["*"]:
            raise SettingError(
                "is the folder of this config, which would be sent with any token beside it",
                "Use another directory, or set include.",
                key="path",
            )
        return self

    @model_validator(mode="after")
    def _check_move_to(self) -> Self:
        target = self.archive and self.archive.base
        if self.after == "move" and not target:
            raise SettingError("is missing", 'With after = "move", say where to.', key="move_to")
        if target and self.after != "move":
            raise SettingError("has no effect", 'Set after = "move", or remove it.', key="move_to")
        if self.move_to and os.path.realpath(self.move_to) == os.path.realpath(self.path):
            raise SettingError("is the directory being polled", "Choose another.", key="move_to")
        if target and not os.path.isdir(target if os.path.lexists(target) else target.parent):
            raise SettingError(
                f"{target} is not a directory", "Create it, or correct the path.", key="move_to"
            )
        return self
