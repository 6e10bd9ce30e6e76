"""Imports and builds before the fork what every connector needs, so that they share that memory."""

import mimetypes
from contextlib import suppress
from importlib import import_module
from itertools import chain
from pathlib import Path

from pydantic import BaseModel

from connectors.contract import sink_manifest
from connectors.runtime.arrivals import Watches
from connectors.runtime.notices.notifier import Told
from connectors.runtime.settings import ENV_PREFIX, model_for
from connectors.runtime.settings.config_files import ConfigFiles
from connectors.runtime.settings.sinks import SHORTHANDS
from connectors.runtime.snapshot import Snapshot
from connectors.runtime.totals import Totals
from connectors.runtime.version import installed_version
from gateway_client.config import secret_names, tables_in

_OF_THE_STATE: tuple[type[BaseModel], ...] = (Snapshot, Totals, Told, Watches)
_IMPORTED_LATE = ("httpcore", "anyio._backends._asyncio")
"""httpx imports these at its first request."""


def warm_up(config: Path) -> None:
    """Warms up for one config. It reads no secret and no source's folder, either of which might hang."""
    with suppress(Exception):  # The connector reports the error when it starts.
        files = ConfigFiles.read(config, ENV_PREFIX)
        values = files.values()
        settings = model_for(files, config)[1]
        secret_names(settings)
        for model in chain(tables_in(settings), _OF_THE_STATE):
            model.model_rebuild()
        for name in values.keys() & SHORTHANDS:
            sink_manifest(name)
        installed_version()
        if not mimetypes.inited:
            mimetypes.init()
        if values.get("notify", {}).get("urls_file"):
            import_module("connectors.runtime.notices.lookout")
            import_module("apprise").Apprise.instantiate("json://localhost")  # Loads Apprise's plugins.
        if values.get("cluster", {}).get("url_file"):
            import_module("connectors.runtime.cluster.replica")
        for module in _IMPORTED_LATE:
            import_module(module)
