"""Several configs on one host: finding them in a folder, and what they must not share."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from connectors.runtime.settings import ENV_PREFIX, locate
from connectors.runtime.settings.config_files import ConfigFiles, files_extended_by
from gateway_client.config import Address, ConfigError, SettingError, read_toml

_LOCAL_DOOR_KEYS = {"credentials", "flows_dir", "data_dir"}
_EVERY_INTERFACE = {"0.0.0.0", "::"}


def configs_in(paths: Iterable[Path]) -> list[Path]:
    """The configs at these paths, without duplicates. A folder stands for the configs directly in it."""
    found: dict[str, Path] = {}
    for path in paths:
        for config in _listed(path) if os.path.isdir(path) else [path]:
            found.setdefault(os.path.abspath(config), config)
    return list(found.values())


def in_folder(folder: Path) -> list[Path]:
    """A folder's `*.toml`, except hidden files and shared bases. Broken links stay, to be reported."""
    try:
        named = [path for path in folder.iterdir() if path.suffix.lower() == ".toml" and path.name[0] != "."]
    except OSError as error:
        raise ConfigError(f"cannot list {folder} ({error.strerror}). Let this user read it.") from None
    configs = sorted(path for path in named if os.path.isfile(path) or not os.path.exists(path))
    shared = _only_extended(configs)
    return [config for config in configs if os.path.realpath(config) not in shared]


def _only_extended(configs: Iterable[Path]) -> set[str]:
    """The real paths of the bases that other configs extend, and that have no `[source]` to run."""
    shared = set()
    for base in {base for config in configs for base in files_extended_by(config)}:
        with suppress(ConfigError):
            if os.path.isfile(base) and "source" not in ConfigFiles.read(Path(base), ENV_PREFIX).values():
                shared.add(base)
    return shared


def connectors_in(paths: Iterable[Path]) -> list[Path]:
    configs = configs_in(paths)
    if connectors := connectors_among(configs):
        return connectors
    raise ConfigError(f"{configs[0]} is the local door's config. Name a connector's, or a folder with some.")


def connectors_among(configs: Iterable[Path]) -> list[Path]:
    return [config for config in configs if not is_local_door(config)]


def is_local_door(config: Path) -> bool:
    """Recognises the local door's config by its keys, since it may have any name."""
    try:
        keys = read_toml(config).keys()
    except ConfigError:
        return False
    return bool(keys & _LOCAL_DOOR_KEYS) and not keys & {"source", "door", "extract", "sinks", "extends"}


def state_clashes(configs: Iterable[Path]) -> dict[Path, SettingError]:
    """The configs whose state directory is also an earlier one's."""
    return clashes_among(state_paths(configs))


def state_paths(configs: Iterable[Path]) -> dict[Path, Path]:
    states = {}
    for config in configs:
        with suppress(ConfigError):  # The command that loads this config reports it.
            states[config] = locate(config).state_path
    return states


def clashes_among(states: Mapping[Path, Path]) -> dict[Path, SettingError]:
    owners: dict[str, Path] = {}
    clashes = {}
    for config, state in states.items():
        real = os.path.realpath(state)
        if (owner := owners.setdefault(real, config)) != config:
            clashes[config] = SettingError(
                f"{real} is also the state directory of {owner}, so only one of them can run",
                "Give each its own name or state_dir.",
                key="state_dir",
            )
    return clashes


def port_clashes(addresses: Mapping[Path, Address]) -> dict[Path, SettingError]:
    """The configs that would listen where an earlier one does."""
    return {
        config: SettingError(f"{other} listens on port {ours.port} too", "Give each its own port.")
        for (other, theirs), (config, ours) in combinations(addresses.items(), 2)
        if ours.port == theirs.port != 0 and _overlap(ours.host, theirs.host)
    }


def _overlap(*hosts: str) -> bool:
    distinct = {"127.0.0.1" if host == "localhost" else host for host in hosts}
    return len(distinct) == 1 or bool(distinct & _EVERY_INTERFACE)


def _listed(folder: Path) -> list[Path]:
    if configs := in_folder(folder):
        return configs
    raise ConfigError(f"{folder} holds no NAME.toml. Write one with `doorstep init`, or name another folder.")
