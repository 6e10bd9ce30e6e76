"""One connector's configuration."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import platformdirs
from pydantic import (
    ByteSize,
    ConfigDict,
    Field,
    PrivateAttr,
    create_model,
    field_validator,
    model_validator,
)
from pydantic_settings import NoDecode

from connectors.contract import (
    Message,
    SinkSetup,
    SourceSettings,
    Table,
    connector_class,
    installed_types,
    printable,
    sink_manifest,
)
from connectors.parts import PartsSettings
from connectors.runtime.cluster.settings import ClusterSettings
from connectors.runtime.config_files import ConfigFiles
from connectors.runtime.delivery_settings import DeliverySettings
from connectors.runtime.expectations import Expectation
from connectors.runtime.notices.settings import NotifySettings
from connectors.runtime.service import as_service, given_state_directory
from connectors.runtime.sink_settings import (
    MOST_SINKS,
    SHORTHANDS,
    AnySink,
    ConfiguredSink,
    SinkOptions,
    entry_model,
    sinks_model,
    type_of,
)
from connectors.runtime.state import StateDirectory
from connectors.sinks.extract.settings import ExtractSettings
from gateway_client import DoorSettings, Template
from gateway_client.config import (
    Address,
    ConfigError,
    ConfigPath,
    Period,
    Section,
    SettingError,
    Size,
    TextList,
    secret_names,
    validate,
    variable_for,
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
SHARED_STATE_MARK = ".one-for-each-connector"
"""`doorstep run FOLDER` leaves this file in $STATE_DIRECTORY, to say that each connector has a subfolder."""
PART_PLACEHOLDERS = frozenset({"member", "part"})


class HttpSettings(Section):
    listen: Annotated[Address | None, NoDecode] = None
    """Where to serve `/metrics`, `/healthz`, `/readyz` and webhooks. By default nothing listens."""


class HistorySettings(Section):
    keep_for: Period = 30 * 24 * 3600
    """How long events are kept for `doorstep trace`."""
    max_size: Size = ByteSize(1024**3)
    """How much of the disk they may take. Past that, the oldest go first."""

    @field_validator("max_size")
    @classmethod
    def _check_size(cls, size: ByteSize) -> ByteSize:
        if size < 16 * 1024**2:
            raise SettingError("is less than the latest events take", 'Write "16MiB" or more.')
        return size


class Location(Section):
    """Enough to find a connector's state, for a user who may not read its secrets or its source."""

    model_config = ConfigDict(extra="ignore")

    name: str
    """The connector's name. Default: the config file's name without its ending."""
    state_dir: ConfigPath | None = None
    """Its state. Default: `$STATE_DIRECTORY`; else `/var/lib/doorstep/NAME` for `/etc/doorstep/NAME.toml`;
    else `doorstep/NAME` in the user's state folder."""
    cluster: ClusterSettings = Field(default_factory=ClusterSettings)

    @property
    def state_path(self) -> Path:
        from_systemd = given_state_directory()
        if from_systemd and os.path.exists(os.path.join(from_systemd, SHARED_STATE_MARK)):
            from_systemd = os.path.join(from_systemd, self.name)
        default = from_systemd or platformdirs.user_state_path("doorstep") / self.name
        return Path(self.state_dir or default).absolute()

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not name.strip(". ") or "/" in name or not name.isprintable() or len(name.encode()) > 200:
            raise SettingError("cannot name a folder", 'Choose a short name without "/", such as "orders".')
        return name


LocationT = TypeVar("LocationT", bound=Location)


