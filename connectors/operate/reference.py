"""The settings reference, in Markdown."""

from collections.abc import Iterator, Sequence

from connectors.operate.form import Setting, form, settings_of
from connectors.operate.schema import model_schema
from connectors.operate.toml_text import toml_value

_OPENING = """\
# Settings

<!-- Generated from the settings' docstrings: doorstep schema --markdown > docs/settings.md -->

Every key of a connector's config. A duration is seconds, or text such as `"500ms"` or `"5m"`. A relative path
starts at the config's folder. Give a secret or its `_file`, not both. The environment overrides any key:
`DOORSTEP_DOOR__TLS__CA_FILE` is `ca_file` under `[door.tls]`."""


def reference(source_types: Sequence[str]) -> str:
    from connectors.pull import ApiSettings

    forms = {source_type: form(source_type) for source_type in source_types}
    shared = forms[source_types[0]]
    parts = [_OPENING, "## At the top", *_section(shared, "")]
    common = {setting.key: setting for setting in settings_of(model_schema(ApiSettings), "source.")}
    apis = {name: settings for name, settings in forms.items() if common.keys() <= settings.keys()}
    for source_type, settings in forms.items():
        if source_type not in apis:
            parts += [f"## `[source]`: {source_type}", *_section(settings, "source")]
    if apis:
        parts += ["## `[source]`: every API source", *_section(common, "source")]
    for source_type, settings in apis.items():
        own = {key: setting for key, setting in settings.items() if setting != common.get(key)}
        parts += [
            f"## `[source]`: {source_type}",
            "Besides those, or in their place:",
            *_section(own, "source"),
        ]
    for table in shared.values():
        if table.is_table and not table.table and table.key != "source":
            parts += [f"## `[{table.key}]`", *_section(shared, table.key)]
    return "\n\n".join(filter(None, parts))


def _section(settings: dict[str, Setting], table: str) -> Iterator[str]:
    own = [setting for setting in settings.values() if setting.table == table]
    rows = [_row(setting) for setting in own if not setting.is_table]
    yield "\n".join(["| Key | Takes | Default | Meaning |", "|---|---|---|---|", *rows])
    for inner in own:
        if table and inner.is_table:
            yield from (f"### `[{inner.key}]`", inner.meaning, *_section(settings, inner.key))


def _row(setting: Setting) -> str:
    default = "" if setting.default is None else f"`{toml_value(setting.default)}`"
    cells = (f"`{setting.name}`", setting.kind, "required" if setting.required else default, setting.meaning)
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
