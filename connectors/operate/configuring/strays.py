"""Finds unknown keys in a config. A form has no field for them, so it offers to remove them."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from connectors.operate.configuring.toml_edit import Keys
from connectors.operate.describing.form import Setting


def strays_in(
    tables: Mapping[str, Any], form: Mapping[str, Setting], above: Keys = ()
) -> Iterator[tuple[Keys, str]]:
    """Each unknown key, with the key of the setting that was probably meant, or ""."""
    siblings = {setting.name: setting for setting in form.values() if setting.table == ".".join(above)}
    for name, value in tables.items():
        if name not in siblings and (*above, name) != ("sinks",):
            elsewhere = [key for key, setting in form.items() if setting.name == name]
            alike = [siblings[near].key for near in get_close_matches(name.lower(), siblings, n=1)]
            yield (*above, name), next(iter(elsewhere or alike), "")
        elif isinstance(value, dict) and name in siblings and siblings[name].is_table:
            yield from strays_in(value, form, (*above, name))
