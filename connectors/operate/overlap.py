"""Configs of which one can remove, at their source, what another has yet to read."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from connectors.contract import BaseConnector, SettingError, connector_class
from connectors.operate import fleet
from connectors.runtime.settings import Settings, load_settings
from gateway_client.config import ConfigError


def clashes(ours: Settings, others: Mapping[Path, Settings]) -> Iterator[SettingError]:
    connector = connector_class(ours.source.type)
    for config, theirs in others.items():
        # Two with one state directory cannot run side by side, which is reported by itself.
        if theirs.source.type != ours.source.type or _same(ours.state_path, theirs.state_path):
            continue
        if clash := connector.clash(ours.source, theirs.source, str(config)):
            yield clash


def beside(config: Path, ours: Settings) -> dict[Path, Settings]:
    """The usable configs in the same folder, if this kind of source can clash at all."""
    found = {}
    if connector_class(ours.source.type).clash is not BaseConnector.clash:
        with suppress(ConfigError):
            for other in fleet.in_folder(config.parent):
                with suppress(ConfigError):  # A check of that one reports it.
                    found[other] = load_settings(other, only_type=ours.source.type)
    return found


def _same(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)
