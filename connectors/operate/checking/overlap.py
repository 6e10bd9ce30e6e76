"""Finds configs that clash: one removes what another has yet to read, or takes its name or its port."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path

from connectors.contract import BaseConnector, SettingError, connector_class
from connectors.operate import fleet
from connectors.runtime.settings import HttpSettings, Location, Settings, load_part, load_settings
from gateway_client.config import Address, ConfigError


def clashes(ours: Settings, others: Mapping[Path, Settings]) -> Iterator[SettingError]:
    connector = connector_class(ours.source.type)
    for config, theirs in others.items():
        # Sharing a state directory is a clash that is reported separately.
        if _same(ours.state_path, theirs.state_path):
            continue
        is_alike = theirs.source.type == ours.source.type
        if clash := is_alike and connector.clash(ours.source, theirs.source, str(config)):
            yield clash
        for one, other in product(ours.all_sinks, theirs.all_sinks):
            judge = one.manifest is other.manifest and one.manifest.clash
            if clash := judge and judge(one.setup, other.setup, str(config)):
                yield clash


def beside(config: Path, ours: Settings) -> dict[Path, Settings]:
    """The valid configs in the same folder. Empty if this connector's types never clash."""
    found = {}
    sinks_can_clash = any(sink.manifest.clash for sink in ours.all_sinks)
    if sinks_can_clash or connector_class(ours.source.type).clash is not BaseConnector.clash:
        with suppress(ConfigError):
            for other in fleet.in_folder(config.parent):
                with suppress(ConfigError):  # Checking that config reports its errors.
                    found[other] = load_settings(
                        other, only_type=None if sinks_can_clash else ours.source.type
                    )
    return found


def port_clash(config: Path, ours: Settings) -> SettingError | None:
    """An error if another config in the folder, the local door's included, listens on the same port."""
    if not ours.http.listen:
        return None
    addresses = {}
    with suppress(ConfigError):
        for other in fleet.in_folder(config.parent):
            with suppress(ConfigError):  # Checking that config reports its errors.
                if not _same(other, config) and (address := _address_of(other)):
                    addresses[other] = address
    return fleet.port_clashes(addresses | {config: ours.http.listen}).get(config)


def state_clash(config: Path, ours: Settings) -> SettingError | None:
    others = fleet.state_paths(path for path in fleet.in_folder(config.parent) if path != config)
    return fleet.clashes_among(others | {config: ours.state_path}).get(config)


class _Listening(Location):
    """Only `[http]`, since the rest of another config may be invalid or unreadable."""

    http: HttpSettings = HttpSettings()


def _address_of(config: Path) -> Address | None:
    if fleet.is_local_door(config):
        from gateway_client import local_door

        return local_door.load_settings(config).listen
    return load_part(_Listening, config).http.listen


def _same(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)
