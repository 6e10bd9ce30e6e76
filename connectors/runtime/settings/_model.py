"""`Settings`: all tables of a config, and the checks that involve several of them."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import Self

from pydantic import (
    ConfigDict,
    Field,
    PrivateAttr,
    field_validator,
    model_validator,
)

from connectors.contract import (
    Message,
    SinkSetup,
    SourceSettings,
    Table,
    connector_class,
    sink_manifest,
)
from connectors.parts import PartsSettings
from connectors.runtime.settings._location import Location
from connectors.runtime.settings._tables import HistorySettings, HttpSettings
from connectors.runtime.settings.config_files import ConfigFiles
from connectors.runtime.settings.delivery import DeliverySettings
from connectors.runtime.settings.expectations import Expectation
from connectors.runtime.settings.notify import NotifySettings
from connectors.runtime.settings.sinks import (
    MOST_SINKS,
    SHORTHANDS,
    AnySink,
    ConfiguredSink,
    SinkOptions,
)
from connectors.runtime.state import StateDirectory
from connectors.sinks.extract.settings import ExtractSettings
from gateway_client import DoorSettings, Template
from gateway_client.config import (
    ConfigError,
    Section,
    SettingError,
    TextList,
)
from gateway_client.template import BUILT_IN, OF_ANY_MESSAGE, kind_of

ENV_PREFIX = "DOORSTEP_"
PART_PLACEHOLDERS = frozenset({"member", "part"})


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

    def likely_mistakes(self) -> Iterator[tuple[str, str]]:
        """A cause and a remedy for each valid but suspect placeholder, variable or glob."""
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
