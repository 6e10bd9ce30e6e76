"""One connector's configuration."""

import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import platformdirs
from pydantic import (
    ConfigDict,
    Field,
    ValidationError,
    WrapValidator,
    create_model,
    field_validator,
    model_validator,
)
from pydantic_settings import NoDecode

from connectors.contract import LONGEST_NAME, Message, SourceSettings, Table, connector_class, installed_types
from connectors.runtime.service import as_service
from connectors.sinks.extract.settings import ExtractSettings
from gateway_client import Backoff, DoorSettings, Template
from gateway_client.config import (
    Address,
    ConfigError,
    ConfigPath,
    Period,
    Section,
    SettingError,
    read_toml,
    validate,
)
from gateway_client.template import BUILT_IN, OF_ANY_MESSAGE, kind_of

ENV_PREFIX = "DOORSTEP_"


_Window = Annotated[int, Field(ge=1, le=256)]


def _one_mistake(value: object, handler: Callable[[object], object]) -> object:
    """Pydantic would report one for each form that the value might have had."""
    try:
        return handler(value)
    except ValidationError as invalid:
        cause = invalid.errors()[0]["msg"].removeprefix("Input ")
        raise SettingError(cause, 'Correct it: a whole number from 1 to 256, or "auto".') from None


class DeliverySettings(Section):
    in_flight: Annotated[_Window | Literal["auto"], WrapValidator(_one_mistake)] = 1
    """How many messages may be on their way at once. 1 keeps the source's order. `"auto"` finds the number
    from the door's latency and errors."""
    max_in_flight: _Window = 64
    """The most that `in_flight = "auto"` may choose."""
    retry_initial: Period = 0.5
    """The wait before the first retry. It doubles with each failure."""
    retry_max: Period = 30
    """The longest wait between retries."""
    park_after: int | None = Field(default=None, ge=1)
    """How many refusals it takes to set a message aside. By default it holds the queue for ever."""

    @property
    def window(self) -> int:
        """The most that can be in flight."""
        return self.max_in_flight if self.in_flight == "auto" else self.in_flight

    @property
    def backoff(self) -> Backoff:
        return Backoff(self.retry_initial, self.retry_max)

    @model_validator(mode="after")
    def _check_retries(self) -> Self:
        if self.retry_initial > self.retry_max and "retry_initial" in self.model_fields_set:
            raise SettingError("is longer than retry_max", "Shorten it, or raise that.", key="retry_initial")
        if (
            self.in_flight != "auto"
            and self.max_in_flight != type(self).model_fields["max_in_flight"].default
        ):
            raise SettingError("has no effect", 'Set in_flight = "auto", or remove it.', key="max_in_flight")
        return self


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
    def sink_name(self) -> str:
        return "extract" if self.extract else "door"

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
        texts |= {f"door.{key}": text for key, text in self.door.templates().items()} if self.door else {}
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
        if self.extract:
            self._check_extract_names(self.extract.prefix or "")
        elif connector_class(self.source.type).manifest.yields is Table:
            remedy = f'A {self.source.type} source gives tables, which no door takes: set dir = "extracts".'
            raise SettingError("is missing", remedy, key="extract")
        elif not self.door:
            raise SettingError("is missing", "Add a [door] table, or [extract] in its place.", key="door")
        return self

    def _check_extract_names(self, prefix: str) -> None:
        from connectors.extracts.names import is_source_name, usable_source_name

        if not is_source_name(self.name):
            remedy = f'Set name = "{usable_source_name(self.name)}" at the top of the config.'
            raise SettingError(
                f"an extract named {self.name!r} would be skipped by its reader", remedy, key="name"
            )
        for table in self.source.table_names:
            if len(prefix + table) > LONGEST_NAME:
                raise SettingError(
                    f"with extract.prefix, {table!r} has over {LONGEST_NAME} characters",
                    f'Use "{table[: LONGEST_NAME - len(prefix)]}".',
                    key="source.tables",
                )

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