class Settings(Location):
    model_config = ConfigDict(extra="forbid")

    extends: TextList = Field(default=[])
    """Files with shared settings. Tables merge, a later file wins, and this one wins over all."""
    vars: dict[str, str | int] = Field(default={})
    """Each `${NAME}` in a text value, here or in what this file extends, is replaced. A secret never is."""
    source: SourceSettings
    door: DoorSettings | None = None
    """Where messages are posted."""
    extract: ExtractSettings | None = None
    """Where they are published as tables, beside a door or in place of one."""
    sinks: dict[str, AnySink] = Field(default={})
    """Further sinks, by name."""
    parts: PartsSettings | None = None
    """How each message is unpacked and split."""
    delivery: DeliverySettings = Field(default_factory=DeliverySettings)
    http: HttpSettings = Field(default_factory=HttpSettings)
    history: HistorySettings = Field(default_factory=HistorySettings)
    expect: list[Expectation] = Field(default=[])
    """Messages that must have been delivered by a deadline, each in a table `[[expect]]`."""
    notify: NotifySettings = Field(default_factory=NotifySettings)

    _config_file: Path | None = PrivateAttr(default=None)
    _files: ConfigFiles | None = PrivateAttr(default=None)
    _unexpanded: list[tuple[str, str]] = PrivateAttr(default=[])

    @property
    def config_file(self) -> Path | None:
        return self._config_file

    def is_as_on_disk(self) -> bool:
        """Whether the config and the files that it extends are unchanged since they were loaded."""
        with suppress(ConfigError):
            return self._files == ConfigFiles.read(self._config_file, ENV_PREFIX)
        return False

    @property
    def all_sinks(self) -> list[ConfiguredSink]:
        short = [self._sink(name, name, table) for name in SHORTHANDS if (table := getattr(self, name))]
        return short + [self._sink(name, f"sinks.{name}", table) for name, table in dict(self.sinks).items()]

    @property
    def sink_name(self) -> str:
        """The name of the first sink."""
        return self.all_sinks[0].name

    @property
    def is_routed(self) -> bool:
        """False if each message simply goes, whole, to the one sink."""
        first, *others = self.all_sinks
        return bool(others or self.parts or first.when or first.buffer)

    @property
    def source_placeholders(self) -> frozenset[str]:
        own = self.source.placeholders
        if own is None:
            own = BUILT_IN if connector_class(self.source.type).manifest.yields is Message else ()
        return OF_ANY_MESSAGE.union(own)

    @property
    def placeholders(self) -> Collection[str]:
        """Every placeholder that this connector's messages can fill."""
        return self.source_placeholders | PART_PLACEHOLDERS if self.parts else self.source_placeholders

    def templates(self) -> dict[str, Template]:
        """Each setting with braces in it, by its dotted key."""
        texts = {f"source.{key}": text for key, text in self.source.templates().items()}
        for sink in self.all_sinks:
            own = sink.manifest.templates(sink.setup.settings)
            texts |= {f"{sink.setup.key}.{key}": text for key, text in own.items()}
        return {key: Template(text, self.placeholders) for key, text in texts.items()}

    def _sink(self, name: str, key: str, table: Section) -> ConfiguredSink:
        options = table if isinstance(table, SinkOptions) else SinkOptions.model_construct(type=name)
        try:
            delivery = self.delivery.with_own(options)
        except SettingError as error:
            raise SettingError(error.cause, error.remedy, key=f"{key}.{error.key}") from None
        scratch = StateDirectory(self.state_path).scratch
        setup = SinkSetup(
            table, options.type, key, self.name, self.source, delivery.window, self.placeholders, scratch
        )
        return ConfiguredSink(
            name, sink_manifest(options.type), setup, delivery, options.when, options.buffer
        )

    def doubtful_braces(self) -> Iterator[tuple[str, str]]:
        """A cause and a remedy for each pair of braces that looks like a misspelt placeholder."""
        yield from self._unexpanded
        for sink in self.all_sinks:
            yield from sink.doubtful_globs()
        for each in self.expect if getattr(self.source, "recursive", True) is False else ():
            if "/" in each.match and not (each.match[0] in "/*" and each.match.endswith("*")):
                cause = f"expect: {each.match!r} names a folder, but the source reads no subfolders"
                yield cause, "Give a glob on the file's name, or set source.recursive."
        for key, template in self.templates().items():
            for text, nearest in template.look_alikes(self.placeholders):
                remedy = "If it should be one, define it as a group of source.match, or use a built-in one."
                if nearest:
                    remedy = f"Did you mean {{{'header.NAME' if nearest == 'header' else nearest}}}?"
                if text[1:-1] in PART_PLACEHOLDERS:
                    remedy = "It is one only where [parts] is set."
                # Any other text in a header may be part of a secret.
                shown = text if nearest or ".headers." not in key else "text in braces"
                yield f"{key}: {shown} is no placeholder, and stays as it is", remedy

    @field_validator("expect", mode="before", json_schema_input_type=list[Expectation])
    @classmethod
    def _check_brackets(cls, tables: object) -> object:
        if isinstance(tables, dict):
            raise SettingError("is a list of tables", "Write [[expect]], with two brackets.")
        return tables

    @field_validator("expect")
    @classmethod
    def _check_names(cls, expectations: list[Expectation]) -> list[Expectation]:
        if len({each.name for each in expectations}) < len(expectations):
            raise SettingError("two have the same name", "Give each its own.")
        return expectations

    @field_validator("parts")
    @classmethod
    def _ignore_unused(cls, parts: PartsSettings | None) -> PartsSettings | None:
        """Treats `[parts]` as absent if it does nothing, as when `doorstep init` writes it with defaults."""
        return parts if parts and (parts.unpack or parts.split) else None

    @model_validator(mode="after")
    def _check_templates(self) -> Self:
        used = {key: template.names for key, template in self.templates().items()}
        used |= {f"{sink.setup.key}.when": list(sink.when) for sink in self.all_sinks}
        for key, names in used.items():
            fillable = self.source_placeholders if key.startswith("source.") else self.placeholders
            for name in names:
                if kind_of(name) not in fillable or name == "header":
                    known = ", ".join(f"{{{known}}}" for known in sorted(fillable))
                    known = known.replace("{header}", "{header.NAME}")
                    if key.endswith(".when"):
                        known = known.replace("{", "").replace("}", "")
                    cause = f"a {self.source.type} source can never fill {{{name}}}"
                    raise SettingError(cause, f"Use one of {known}.", key=key)
        return self

    @model_validator(mode="after")
    def _check_sinks(self) -> Self:
        sinks = self.all_sinks
        if connector_class(self.source.type).manifest.yields is Table:
            self._check_sink_of_tables(sinks)
        if not sinks:
            raise SettingError("is missing", "Add a [door] table, or [extract] in its place.", key="door")
        if len(sinks) > MOST_SINKS:
            raise SettingError(f"there are more than {MOST_SINKS}", "Use a second connector.", key="sinks")
        for sink in sinks:
            sink.manifest.check(sink.setup)
        for first, second in combinations(sinks, 2):
            if first.name == second.name:
                cause = f"is the sink that [{first.setup.key}] describes"
                raise SettingError(cause, "Give it another name.", key=second.setup.key)
            judge = first.manifest is second.manifest and first.manifest.clash
            if clash := judge and judge(second.setup, first.setup, f"[{first.setup.key}]"):
                raise clash
        return self

    def _check_sink_of_tables(self, sinks: list[ConfiguredSink]) -> None:
        gives = f"A {self.source.type} source gives tables"
        if not any(sink.manifest.takes_tables for sink in sinks):
            remedy = f'{gives}, which no door takes: set dir = "extracts".'
            raise SettingError("is missing", remedy, key="extract")
        if len(sinks) > 1 or sinks[0].when or sinks[0].buffer:
            key = next((sink for sink in sinks if not sink.manifest.takes_tables), sinks[-1]).setup.key
            remedy = f"{gives}, which go to one extract: keep that alone, without when or buffer."
            raise SettingError("cannot be routed to", remedy, key=key)

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        if self.parts and connector_class(self.source.type).manifest.yields is not Message:
            cause = f"a {self.source.type} source gives nothing to take apart"
            raise SettingError(cause, "Remove [parts].", key="parts")
        if self.parts and (taken := PART_PLACEHOLDERS & self.source_placeholders):
            cause = f"has a group named {min(taken)}, which [parts] fills"
            raise SettingError(cause, "Give the group another name.", key="source.match")
        return self

    @model_validator(mode="after")
    def _check_listener(self) -> Self:
        if self.source.needs_listener and not self.http.listen:
            raise SettingError(
                "is missing", 'Webhooks arrive there: set one such as "127.0.0.1:9464".', key="http.listen"
            )
        return self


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
