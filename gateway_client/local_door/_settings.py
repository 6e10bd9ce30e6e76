"""The local door's config file."""

import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, SecretStr, model_validator
from pydantic_settings import NoDecode

from gateway_client.config import Address, ConfigPath, Period, Section, SettingError, TextList, load

ENV_PREFIX = "DOORSTEP_LOCAL_DOOR_"


class Credential(Section):
    name: str = Field(min_length=1)
    """How messages and events name the caller."""
    token: SecretStr | None = None
    """The bearer token."""
    token_file: ConfigPath | None = None
    """A file that holds it, read again when it changes."""
    rate: float | None = Field(default=None, ge=0.001, allow_inf_nan=False)
    """Messages a second. Default: no limit."""
    flows: TextList | None = None
    """The flows that it may post to. Default: all."""

    @model_validator(mode="after")
    def _check_token(self) -> Self:
        if self.token is None and self.token_file is None:
            raise SettingError("is missing", "Add token_file, or token.", key="token_file")
        return self


class JournalSettings(Section):
    retention: Period = 7 * 24 * 3600
    """How long an event is kept."""
    mask: TextList = Field(default_factory=list)
    """JSON keys whose values are replaced before an event is stored."""


class _Keys(Section):
    """The settings without checks of tokens or flows, since reading the store needs neither."""

    listen: Annotated[Address, NoDecode] = Field(default="127.0.0.1:8080")  # type: ignore[assignment]
    """Where to listen. Port 0 takes a free one."""
    data_dir: ConfigPath = Path("door-data")
    """The folder of the store."""
    flows_dir: ConfigPath = Path("flows")
    """The folder of the flow files."""
    request_timeout: Period = 60
    """How long a request's headers, and then its body, may take to arrive."""
    journal: JournalSettings = Field(default_factory=JournalSettings)
    credentials: list[Any] = Field(default_factory=list)


class LocalDoorSettings(_Keys):
    credentials: list[Credential] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check_flows_dir(self) -> Self:
        if not os.path.isdir(self.flows_dir):
            raise SettingError(
                f"{self.flows_dir} is not a directory",
                "Create it and put a NAME.md in it for each flow, or correct the path.",
                key="flows_dir",
            )
        return self

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        if not self.credentials:
            raise SettingError(
                "there are none, so nobody could post",
                "Add a [[credentials]] table with a name and a token_file.",
                key="credentials",
            )
        for what, values in (
            ("name", [credential.name for credential in self.credentials]),
            ("token", [credential.secret("token") for credential in self.credentials]),
        ):
            if len(set(values)) < len(values):
                raise SettingError(f"two have the same {what}", "Give each its own.", key="credentials")
        return self


def load_settings(path: Path) -> LocalDoorSettings:
    return load(LocalDoorSettings, path, env_prefix=ENV_PREFIX)


def load_data_dir(path: Path) -> Path:
    return load(_Keys, path, env_prefix=ENV_PREFIX).data_dir
