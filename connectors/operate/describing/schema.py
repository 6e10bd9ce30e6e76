"""A config as JSON Schema: for editors, and as the description that forms and references are made from."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from connectors.contract import SettingError, connector_class, installed_sinks
from connectors.runtime.settings import Settings
from connectors.runtime.settings.delivery import Pace
from connectors.runtime.settings.sinks import SHORTHANDS, SinkOptions, entry_model

Schema = dict[str, Any]

_DIALECT = "http://json-schema.org/draft-07/schema#"  # The newest that every TOML editor reads.


def config_schema(source_type: str) -> Schema:
    """The schema for any config of this source type, whatever sinks it has."""
    schema, sinks = schema_of(source_type), sink_schemas()
    tables = schema["properties"]
    for name in SHORTHANDS:
        tables[name] = sinks[name] | {"description": tables[name]["description"]}
    # `[sinks.door]` and `[sinks.extract]` may leave out `type`.
    named_as_type = {
        name: {
            "if": {"required": ["type"]},
            "then": {"$ref": "#/properties/sinks/additionalProperties"},
            "else": {"$ref": f"#/properties/{name}"},
        }
        for name in SHORTHANDS
    }
    tables["sinks"] |= {"properties": named_as_type, "additionalProperties": _by_type(sinks)}
    return schema


def sink_schemas() -> dict[str, Schema]:
    """The schema of a sink's table, for each installed type."""
    schemas = {}
    for sink_type in installed_sinks():
        with suppress(SettingError):  # A broken plugin is reported for the config that names it.
            schemas[sink_type] = model_schema(entry_model(sink_type))
            del schemas[sink_type]["$schema"]
    return schemas


def schema_of(source_type: str, model: type[Settings] | None = None) -> Schema:
    """The schema with only the sinks that `model` has: by default, a plain `[door]` or `[extract]`."""
    config = connector_class(source_type).manifest.config
    schema = model_schema(model or create_model("Settings", __base__=Settings, source=config))
    # Not required, since loading takes the name from the file's name, and the type from the daemon.
    source = schema["properties"]["source"]
    schema["required"].remove("name")
    source["required"].remove("type")
    source["properties"]["type"]["enum"] = [source_type]
    return schema


def any_type_schema(source_types: Sequence[str]) -> Schema:
    """The schema for a config of any of these types, where `source.type` decides the keys of `[source]`."""
    schemas = {source_type: config_schema(source_type) for source_type in source_types}
    chooser = _by_type({name: schema["properties"]["source"] for name, schema in schemas.items()})
    shared = schemas[source_types[0]]
    return shared | {"properties": shared["properties"] | {"source": chooser}}


def _by_type(schemas: Mapping[str, Schema]) -> Schema:
    """A table whose `type` decides which other keys it may have."""
    return {
        "type": "object",
        "required": ["type"],
        "properties": {"type": {"enum": list(schemas)}},
        "allOf": [
            {"if": {"required": ["type"], "properties": {"type": {"const": name}}}, "then": schema}
            for name, schema in schemas.items()
        ],
    }


def model_schema(model: type[BaseModel]) -> Schema:
    schema = model.model_json_schema(schema_generator=_ForToml)
    definitions = schema.pop("$defs", {})
    return {"$schema": _DIALECT, **_inlined(schema, definitions)}


class _ForToml(GenerateJsonSchema):
    """TOML has no null, keys keep their order, and the names of our classes mean nothing to a reader."""

    def sort(self, value: Schema, parent_key: str | None = None) -> Schema:
        return value

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: core_schema.NullableSchema) -> Schema:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> Schema:
        described = super().default_schema(schema)
        if described.get("default") is None or described.get("writeOnly"):
            described.pop("default", None)
        return described

    def model_schema(self, schema: core_schema.ModelSchema) -> Schema:
        described = super().model_schema(schema)
        if issubclass(schema["cls"], SinkOptions):
            _complete_options(described["properties"])
        return {key: value for key, value in described.items() if key not in ("title", "description")}

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> Schema:
        """A validator with no declared input is assumed to take one item for a list, or a scalar for a
        string.
        """
        described = super().function_before_schema(schema)
        if "json_schema_input_schema" in schema:
            return described
        if described.get("type") == "array":
            return {"anyOf": [described, described.get("items", {})]}
        if described.get("type") == "string" and "format" not in described:
            return {"anyOf": [described, {"type": "integer"}, {"type": "boolean"}]}
        return described

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}


def _complete_options(keys: Schema) -> None:
    """Adds to a sink's schema what its model only does in validators."""
    for name in Pace.model_fields:
        keys[name].pop("default", None)
        keys[name]["description"] = f"As `delivery.{name}`, which is its default, for this sink alone."
    # Without quotes, TOML reads `header.region` as a table.
    globs = keys["when"]["additionalProperties"]
    keys["when"]["patternProperties"] = {"^header$": {"type": "object", "additionalProperties": globs}}


def _inlined(node: Any, definitions: Schema) -> Any:
    """Replaces each `$ref` with its definition. A recursive table accepts anything at its second level."""
    if isinstance(node, list):
        return [_inlined(part, definitions) for part in node]
    if not isinstance(node, dict):
        return node
    own = {key: _inlined(value, definitions) for key, value in node.items() if key != "$ref"}
    if "$ref" not in node:
        return own
    others = dict(definitions)
    return _inlined(others.pop(node["$ref"].rpartition("/")[2], {}), others) | own
