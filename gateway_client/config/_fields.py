"""The building blocks of a settings model."""

import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self
from urllib.parse import urlsplit

import pytimeparse2
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    GetCoreSchemaHandler,
    SecretStr,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
    model_validator,
)
from pydantic_core import core_schema

from gateway_client.config._errors import SettingError
from gateway_client.config._explain import table_at
from gateway_client.config._files import read_secret
from gateway_client.config._invisible import invisible_in

pytimeparse2.disable_dateutil()


def _seconds(value: object) -> float:
    seconds = pytimeparse2.parse(value) if isinstance(value, str) else value
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 <= seconds < math.inf:
        raise SettingError(f"{value!r} is not a duration", 'Write seconds, or text such as "500ms" or "5m".')
    return seconds


def _above_zero(seconds: float) -> float:
    if seconds == 0:
        raise SettingError("cannot be zero", 'Write a duration such as "500ms" or "5m".')
    return seconds


class Inherited(str):
    """Text from a file that the config extends. As a relative path, it starts at that file's folder."""

    folder: Path

    def __new__(cls, text: str, folder: Path) -> Self:
        inherited = super().__new__(cls, text)
        inherited.folder = folder
        return inherited

    def __getnewargs__(self) -> tuple[str, Path]:  # type: ignore[override]
        return str(self), self.folder


def _anchored(value: object, info: ValidationInfo) -> Path:
    text = os.fspath(value) if isinstance(value, str | Path) else ""
    if not text.strip() or not text.isprintable():
        raise SettingError(
            f"{value!r} is not a path", "Write a path; in single quotes if it has a backslash."
        )
    folder = value.folder if isinstance(value, Inherited) else (info.context or {}).get("folder", "")
    # Links stay unresolved: a file's identity holds its path as configured.
    return Path(os.path.abspath(os.path.join(folder, os.path.expanduser(text))))


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _texts(value: object) -> Iterator[str]:
    """The strings in a value. Prose and queries are split into words, since they may have no-break spaces."""
    if isinstance(value, str):
        yield from re.split(r"\s", value) if " " in value.strip() else [value]
    elif isinstance(value, list | dict):
        for part in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _texts(part)


Duration = Annotated[
    float,
    BeforeValidator(_seconds),
    WithJsonSchema({"title": "duration", "anyOf": [{"type": "number", "minimum": 0}, {"type": "string"}]}),
]
"""Seconds, written as a number or as text such as "500ms"."""

Period = Annotated[Duration, AfterValidator(_above_zero)]
"""A duration above zero."""

Size = Annotated[
    ByteSize, WithJsonSchema({"title": "size", "anyOf": [{"type": "integer"}, {"type": "string"}]})
]
"""Bytes, written as a number or as text such as "2MiB"."""

ConfigPath = Annotated[Path, BeforeValidator(_anchored)]
"""An absolute path. A relative one starts at the config file's folder."""

TextList = Annotated[list[str], BeforeValidator(_listed, json_schema_input_type=list[str] | str)]
"""A list of texts, where one may be written without the brackets."""


class Address(NamedTuple):
    """A `host:port`."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @classmethod
    def parse(cls, text: str) -> Self:
        with suppress(ValueError):
            parts = urlsplit(f"//{text.strip()}")
            if parts.hostname and parts.port is not None and parts.netloc == text.strip() and "@" not in text:
                parts.hostname.encode("idna")
                return cls(parts.hostname, parts.port)
        raise SettingError("not a host and port", 'Write it as "127.0.0.1:8080", with no scheme or login.')

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, __: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        return core_schema.no_info_after_validator_function(
            cls.parse, core_schema.str_schema(), serialization=core_schema.to_string_ser_schema()
        )

    @classmethod
    def __get_pydantic_json_schema__(cls, _: Any, __: Any) -> dict[str, str]:
        return {"title": "host:port", "type": "string"}


class Section(BaseModel):
    """A table in a config file. It refuses unknown keys; a secret `x` may instead be given as `x_file`."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        validate_default=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @classmethod
    @cache
    def secret_keys(cls) -> list[str]:
        return [key for key, field in cls.model_fields.items() if field.annotation == SecretStr | None]

    def secret(self, key: str) -> str | None:
        """The secret's current value: its file is read again at each call."""
        if path := getattr(self, f"{key}_file", None):
            try:
                return read_secret(path)
            except SettingError as error:
                raise SettingError(error.cause, error.remedy, key=f"{key}_file") from None
        value: SecretStr | None = getattr(self, key)
        return None if value is None else value.get_secret_value().strip()

    def secret_setting(self, key: str) -> str:
        """Which of `key` and `key_file` is in use, for messages."""
        return f"{key}_file" if getattr(self, f"{key}_file", None) else key

    @field_validator("*", mode="wrap")
    @classmethod
    def _check_visible(
        cls, value: object, handler: Callable[[object], object], info: ValidationInfo
    ) -> object:
        """Rejects invisible characters. A nested section checks itself, so as to name the key at fault."""
        found = next(filter(None, map(invisible_in, _texts(value))), None)
        if found and info.field_name not in cls.secret_keys() and not table_at(cls, info.field_name or ""):
            raise SettingError(f"has an invisible character, {found}", "Type the value again.")
        return handler(value)

    @model_validator(mode="after")
    def _check_secrets(self) -> Self:
        for key in self.secret_keys():
            if getattr(self, key) is not None and getattr(self, f"{key}_file", None):
                raise SettingError(f"is set together with {key}_file", "Remove one of the two.", key=key)
            secret = self.secret(key)
            if secret is not None and not (secret and secret.isprintable()):
                raise SettingError(
                    "is empty, or holds a line break or an invisible character",
                    "Give the secret alone, on one line.",
                    key=key,
                )
        return self
