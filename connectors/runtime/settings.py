"""One connector's configuration."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import platformdirs
from pydantic import (
    ConfigDict,
    Field,
    create_model,
    field_validator,
    model_validator,
)
from pydantic_settings import NoDecode

from connectors.contract import (
    Message,
    SinkManifest,
    SinkSetup,
    SourceSettings,
    Table,
    connector_class,
    installed_types,
    sink_manifest,
)
from connectors.runtime.delivery_settings import DeliverySettings
from connectors.runtime.service import as_service
from connectors.runtime.state import StateDirectory
from connectors.sinks.extract.settings import ExtractSettings
from gateway_client import DoorSettings, Template
from gateway_client.config import (
    Address,
    ConfigError,
    ConfigPath,
    Section,
    SettingError,
    read_toml,
    validate,
)
from gateway_client.template import BUILT_IN, OF_ANY_MESSAGE, kind_of

__all__ = [
    "ENV_PREFIX",
    "ConfiguredSink",
    "DeliverySettings",
    "HttpSettings",
    "Location",
    "Settings",
    "load_settings",
    "locate",
    "settings_model",
]

ENV_PREFIX = "DOORSTEP_"
SHORTHANDS = ("door", "extract")


class ConfiguredSink(NamedTuple):
    name: str
    manifest: SinkManifest[Any]
    setup: SinkSetup[Any]
    delivery: DeliverySettings


class HttpSettings(Section):
    listen: Annotated[Address | None, NoDecode] = None
    """Where to serve `/metrics`, `/healthz`, `/readyz` and webhooks. By default nothing listens."""


class Location(Section):
    """Enough to find a connector's state, for a user who may not read its secrets or its source."""

    model_config = ConfigDict(extra="ignore")

    name: str
    """The connector's name. Default: the config file's name without its ending."""
    state_dir: ConfigPath | None = None
    """Its state. Default: `$STATE_DIRECTORY`; else `/var/lib/doorstep/NAME` for `/etc/doorstep/NAME.toml`;
    else `doorstep/NAME` in the user's state folder."""

    @property
    def state_path(self) -> Path:
        from_systemd = os.environ.get("STATE_DIRECTORY", "").split(":")[0]
        default = from_systemd or platformdirs.user_state_path("doorstep") / self.name
        return Path(self.state_dir or default).absolute()

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not name.strip(". ") or "/" in name or not name.isprintable() or len(name.encode()) > 200:
            raise SettingError("cannot name a folder", 'Choose a short name without "/", such as "orders".')
        return name


class Settings(Location):
    model_config = ConfigDict(extra="forbid")

    source: SourceSettings
    door: DoorSettings | None = None
    """Where messages are posted."""
    extract: ExtractSettings | None = None
    """In place of a door: where they are published as tables."""
    delivery: DeliverySettings = Field(default_factory=DeliverySettings)
    http: HttpSettings = Field(default_factory=HttpSettings)

    @property
    def all_sinks(self) -> list[ConfiguredSink]:
        scratch, sinks = StateDirectory(self.state_path).scratch, []
        for name in SHORTHANDS:
            if table := getattr(self, name):
                window = self.delivery.window
                setup = SinkSetup(
                    table, name, name, self.name, self.source, window, self.placeholders, scratch
                )
                sinks.append(ConfiguredSink(name, sink_manifest(name), setup, self.delivery))
        return sinks

    @property
    def sink_name(self) -> str:
        return self.all_sinks[0].name

    @property
    def placeholders(self) -> Collection[str]:
        """All that this connector's messages can fill."""
        own = self.source.placeholders
        if own is None:
            own = BUILT_IN if connector_class(self.source.type).manifest.yields is Message else ()
        return OF_ANY_MESSAGE.union(own)

    def templates(self) -> dict[str, Template]:
        """Each setting with braces in it, by its dotted key."""
        texts = {f"source.{key}": text for key, text in self.source.templates().items()}
        for sink in self.all_sinks:
            own = sink.manifest.templates(sink.setup.settings)
            texts |= {f"{sink.setup.key}.{key}": text for key, text in own.items()}
        return {key: Template(text, self.placeholders) for key, text in texts.items()}

    def doubtful_braces(self) -> Iterator[tuple[str, str]]:
        """A cause and a remedy for each pair of braces that looks like a misspelt placeholder."""
        for key, template in self.templates().items():
            for text, nearest in template.look_alikes(self.placeholders):
                remedy = "If it should be one, define it as a group of source.match, or use a built-in one."
                if nearest:
                    remedy = f"Did you mean {{{'header.NAME' if nearest == 'header' else nearest}}}?"
                # Any other text in a header may be part of a secret.
                shown = text if nearest or not key.startswith("door.headers.") else "text in braces"
                yield f"{key}: {shown} is no placeholder, and stays as it is", remedy

    @model_validator(mode="after")
    def _check_templates(self) -> Self:
        for key, template in self.templates().items():
            for name in template.names:
                if kind_of(name) not in self.placeholders:
                    known = ", ".join(f"{{{known}}}" for known in sorted(self.placeholders))
                    raise SettingError(
                        f"a {self.source.type} source can never fill {{{name}}}",
                        f"Use one of {known.replace('{header}', '{header.NAME}')}.",
                        key=key,
                    )
        return self

    @model_validator(mode="after")
    def _check_sink(self) -> Self:
        if self.door and self.extract:
            raise SettingError("stands in place of [door]", "Remove one of the two.", key="extract")
        sinks = self.all_sinks
        gives_tables = connector_class(self.source.type).manifest.yields is Table
        if gives_tables and not any(sink.manifest.takes_tables for sink in sinks):
            remedy = f'A {self.source.type} source gives tables, which no door takes: set dir = "extracts".'
            raise SettingError("is missing", remedy, key="extract")
        if not sinks:
            raise SettingError("is missing", "Add a [door] table, or [extract] in its place.", key="door")
        for sink in sinks:
            sink.manifest.check(sink.setup)
        return self

    @model_validator(mode="after")
    def _check_listener(self) -> Self:
        if self.source.needs_listener and not self.http.listen:
            raise SettingError(
                "is missing", 'Webhooks arrive there: set one such as "127.0.0.1:9464".', key="http.listen"
            )
        return self


def settings_model(source_type: str) -> type[Settings]:
    return create_model("Settings", __base__=Settings, source=connector_class(source_type).manifest.config)


def load_settings(path: Path | None, only_type: str | None = None) -> Settings:
    """Reads the file, if there is one, and the environment. A daemon for one source gives `only_type`."""
    origin = path or "environment"
    values = _read(path)
    source = values.setdefault("source", {})
    try:
        source_type = _source_type(source, only_type)
        model = settings_model(source_type)
    except SettingError as error:
        raise ConfigError(error.at(origin, "source.type")) from None
    source["type"] = source_type
    values.setdefault("name", path.stem if path else source_type)
    return validate(model, values, path, env_prefix=ENV_PREFIX)


def locate(path: Path | None) -> Location:
    values = _read(path)
    if not path and not {f"{ENV_PREFIX}NAME", f"{ENV_PREFIX}STATE_DIR"} & os.environ.keys():
        return load_settings(None)
    return validate(
        Location, {"name": path.stem if path else "doorstep"} | values, path, env_prefix=ENV_PREFIX
    )


def _read(path: Path | None) -> dict[str, Any]:
    return as_service(read_toml(path), path) if path else {}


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
