"""`doorstep config show`: the settings in effect, where each comes from, and no secret."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from types import UnionType
from typing import Any, Union, cast, get_args, get_origin

from pydantic import BaseModel, SecretBytes, SecretStr
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from connectors.operate.describing.form import duration_text, form
from connectors.operate.describing.toml_text import toml_key
from connectors.runtime.settings import ENV_PREFIX, load_settings
from connectors.runtime.settings.config_files import ConfigFiles
from connectors.runtime.settings.delivery import Pace
from connectors.runtime.settings.sinks import SinkOptions
from gateway_client.config import Address, set_by_environment

MASK = "***"

_LOGIN = re.compile(r"(?<=://).*@", re.DOTALL)
_QUERY = re.compile(r"(?<=[?#;]).+", re.DOTALL)

Keys = tuple[str, ...]

_ONLY_IF_USED: dict[Keys, Any] = {("sinks",): {}, ("parts",): None, ("delivery", "unmatched"): "keep"}
"""Hidden at these defaults for a connector with one sink and no parts, where they mean nothing."""


class Origin(StrEnum):
    FILE = "file"
    ENVIRONMENT = "environment"
    DEFAULT = "default"


@dataclass(frozen=True)
class InEffect:
    key: str
    value: Any
    """As JSON, with secrets masked. None if it is not set."""
    origin: Origin
    variable: str | None = None
    file: str | None = None
    """The file that sets the value. Only given for a config that extends others."""


def in_effect(config: Path | None) -> list[InEffect]:
    settings = load_settings(config)
    files = ConfigFiles.read(config, ENV_PREFIX)
    variables = set_by_environment(type(settings), ENV_PREFIX)
    kinds = {key: setting.kind for key, setting in form(settings.source.type, type(settings)).items()}
    if not settings.state_dir and os.environ.get("STATE_DIRECTORY"):
        variables["state_dir",] = "STATE_DIRECTORY"
    rows = []
    for keys, value in _values(settings.model_copy(update={"state_dir": settings.state_path}), ()):
        key = toml_key(*keys)
        if not settings.is_routed and (keys, value) in _ONLY_IF_USED.items():
            continue
        if value is None:  # Unset, or a secret's other form is set in the environment.
            rows.append(InEffect(key, None, Origin.DEFAULT))
            continue
        shown = duration_text(value) if kinds.get(key) == "duration" else value
        place = keys[:-1] if _is_short_form(settings, keys) else keys
        if variable := variables.get(keys) or variables.get(place):
            rows.append(InEffect(key, shown, Origin.ENVIRONMENT, variable))
        elif file := files.origin(place):
            rows.append(InEffect(key, shown, Origin.FILE, file=str(file) if files.bases else None))
        else:
            rows.append(InEffect(key, shown, Origin.DEFAULT))
    return rows


def _values(table: BaseModel, above: Keys) -> Iterator[tuple[Keys, Any]]:
    for name, field in type(table).model_fields.items():
        keys, value = (*above, name), getattr(table, name)
        is_option = isinstance(table, SinkOptions) and name in SinkOptions.model_fields
        if is_option and name in Pace.model_fields and name not in table.model_fields_set:
            continue  # The value of [delivery] applies.
        if isinstance(value, BaseModel):
            yield from _values(value, keys)
        elif isinstance(value, dict) and value:
            for entry, inner in value.items():
                # A model declares its own secrets, so its other keys can be shown.
                if field.repr and isinstance(inner, BaseModel):
                    yield from _values(inner, (*keys, str(entry)))
                else:
                    yield (
                        (*keys, str(entry)),
                        _masked(inner) if is_option or _has_plain_entries(field) else MASK,
                    )
        elif field.repr or not value or "://" in str(value):
            yield keys, _masked(value)
        else:
            yield keys, MASK


def _has_plain_entries(field: FieldInfo) -> bool:
    is_declared = isinstance(extra := field.json_schema_extra, dict) and extra.get("writeOnly") is False
    # If a plain string may be given in place of the table, its entries are no secrets either.
    may_be_text = str in get_args(field.annotation) and get_origin(field.annotation) in (Union, UnionType)
    return field.repr and (is_declared or may_be_text)


def _masked(value: object) -> Any:
    """A value with secrets masked. In a free table such as headers any entry may be one, so all are."""
    match value:
        case SecretStr() | SecretBytes():
            return MASK
        case BaseModel():
            return {toml_key(*keys): inner for keys, inner in _values(value, ()) if inner is not None}
        case dict():
            return dict.fromkeys(map(str, value), MASK)
        case Address() | Path():
            return str(value)
        case list() | tuple() | set() | frozenset():
            return list(map(_masked, value))
    plain = to_jsonable_python(value, fallback=lambda _: MASK)
    if isinstance(plain, str) and ("://" in plain or plain.startswith("/")):
        return _QUERY.sub(MASK, _LOGIN.sub(f"{MASK}@", plain))
    return plain


def _is_short_form(settings: BaseModel, keys: Keys) -> bool:
    """Whether this key is all that a named entry sets, so that the file may have it as `NAME = VALUE`."""
    outer, table = None, cast(Any, settings)
    for key in keys[:-1]:
        outer, table = table, table.get(key) if isinstance(table, dict) else getattr(table, key, None)
    return isinstance(outer, dict) and isinstance(table, BaseModel) and table.model_fields_set == {keys[-1]}
