"""How a type of sink makes itself known, and what each sink is built from."""

import builtins
import re
from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Generic, TypeVar

from connectors.contract._connector import SourceSettings
from connectors.contract._context import Log
from connectors.contract._sink import Sink
from gateway_client.config import Section, SettingError

SettingsT = TypeVar("SettingsT", bound=Section)


@dataclass(frozen=True, slots=True)
class SinkSetup(Generic[SettingsT]):
    settings: SettingsT
    type: str
    key: str
    """The sink's table in the config, such as `door` or `sinks.audit`."""
    connector: str
    """The connector's name."""
    source: SourceSettings
    window: int
    """How many messages the operator allows in flight."""
    placeholders: Collection[str]
    """The placeholders that the connector's messages can fill."""
    scratch: Path
    """A folder on disk for temporary files."""

    def reworded(self, advice: str) -> str:
        """Turns `door.url` into `sinks.orders.url`, so that advice names the key that the operator wrote."""
        keys = "|".join(builtins.type(self.settings).model_fields)
        return re.sub(rf"(?<![\w/.@-]){re.escape(self.type)}(?=\.({keys})\b)", self.key, advice)


@dataclass(frozen=True, slots=True)
class SinkManifest(Generic[SettingsT]):
    """A plugin passes one to `register_sink`, in a module that an entry point in `doorstep.sinks` names.

    register_sink(SinkManifest("shelf", "Shelf", ShelfSettings, lambda setup, log: Shelf(setup.settings)))
    """

    type: str
    title: str
    config: builtins.type[SettingsT]
    build: Callable[[SinkSetup[SettingsT], Log], Sink]
    """Must do no I/O, since `check` and `status` build sinks too."""
    _: KW_ONLY
    takes_tables: bool = False
    outage: str = "sink unavailable"
    """The state that the status shows while this sink is unavailable."""
    templates: Callable[[SettingsT], dict[str, str]] = lambda settings: {}
    """Returns the sink's settings that contain placeholders, by key."""
    check: Callable[[SinkSetup[SettingsT]], None] = lambda setup: None
    """Raises a `SettingError`, with a full key, if the sink does not suit this connector."""
    clash: Callable[[SinkSetup[SettingsT], SinkSetup[SettingsT], str], SettingError | None] | None = None
    """An error if two sinks of this type would harm each other. The string says where the second is set."""
