"""Reads a config's files and the environment into settings, and says where each mistake is."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeVar

from connectors.contract import (
    connector_class,
    installed_types,
)
from connectors.runtime.service import as_service
from connectors.runtime.settings._location import Location
from connectors.runtime.settings._model import ENV_PREFIX, Settings
from connectors.runtime.settings._schema import settings_model
from connectors.runtime.settings.config_files import ConfigFiles
from gateway_client.config import (
    ConfigError,
    SettingError,
    secret_names,
    validate,
)

LocationT = TypeVar("LocationT", bound=Location)


def load_settings(path: Path | None, only_type: str | None = None, *, without: str = "") -> Settings:
    """Reads the file, if there is one, and the environment.

    A daemon for one source gives `only_type`. `without` names a table of the file that is left unread.
    """
    files = ConfigFiles.read(path, ENV_PREFIX)
    source_type, model = model_for(files, path, only_type)
    secrets = secret_names(model)
    values: dict[str, Any] = {"name": path.stem if path else source_type} | _values(files, path, secrets)
    values.pop(without, None)
    values["source"] = values.get("source", {}) | {"type": source_type}
    settings = _validated(model, values, files, path)
    settings._files = files
    settings._config_file, settings._unexpanded = path, [*files.doubts(secrets)]
    return settings


def model_for(
    files: ConfigFiles, path: Path | None, only_type: str | None = None
) -> tuple[str, type[Settings]]:
    """The config's source type and settings model, found without reading a secret or a folder."""
    origin, values = path or "environment", files.values()
    try:
        source_type = _source_type(values.get("source", {}), only_type)
        connector_class(source_type)
    except SettingError as error:
        raise ConfigError(_located(error.at(origin, "source.type"), files, path)) from None
    try:
        return source_type, settings_model(source_type, values)
    except SettingError as error:
        raise ConfigError(_located(error.at(origin), files, path), mistakes={error.key: error}) from None


def locate(path: Path | None) -> Location:
    return load_part(Location, path)


def load_part(model: type[LocationT], path: Path | None) -> LocationT:
    """Loads only the keys of `model`, so that mistakes in the rest of the config do not matter."""
    files = ConfigFiles.read(path, ENV_PREFIX)
    is_named = path or {f"{ENV_PREFIX}NAME", f"{ENV_PREFIX}STATE_DIR"} & os.environ.keys()
    name = (path.stem if path else "doorstep") if is_named else load_settings(None).name
    return _validated(model, {"name": name} | _values(files, path, ()), files, path)


def _values(files: ConfigFiles, path: Path | None, secrets: Collection[str]) -> dict[str, Any]:
    return as_service(files.values(secrets), path) if path else {}


def _validated(
    model: type[LocationT], values: dict[str, Any], files: ConfigFiles, path: Path | None
) -> LocationT:
    try:
        return validate(model, values, path, env_prefix=ENV_PREFIX)
    except ConfigError as error:
        lines = (_located(line, files, path) for line in str(error).splitlines())
        raise ConfigError(*lines, mistakes=error.mistakes) from None


def _located(line: str, files: ConfigFiles, path: Path | None) -> str:
    """Adds the base file's name to an error about a key that the config inherits."""
    mistake = line.removeprefix(f"{path}: ")
    origin = files.origin(mistake.partition(": ")[0].partition("[")[0].split("."))
    return f"{path}: in {origin}: {mistake}" if origin in files.bases else line


def _source_type(source: Any, only_type: str | None) -> str:
    if isinstance(source, dict):
        named = os.environ.get(f"{ENV_PREFIX}SOURCE__TYPE") or source.get("type") or only_type
    else:
        named = None
    if not isinstance(named, str):
        raise SettingError(
            "is missing", f"Under [source], set type to one of: {', '.join(installed_types())}."
        )
    if only_type and named != only_type and not _is_run_by(only_type, named):
        raise SettingError(
            f"is {named!r}, but doorstep-{only_type} runs only {only_type!r}",
            "Use `doorstep run`, or correct the type.",
        )
    return named


def _is_run_by(program: str, source_type: str) -> bool:
    return source_type in installed_types() and connector_class(source_type).program == program
