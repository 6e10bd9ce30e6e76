"""A connector's name, and where its state is."""

import os
from pathlib import Path

import platformdirs
from pydantic import (
    ConfigDict,
    Field,
    field_validator,
)

from connectors.runtime.service import given_state_directory
from connectors.runtime.settings.cluster import ClusterSettings
from gateway_client.config import (
    ConfigPath,
    Section,
    SettingError,
)

SHARED_STATE_MARK = ".one-for-each-connector"
"""`doorstep run FOLDER` leaves this file in $STATE_DIRECTORY, to say that each connector has a subfolder."""


class Location(Section):
    """Enough to find a connector's state, for a user who may not read its secrets or its source."""

    model_config = ConfigDict(extra="ignore")

    name: str
    """The connector's name. Default: the config file's name without its ending."""
    state_dir: ConfigPath | None = None
    """Its state. Default: `$STATE_DIRECTORY`; else `/var/lib/doorstep/NAME` for `/etc/doorstep/NAME.toml`;
    else `doorstep/NAME` in the user's state folder."""
    cluster: ClusterSettings = Field(default_factory=ClusterSettings)

    @property
    def state_path(self) -> Path:
        from_systemd = given_state_directory()
        if from_systemd and os.path.exists(os.path.join(from_systemd, SHARED_STATE_MARK)):
            from_systemd = os.path.join(from_systemd, self.name)
        default = from_systemd or platformdirs.user_state_path("doorstep") / self.name
        return Path(self.state_dir or default).absolute()

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not name.strip(". ") or "/" in name or not name.isprintable() or len(name.encode()) > 200:
            raise SettingError("cannot name a folder", 'Choose a short name without "/", such as "orders".')
        return name
