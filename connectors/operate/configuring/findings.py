"""Assigns validation errors to the fields of a form that can fix them."""

import tomllib
from collections.abc import Mapping
from typing import Any

from connectors.operate.configuring.form_words import beside_field, of_unsaved
from connectors.operate.configuring.questions import Questions
from connectors.operate.configuring.rows import ROW_KEY
from connectors.operate.describing.form import Setting, holder_of
from gateway_client.config import ConfigError, SettingError


def by_field(error: ConfigError, questions: Questions, values: Mapping[str, Any]) -> dict[str, str]:
    """Each error's text by its field's key. The key "" has an error that belongs to no field."""
    found: dict[str, str] = {}
    for key, mistake in error.mistakes.items():
        setting, row = holder_of(key.partition("[")[0], questions.form), ROW_KEY.match(key)
        if key == "name":
            found[key] = beside_field(mistake, key)
        elif setting and row and row["field"] in setting.schema.get("items", {}).get("properties", ()):
            found.setdefault(row[0], beside_field(mistake, row["field"]))
        elif setting and (shown := questions.by_key.get(questions.asked_as(setting.key))):
            where = "" if key in questions.keys_of(shown) else f"{key}: "
            found.setdefault(shown.key, where + _words(shown, values.get(shown.key), mistake))
    return found or {"": of_unsaved(str(error))}


def _words(setting: Setting, value: Any, mistake: SettingError) -> str:
    if setting.types == {"object"} and isinstance(value, str):
        try:
            tomllib.loads(value)
        except tomllib.TOMLDecodeError as error:
            return f'cannot be read: {error}. Write name = "value" on each line, with straight quotes.'
    return beside_field(mistake, setting.name)
