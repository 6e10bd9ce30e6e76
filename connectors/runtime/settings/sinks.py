"""The `[sinks.NAME]` tables. Each has the keys of its type, and those that any sink can have."""

import re
import warnings
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple, cast

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    create_model,
    field_validator,
)

from connectors.contract import SinkManifest, SinkSetup, installed_sinks, printable, sink_manifest
from connectors.runtime.settings.delivery import DeliverySettings, Pace
from gateway_client.config import SettingError, Size, TextList

SHORTHANDS = ("door", "extract")
"""`[door]` and `[extract]` are short for a `[sinks.NAME]` of that name and type."""
MOST_SINKS = 16

_NAME = re.compile(r"[a-z][a-z0-9]*([_-][a-z0-9]+)*")
_ALTERNATIVES = re.compile(r"[,;|] *\*|\{.*,.*\}|\|")
_LONGEST_NAME = 40
_LEAST_BUFFER = 64 * 1024


def _number_as_text(globs: object) -> object:
    return str(globs) if type(globs) is int else globs


class SinkOptions(Pace):
    type: str
    """Which kind of sink this is: `door`, `extract`, or a plugin's."""
    when: dict[str, Annotated[TextList, BeforeValidator(_number_as_text)]] = Field(default={})
    """Globs on placeholders, such as `{ name = "*.xml" }`. All must match; of a list, one must. By default
    the sink gets every message."""
    buffer: Size | None = None
    """How much may wait for this sink in the state directory, so that the other sinks need not wait. At
    least 64 KiB."""

    @field_validator("when", mode="before")
    @classmethod
    def _join_header_keys(cls, when: object) -> object:
        """Without quotes, TOML reads `header.region` as a table."""
        if not (isinstance(when, dict) and isinstance(headers := when.get("header"), dict)):
            return when
        others = {key: globs for key, globs in when.items() if key != "header"}
        return others | {f"header.{name}": globs for name, globs in headers.items()}

    @field_validator("when")
    @classmethod
    def _check_globs(cls, when: dict[str, list[str]]) -> dict[str, list[str]]:
        if not all(when.values()):
            raise SettingError("has an empty list, which nothing matches", 'Give a glob, such as "*.xml".')
        return when

    @field_validator("buffer")
    @classmethod
    def _check_buffer(cls, size: int | None) -> int | None:
        if size is not None and size < _LEAST_BUFFER:
            raise SettingError("is too small to be of use", 'Write "64KiB" or more, or remove it.')
        return size


class ConfiguredSink(NamedTuple):
    name: str
    manifest: SinkManifest[Any]
    setup: SinkSetup[Any]
    delivery: DeliverySettings
    when: Mapping[str, list[str]] = {}
    buffer: int | None = None

    def doubtful_globs(self) -> Iterator[tuple[str, str]]:
        """A cause and a remedy for each glob that is valid, but unlikely to match what its author means."""
        for name, globs in self.when.items():
            for glob in globs:
                where = f"{self.setup.key}.when.{printable(name)}: {printable(glob)!r}"
                if name == "ext" and glob.lstrip("*").startswith("."):
                    yield f"{where} matches nothing, since ext has no dot", 'Write it as "csv".'
                elif _ALTERNATIVES.search(glob):
                    yield (
                        f'{where} is one glob, in which no sign means "or"',
                        'Write a list: ["*.csv", "*.xml"].',
                    )


@cache
def entry_model(sink_type: str) -> type[SinkOptions]:
    """The model of a sink's table."""
    config = sink_manifest(sink_type).config
    if taken := config.model_fields.keys() & SinkOptions.model_fields.keys():
        cause = f"the {sink_type} sink has a setting named {min(taken)}, which every sink has"
        raise SettingError(cause, f"Rename it in {config.__name__}.")
    own_type = Field(default=sink_type, description=SinkOptions.model_fields["type"].description)
    bases: Any = (SinkOptions, config)
    fields: dict[str, Any] = {"type": (Literal[sink_type], own_type)}
    return cast(type[SinkOptions], create_model(config.__name__, __base__=bases, **fields))


def sinks_model(types: Mapping[str, str]) -> type[BaseModel]:
    """A model with a field for each sink, so that overrides, hints and secrets work as in any other table."""
    fields: dict[str, Any] = {name: entry_model(sink_type) for name, sink_type in types.items()}
    config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, protected_namespaces=())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pydantic warns if a sink's name, such as "copy", shadows a method.
        return create_model("Sinks", __config__=config, **fields)


def type_of(name: str, table: object, override: str | None = None) -> str:
    """The type of the sink in `table`. Raises a `SettingError` whose key is relative to that table."""
    if not _NAME.fullmatch(name) or len(name) > _LONGEST_NAME:
        remedy = f'Use up to {_LONGEST_NAME} small letters, digits, "-" and "_", as in [sinks.audit].'
        raise SettingError("cannot name a sink", remedy)
    if not isinstance(table, dict):
        raise SettingError(
            "should be a table", "Give each sink a name, as in [sinks.audit], with its keys below."
        )
    named = override or table.get("type") or (name if name in SHORTHANDS else None)
    if not isinstance(named, str):
        raise SettingError("is missing", f"Set it to one of: {', '.join(installed_sinks())}.", key="type")
    try:
        entry_model(named)
    except SettingError as error:
        raise SettingError(error.cause, error.remedy, key="type") from None
    return named


def _as_its_type(table: object, info: ValidationInfo) -> object:
    if isinstance(table, SinkOptions):
        return table
    return entry_model(type_of("sink", table)).model_validate(table, context=info.context)


AnySink = Annotated[SinkOptions, BeforeValidator(_as_its_type)]
"""A sink of any type, for a model that is built before the config is known."""
