"""The settings reference, in Markdown."""

from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from connectors.operate.describing.form import Setting, form, settings_of
from connectors.operate.describing.schema import Schema, model_schema, sink_schemas
from connectors.operate.describing.toml_text import toml_value
from connectors.runtime.settings.sinks import SHORTHANDS, SinkOptions

_OPENING = """\
# Settings

<!-- Generated from the settings' docstrings: doorstep schema --markdown > docs/reference/settings.md -->

Every key of a connector's config. A duration is seconds, or text such as `"500ms"` or `"5m"`. A relative path
starts at the config's folder. Give a secret or its `_file`, not both. The environment overrides any key:
`DOORSTEP_DOOR__TLS__CA_FILE` is `ca_file` under `[door.tls]`."""
_OF_ANY_SINK = """\
One of [several sinks](sinks.md). It takes every key of `[door]` or of `[extract]`, as its `type` says, and
those below, which `[door]` and `[extract]` take too.
`DOORSTEP_SINKS__AUDIT__TOKEN` is `token` under `[sinks.audit]`."""


def reference(source_types: Sequence[str]) -> str:
    from connectors.folders import FolderSettings
    from connectors.pull import ApiSettings, TableSourceSettings

    forms = {source_type: form(source_type) for source_type in source_types}
    shared = forms[source_types[0]]
    families: list[str] = []
    bases: dict[str, type[BaseModel]] = {
        "every folder": FolderSettings,
        "every API source": ApiSettings,
        "every source of tables": TableSourceSettings,
    }
    for title, base in bases.items():
        common = {setting.key: setting for setting in settings_of(model_schema(base), "source.")}
        # A setting without a description differs by source, so each source lists its own.
        common = {key: setting for key, setting in common.items() if setting.meaning or setting.is_table}
        members = {name: forms.pop(name) for name in list(forms) if common.keys() <= forms[name].keys()}
        families += _family(title, common, members)
    parts = [_OPENING, "## At the top", *_section(shared, "")]
    for source_type, settings in forms.items():
        parts += [f"## `[source]`: {source_type}", *_section(settings, "source")]
    parts += families
    for table in shared.values():
        if table.key == "parts":
            parts += _named_sinks()
        if table.is_table and not table.table and table.key != "source":
            parts += [f"## `[{table.key}]`", *_section(shared, table.key)]
    return "\n\n".join(filter(None, parts))


def _named_sinks() -> Iterator[str]:
    key = "sinks.NAME"
    common = {setting.key: setting for setting in settings_of(model_schema(SinkOptions), f"{key}.")}
    yield from (f"## `[{key}]`", _OF_ANY_SINK, *_section(common, key))
    for sink_type, schema in sink_schemas().items():
        if sink_type not in SHORTHANDS:
            own = {s.key: s for s in settings_of(schema, f"{key}.") if s.key not in common}
            yield from (f"## `[{key}]`: {sink_type}", *_section(own, key))


def _family(title: str, common: dict[str, Setting], members: dict[str, dict[str, Setting]]) -> Iterator[str]:
    if members:
        yield from (f"## `[source]`: {title}", *_section(common, "source"))
    for source_type, settings in members.items():
        own = {
            key: setting
            for key, setting in settings.items()
            if setting.is_table or setting != common.get(key)
        }
        yield from (f"## `[source]`: {source_type}", "Besides those, or in their place:")
        yield from _section(own, "source")


def _section(settings: dict[str, Setting], table: str) -> Iterator[str]:
    own = [setting for setting in settings.values() if setting.table == table]
    rows = [_row(setting) for setting in own if not setting.is_table]
    yield "\n".join(["| Key | Takes | Default | Meaning |", "|---|---|---|---|", *rows])
    for inner in own:
        if table and inner.is_table:
            # Skip a table whose keys are all listed under the source's family.
            if any(setting.table == inner.key for setting in settings.values()):
                yield from (f"### `[{inner.key}]`", inner.meaning, *_section(settings, inner.key))
        elif entry := _entry_schema(inner):
            key = f"{inner.key}.NAME"
            keys = {setting.key: setting for setting in settings_of(entry, f"{key}.")}
            yield from (f"### `[{key}]`", *_section(keys, key))
        elif "properties" in (item := inner.schema.get("items", {})):
            keys = {setting.key: setting for setting in settings_of(item, f"{inner.key}.")}
            yield from (f"### `[[{inner.key}]]`", *_section(keys, inner.key))


def _entry_schema(setting: Setting) -> Schema | None:
    """The schema of the setting's entries, if they can be tables of settings."""
    entry = setting.schema.get("additionalProperties")
    forms = entry.get("anyOf", [entry]) if isinstance(entry, dict) else []
    return next((form for form in forms if "properties" in form), None)


def _row(setting: Setting) -> str:
    default = "" if setting.default is None else f"`{toml_value(setting.default)}`"
    cells = (f"`{setting.name}`", setting.kind, "required" if setting.required else default, setting.meaning)
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
