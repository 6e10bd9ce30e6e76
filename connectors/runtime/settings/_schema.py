"""Builds the model for one config, whose keys depend on the types of its source and its sinks."""

import os
from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import (
    create_model,
)

from connectors.contract import (
    SourceSettings,
    connector_class,
    printable,
)
from connectors.runtime.settings._model import ENV_PREFIX, Settings
from connectors.runtime.settings.sinks import (
    SHORTHANDS,
    SinkOptions,
    entry_model,
    sinks_model,
    type_of,
)
from gateway_client.config import (
    SettingError,
    variable_for,
)


def settings_model(source_type: str, values: Mapping[str, Any] | None = None) -> type[Settings]:
    """The model for one source type, and for the sinks in the config's `values`. Raises `SettingError`."""
    values = values or {}
    with_options = []
    for name in SHORTHANDS:
        keys = [*(table if isinstance(table := values.get(name), dict) else ()), *_keys_in_environment(name)]
        if not SinkOptions.model_fields.keys().isdisjoint(keys):
            with_options.append(name)
    return _model(
        connector_class(source_type).manifest.config, (*_sink_types(values).items(),), (*with_options,)
    )


@cache
def _model(
    source: type[SourceSettings], sinks: tuple[tuple[str, str], ...], with_options: tuple[str, ...]
) -> type[Settings]:
    """Cached, so that the connectors of a folder share their models."""
    fields: dict[str, Any] = {"source": source}
    if sinks:
        fields["sinks"] = sinks_model(dict(sinks))
    for name in with_options:
        fields[name] = (entry_model(name) | None, Settings.model_fields[name])
    return create_model("Settings", __base__=Settings, **fields)


def _sink_types(values: Mapping[str, Any]) -> dict[str, str]:
    tables = values.get("sinks", {})
    if not isinstance(tables, dict):
        raise SettingError("should be tables", "Give each sink a name, as in [sinks.audit].", key="sinks")
    types = {}
    for name in dict.fromkeys([*tables, *_keys_in_environment("sinks")]):
        override = os.environ.get(variable_for(ENV_PREFIX, f"sinks.{name}.type"))
        try:
            types[name] = type_of(name, tables.get(name, {}), override)
        except SettingError as error:
            key = ".".join(filter(None, ("sinks", printable(name), error.key)))
            raise SettingError(error.cause, error.remedy, key=key) from None
    return types


def _keys_in_environment(table: str) -> list[str]:
    start = variable_for(ENV_PREFIX, f"{table}.")
    names = (name.upper() for name in sorted(os.environ))
    return [name.removeprefix(start).partition("__")[0].lower() for name in names if name.startswith(start)]
