"""A config with the files that it extends, and its variables."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from gateway_client import printable
from gateway_client.config import ConfigError, Inherited, read_toml

MOST_FILES = 32
VARIABLE = re.compile(r"\$\{([^{}\s]+)\}")
_NOT_EXPANDED = ("extends", "vars")


class Layer(NamedTuple):
    file: Path
    values: dict[str, Any]


@dataclass(frozen=True)
class ConfigFiles:
    """A config and its bases, as layers. `secrets` always means the names of the keys that hold a secret."""

    layers: Sequence[Layer]
    """A later layer overrides the earlier ones. The config itself is the last."""
    overrides: dict[str, str]
    """Variables set in the environment, by their lower-case names."""

    @classmethod
    def read(cls, config: Path | None, env_prefix: str) -> Self:
        if f"{env_prefix}EXTENDS" in os.environ:
            raise ConfigError(f"${env_prefix}EXTENDS: cannot be set there. Write extends in the config.")
        start = f"{env_prefix}VARS__"
        overrides = {
            name[len(start) :].lower(): text for name, text in os.environ.items() if name.startswith(start)
        }
        layers: list[Layer] = []
        if config:
            _collect(config, (), layers)
        return cls(layers, overrides)

    @property
    def bases(self) -> list[Path]:
        return [layer.file for layer in self.layers[:-1]]

    @property
    def variables(self) -> dict[str, str]:
        defined = {
            name: value for layer in self.layers for name, value in layer.values.get("vars", {}).items()
        }
        return self.overrides | {
            name: self.overrides.get(name.lower(), str(value)) for name, value in defined.items()
        }

    def values(self, secrets: Collection[str] = ()) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        variables = self.variables
        for layer in self.layers:
            folder = None if layer is self.layers[-1] else layer.file.parent
            own = {key: value for key, value in layer.values.items() if key not in _NOT_EXPANDED}
            kept = {key: layer.values[key] for key in _NOT_EXPANDED if key in layer.values}
            merged = _merged(merged, _expanded(own, variables, secrets, folder) | kept, secrets)
        return merged

    def origin(self, keys: Sequence[str]) -> Path | None:
        """The file that sets this value, if any does."""
        return next((layer.file for layer in reversed(self.layers) if _holds(layer.values, keys)), None)

    def doubts(self, secrets: Collection[str]) -> Iterator[tuple[str, str]]:
        """A cause and a remedy for each `${…}` that was not expanded."""
        variables = self.variables
        for keys, text in _texts({k: v for k, v in self.values(secrets).items() if k != "vars"}, ()):
            key = printable(".".join(keys))
            for name in dict.fromkeys(VARIABLE.findall(text)):
                if keys[-1] in secrets:
                    if name in variables:
                        yield f"{key}: a secret is never expanded", f"Use {keys[-1]}_file, whose path can be."
                elif name in variables:
                    yield f"{key}: ${{{name}}} stands in a variable's value, and stays", "Write it out there."
                else:
                    # Any text in a header or a URL's query may be part of a secret.
                    is_shown = name.isidentifier() and "headers" not in keys and "?" not in text
                    what = f"${{{printable(name)}}}" if is_shown else "a ${…}"
                    yield f"{key}: {what} names no variable, and stays as it is", "Define it under [vars]."


def files_extended_by(config: Path) -> set[str]:
    """The real paths of a config's bases, direct or not. Missing or invalid files are listed too."""
    found: set[str] = set()
    unread = [config]
    while unread and len(found) < MOST_FILES:
        file = unread.pop()
        with suppress(ConfigError):
            for base in _bases(file, read_toml(file).get("extends", [])) if os.path.isfile(file) else ():
                if (real := os.path.realpath(base)) not in found:
                    found.add(real)
                    unread.append(base)
    return found


def _collect(file: Path, extenders: tuple[Path, ...], layers: list[Layer]) -> None:
    if os.path.realpath(file) in map(os.path.realpath, extenders):
        circle = " extends ".join(map(str, (*extenders, file)))
        raise ConfigError(f"{extenders[-1]}: extends: goes in a circle: {circle}. Remove one of those.")
    if len(layers) + len(extenders) >= MOST_FILES:
        raise ConfigError(f"{extenders[0]}: extends: leads to over {MOST_FILES} files. Join some of them.")
    try:
        if extenders and os.path.exists(file) and not os.path.isfile(file):
            raise ConfigError(f"{file} is not a file. Name a TOML file.")
        values = read_toml(file)
    except ConfigError as error:
        raise ConfigError(f"{extenders[-1]}: extends: {error}") if extenders else error from None
    _check_variables(file, values.get("vars", {}))
    for base in _bases(file, values.get("extends", [])):
        _collect(base, (*extenders, file), layers)
    layers.append(Layer(file, values))


def _bases(file: Path, named: Any) -> list[Path]:
    names = named if isinstance(named, list) else [named]
    if not all(isinstance(name, str) and name.strip() and name.isprintable() for name in names):
        raise ConfigError(f'{file}: extends: should be a path, or a list of them. Write "common/door.toml".')
    return [file.parent / os.path.expanduser(name) for name in names]


def _check_variables(file: Path, variables: object) -> None:
    if not isinstance(variables, dict):
        raise ConfigError(f"{file}: vars: should be a table. Write [vars] on a line, with its keys below.")
    for name, value in variables.items():
        if name == "extends":
            raise ConfigError(
                f"{file}: vars.extends: is no variable. It belongs at the top, above any [table]."
            )
        if isinstance(value, bool) or not isinstance(value, str | int):
            raise ConfigError(f"{file}: vars.{printable(name)}: should be text. Put the value in quotes.")


def _expanded(value: Any, variables: dict[str, str], secrets: Collection[str], folder: Path | None) -> Any:
    if isinstance(value, dict):
        return {k: _expanded(v, {} if k in secrets else variables, secrets, folder) for k, v in value.items()}
    if isinstance(value, list):
        return [_expanded(inner, variables, secrets, folder) for inner in value]
    if not isinstance(value, str):
        return value
    text = VARIABLE.sub(lambda found: variables.get(found[1], found[0]), value)
    return Inherited(text, folder) if folder else text


def _merged(base: dict[str, Any], own: dict[str, Any], secrets: Collection[str]) -> dict[str, Any]:
    """Merges two tables. Setting either `KEY` or `KEY_file` of a secret replaces both in the base."""
    given = {key.removesuffix("_file") for key in own}.intersection(secrets)
    merged = {key: value for key, value in base.items() if key.removesuffix("_file") not in given}
    for key, value in own.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value, secrets) if both_tables else value
    return merged


def _texts(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, str):
        yield keys, value
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _texts(inner, (*keys, key))
    elif isinstance(value, list):
        for inner in value:
            yield from _texts(inner, keys)


def _holds(table: Any, keys: Sequence[str]) -> bool:
    return not keys or (isinstance(table, dict) and keys[0] in table and _holds(table[keys[0]], keys[1:]))
