"""From a file and the environment to a validated model."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_settings import EnvSettingsSource, SettingsError

from gateway_client.config._errors import ConfigError, SettingError
from gateway_client.config._explain import explain, known_keys, table_at, tables_in
from gateway_client.config._fields import Section
from gateway_client.config._files import read_toml

Model = TypeVar("Model", bound=BaseModel)


def load(model: type[Model], path: Path | None, *, env_prefix: str) -> Model:
    """Read the TOML file at `path`, if any, and let the environment override it."""
    return validate(model, read_toml(path) if path else {}, path, env_prefix=env_prefix)


def validate(model: type[Model], values: dict[str, Any], path: Path | None, *, env_prefix: str) -> Model:
    """As `load`, for values that were already read from `path`."""
    merged = _overridden(values, _environment(model, env_prefix), model)
    try:
        return model.model_validate(merged, context={"folder": path.parent if path else ""})
    except ValidationError as invalid:
        lines = []
        mistakes: dict[str, SettingError] = {}
        for key, error in explain(invalid, model):
            variable = variable_for(env_prefix, key)
            origin = f"${variable}" if variable in os.environ else path or "environment"
            lines.append(error.at(origin, key))
            if variable not in os.environ:
                mistakes.setdefault(".".join(filter(None, (key, error.key))), error)
        raise ConfigError(*dict.fromkeys(lines), mistakes=mistakes) from None


@cache
def secret_names(model: type[BaseModel]) -> frozenset[str]:
    """The keys that hold a secret, in any of the model's tables."""
    sections = (table for table in tables_in(model) if issubclass(table, Section))
    return frozenset(key for section in sections for key in section.secret_keys())


def variable_for(prefix: str, key: str) -> str:
    return prefix + key.replace(".", "__").upper()


def set_by_environment(model: type[BaseModel], prefix: str) -> dict[tuple[str, ...], str]:
    """The variable behind each value that the environment sets, by the value's path of keys."""
    spellings = {name.upper(): name for name in os.environ}

    def below(table: dict[str, Any], path: tuple[str, ...], outer: str) -> Iterator[tuple[Any, str]]:
        for key, value in table.items():
            # A variable may hold a whole table, as JSON.
            variable = spellings.get(variable_for(prefix, ".".join((*path, key))), outer)
            if isinstance(value, dict) and value:
                yield from below(value, (*path, key), variable)
            else:
                yield (*path, key), variable

    return dict(below(_environment(model, prefix), (), ""))


class _Environment(EnvSettingsSource):
    def decode_complex_value(self, field_name: str, field: FieldInfo, value: Any) -> Any:
        """As in a file, a list of one needs no brackets."""
        is_json = value.lstrip().startswith(("[", "{"))
        return super().decode_complex_value(field_name, field, value) if is_json else value


def _environment(model: type[BaseModel], prefix: str) -> dict[str, Any]:
    if not any(name.upper().startswith(prefix.upper()) for name in os.environ):
        return {}
    for key in known_keys(model):
        variable = variable_for(prefix, key)
        if "." in key and (mistyped := variable.replace("__", "_")) in os.environ:
            raise ConfigError(f"${mistyped}: not a setting. Write {variable}, with the double underscore.")
    source = _Environment(
        model,  # type: ignore[arg-type]  # It reads only the model's fields.
        case_sensitive=False,
        env_prefix=prefix,
        env_nested_delimiter="__",
        env_ignore_empty=False,
    )
    try:
        return source()
    except SettingsError as error:
        raise ConfigError(
            f'environment: {error}. In a {prefix} variable, write a list or table as JSON: ["a", "b"].'
        ) from None


def _overridden(values: dict[str, Any], overrides: dict[str, Any], model: Any) -> dict[str, Any]:
    merged = dict(values)
    if isinstance(model, type) and issubclass(model, Section):
        # A secret from the environment overrides both `x` and `x_file` in the file.
        for secret in model.secret_keys():
            forms = {secret, f"{secret}_file"}
            if forms & overrides.keys():
                merged = {key: value for key, value in merged.items() if key not in forms}
    for key, value in overrides.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _overridden(merged[key], value, table_at(model, key)) if both_tables else value
    return merged
