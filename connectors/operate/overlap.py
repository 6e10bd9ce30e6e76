"""Configs that harm each other: one removes what another has yet to read, or takes its table's name."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from connectors.contract import BaseConnector, SettingError, connector_class
from connectors.operate import fleet
from connectors.runtime.logs import make_log
from connectors.runtime.settings import Settings, load_settings
from connectors.sinks.extract.settings import NAME_CLASH_REMEDY
from gateway_client.config import ConfigError


def clashes(ours: Settings, others: Mapping[Path, Settings]) -> Iterator[SettingError]:
    connector = connector_class(ours.source.type)
    for config, theirs in others.items():
        # Two with one state directory cannot run side by side, which is reported by itself.
        if _same(ours.state_path, theirs.state_path):
            continue
        is_alike = theirs.source.type == ours.source.type
        if clash := is_alike and connector.clash(ours.source, theirs.source, str(config)):
            yield clash
        is_beside = ours.extract and theirs.extract and _same(ours.extract.dir, theirs.extract.dir)
        if both := is_beside and ", ".join(sorted(_tables(ours) & _tables(theirs))):
            cause = f"{config} publishes {both} too, and a reader shows only one table of a name"
            yield SettingError(cause, NAME_CLASH_REMEDY, key="extract.dir")


def beside(config: Path, ours: Settings) -> dict[Path, Settings]:
    """The usable configs in the same folder, if this one can clash at all."""
    found = {}
    if ours.extract or connector_class(ours.source.type).clash is not BaseConnector.clash:
        with suppress(ConfigError):
            for other in fleet.in_folder(config.parent):
                with suppress(ConfigError):  # A check of that one reports it.
                    found[other] = load_settings(other, only_type=None if ours.extract else ours.source.type)
    return found


def _tables(settings: Settings) -> set[str]:
    from connectors.sinks.extract.sink import ExtractSink  # Late, since it imports DuckDB.

    assert settings.extract
    log = make_log(settings.name, silent=True)
    return set(ExtractSink(settings.extract, settings.name, settings.source, settings.state_path, log).tables)


def _same(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)
