"""The settings of one type of connector as a flat list: what to ask for, and how to read an answer."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, get_args

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from connectors.operate.describing.schema import Schema, schema_of
from connectors.operate.describing.toml_text import toml_key, toml_value
from connectors.runtime.settings import Settings
from connectors.runtime.settings.sinks import SHORTHANDS, SinkOptions

_PARSED_AS: dict[str, type] = {"boolean": bool, "integer": int, "number": float}
_LITERALS: dict[str, type] = {"array": list, "object": dict}
_KINDS = {"string": "text", "boolean": "true or false", "integer": "whole number", "object": "table"}
_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


@dataclass(frozen=True)
class Setting:
    key: str
    """Dotted, such as `door.tls.ca_file`."""
    schema: Schema
    required: bool
    """Required within its own table, which may itself be optional."""
    general_key: str
    """The key with a sink's type in place of its table: `door.token` for `sinks.audit.token`."""

    @property
    def table(self) -> str:
        return self.key.rpartition(".")[0]

    @property
    def name(self) -> str:
        return self.key.rpartition(".")[2]

    @property
    def part(self) -> str:
        """The top-level table that this setting is in, or is. Each named sink counts as one."""
        keys = self.key.split(".")
        return ".".join(keys[: 2 if keys[0] == "sinks" else 1])

    @property
    def is_of_sink(self) -> bool:
        return self.key.partition(".")[0] in (*SHORTHANDS, "sinks")

    @property
    def is_sink_option(self) -> bool:
        """Whether every type of sink has this setting, as with `when`. None of those is an address."""
        return self.is_of_sink and self.table == self.part and self.name in SinkOptions.model_fields

    @property
    def meaning(self) -> str:
        return " ".join(self.schema.get("description", "").split())

    @property
    def kind(self) -> str:
        """The type of value that the setting takes, in a few words."""
        return _kind(self.schema)

    @property
    def default(self) -> Any:
        """The default as it would be written in a file, or None."""
        value = self.schema.get("default")
        return duration_text(value) if self.kind == "duration" and isinstance(value, int | float) else value

    @property
    def is_table(self) -> bool:
        """Whether it holds further settings, as `door.tls` does."""
        return "properties" in self.schema

    @property
    def has_entries(self) -> bool:
        """Whether it takes keys of the user's choice, as `door.headers` does."""
        return not self.is_table and any(form.get("type") == "object" for form in _forms(self.schema))

    @property
    def has_rows(self) -> bool:
        """Whether it is a list of tables, as `expect` is."""
        return "properties" in self.schema.get("items", {})

    def row(self, number: int) -> list["Setting"]:
        """The settings of one table in the list, with keys such as `expect[0].name`."""
        return [*settings_of(self.schema["items"], f"{self.key}[{number}].")]

    @property
    def types(self) -> set[str]:
        """The JSON types that it may be written as."""
        return {form.get("type", "") for form in _forms(self.schema)}

    @property
    def is_secret(self) -> bool:
        return not self.is_table and _holds_secret(self.schema)

    def parse(self, text: str) -> Any:
        """The value that `text` stands for. What does not parse stays text, for validation to explain."""
        return _parsed(text, self.schema)

    def parse_entry(self, name: str, text: str) -> dict[str, Any]:
        """Parses one entry of a table with free keys. `NAME.KEY` sets one setting of that entry."""
        table = next(form for form in _forms(self.schema) if form.get("type") == "object")
        entry = next(iter(table.get("patternProperties", {}).values()), table.get("additionalProperties"))
        entry = entry if isinstance(entry, dict) else {}
        outer, _, inner = name.partition(".")
        for form in _forms(entry):
            if inner in form.get("properties", {}):
                return {outer: {inner: _parsed(text, form["properties"][inner])}}
        return {name: _parsed(text, entry)}

    def parse_lines(self, text: str) -> Any:
        """Like `parse`, for a text box: a list has an item on each line, and `""` is the empty string."""
        if "array" in self.types and "\n" in text:
            parsed = (self.parse(line.strip()) for line in text.split("\n") if line.strip())
            return [item for items in parsed for item in items]
        return "" if text == '""' and "array" not in self.types else self.parse(text)

    def lines(self, value: Any) -> str:
        """The text that `parse_lines` reads as this value."""
        if isinstance(value, list):
            return "\n".join(map(self.lines, value))
        if isinstance(value, dict) and self.types == {"object"}:
            return "\n".join(
                f"{toml_key(name)} = {toml_value(entry, multiline=True)}" for name, entry in value.items()
            )
        if value == "" or isinstance(value, bool | dict):
            return toml_value(value)
        return "" if value is None else str(value)


def form(source_type: str, model: type[Settings] | None = None) -> dict[str, Setting]:
    """Every setting by its key, each table before what it holds. A config's `model` adds its named sinks."""
    settings = settings_of(schema_of(source_type, model), "")
    # Leave out `sinks` if it is a table of free keys, which would treat its secrets as plain values.
    return {setting.key: setting for setting in settings if setting.key != "sinks" or setting.is_table}


def holder_of(key: str, settings: Mapping[str, Setting]) -> Setting | None:
    """The setting with this key, or else the table of free keys that it is an entry of."""
    tables = (s for s in settings.values() if s.has_entries and key.startswith(f"{s.key}."))
    return settings.get(key) or next(tables, None)


def fields_of(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """The model's fields by dotted key. Unlike a schema, they say what is optional and what is private."""
    for name, field in model.model_fields.items():
        yield prefix + name, field
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, BaseModel) and inner is not model:
                yield from fields_of(inner, f"{prefix}{name}.")


def flattened(tables: Mapping[str, Any], settings: Mapping[str, Setting]) -> dict[str, Any]:
    """A config's values by dotted key. A table that is present maps to `{}`, and its keys are separate."""
    found: dict[str, Any] = {"": tables}
    for key, setting in settings.items():
        if isinstance(table := found.get(setting.table), dict) and setting.name in table:
            found[key] = table[setting.name]
    return {key: {} if settings[key].is_table else value for key, value in found.items() if key}


def duration_text(seconds: float) -> str:
    for unit, length in _UNITS:
        if seconds >= length and seconds % length == 0:
            return f"{int(seconds // length)}{unit}"
    return f"{seconds * 1000:g}ms" if 0 < seconds < 1 else f"{seconds:.15g}s"


def settings_of(table: Schema, prefix: str, general_prefix: str | None = None) -> Iterator[Setting]:
    # A key that is required unless another replaces it is still the one to ask for.
    required = (*table.get("required", ()), *table.get("then", {}).get("required", ()))
    for name, schema in table["properties"].items():
        is_sink = prefix == "sinks."
        general = schema["properties"]["type"]["const"] if is_sink else (general_prefix or prefix) + name
        setting = Setting(prefix + name, schema, name in required, general)
        yield setting
        if setting.is_table:
            yield from settings_of(schema, f"{setting.key}.", f"{general}.")


def _forms(schema: Schema) -> list[Schema]:
    forms: list[Schema] = schema.get("anyOf", [schema])
    return forms


def _holds_secret(node: object) -> bool:
    if isinstance(node, dict):
        return node.get("writeOnly") is True or any(map(_holds_secret, node.values()))
    return isinstance(node, list) and any(map(_holds_secret, node))


def _kind(schema: Schema) -> str:
    if "title" in schema:
        return str(schema["title"])
    if "const" in schema:
        return toml_value(schema["const"])
    if "enum" in schema:
        return " or ".join(map(toml_value, schema["enum"]))
    if "anyOf" in schema:
        kinds = list(map(_kind, schema["anyOf"]))
        return kinds[0] if kinds[0].startswith("list") else " or ".join(kinds)
    if schema.get("type") == "array":
        return f"list ({_kind(schema.get('items', {}))})"
    if schema.get("writeOnly"):
        return "secret"
    if schema.get("format", "").endswith("path"):
        return "path"
    json_type: str = schema.get("type", "any")
    kind = _KINDS.get(json_type, json_type)
    if "minimum" in schema:
        kind += f" from {schema['minimum']}"
    return f"{kind} to {schema['maximum']}" if "maximum" in schema else kind


def _parsed(text: str, schema: Schema) -> Any:
    forms = {form.get("type", ""): form for form in _forms(schema)}
    with suppress(tomllib.TOMLDecodeError):
        literal, *more = tomllib.loads(f"value = {text}").values()
        if not more and any(isinstance(literal, _LITERALS.get(name, ())) for name in forms):
            return literal
    if forms.keys() == {"object"}:
        with suppress(tomllib.TOMLDecodeError):
            return tomllib.loads(text)  # The entries as lines of TOML.
    if "array" in forms:
        return [_parsed(text, forms["array"].get("items", {}))]
    takes_any_text = "string" in forms and "const" not in forms["string"]
    for name, python_type in _PARSED_AS.items():
        if name in forms and not takes_any_text:
            with suppress(ValidationError):
                return TypeAdapter(python_type).validate_python(text.strip())
    return text
