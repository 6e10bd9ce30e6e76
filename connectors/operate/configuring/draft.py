"""A config being written: the answers so far, their mistakes, and what to ask next."""

import os
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from typing import Any

from connectors.contract import Message, Table, connector_class
from connectors.operate.describing.form import Setting, form, holder_of
from connectors.operate.describing.secrecy import is_template
from connectors.operate.describing.steps import Step, step_of
from connectors.runtime.settings import ENV_PREFIX, settings_model
from gateway_client.config import ConfigError, SettingError, validate, variable_for

SINKS = ("door", "extract")


def sinks_for(source_type: str) -> tuple[str, ...]:
    """The types of sink that can take this source's items, the usual one first."""
    return ("extract",) if connector_class(source_type).manifest.yields is Table else SINKS


class Draft:
    """Held in memory only. Secrets are kept apart from the values, since they go in files of their own."""

    def __init__(self, source_type: str, path: Path, written: Mapping[str, Any] | None = None) -> None:
        """`written` is the file's existing content, which decides which sinks the draft has."""
        self.source_type = source_type
        self.path = path
        self._shape(written or {})
        self.values: dict[str, Any] = {"source.type": source_type}
        self.secrets: dict[str, str] = {}
        self._answered = {"source.type"}
        for setting in self.form.values():
            if setting.table == "source" and setting.is_table and setting.required:
                self.values[setting.key] = {}  # So that validation asks for the keys inside it.

    def _shape(self, written: Mapping[str, Any]) -> None:
        source_type, short = self.source_type, [sink for sink in SINKS if sink in written]
        # Beside other sinks, `[door]` and `[extract]` also take `when` and `buffer`.
        is_one_of_several = written.get("sinks") or len(short) > 1
        typed = {sink: {"type": sink} for sink in short if is_one_of_several}
        try:
            self.model = settings_model(source_type, {**written, **typed})
        except SettingError as error:
            raise ConfigError(error.at(self.path)) from None
        has_parts = connector_class(source_type).manifest.yields is Message
        settings = form(source_type, self.model).items()
        self.form = {key: setting for key, setting in settings if has_parts or setting.part != "parts"}
        named = [f"sinks.{name}" for name in written.get("sinks", ())]
        self.has_fixed_sinks = bool(named) or len(short) > 1
        """If true, `sinks` lists the file's sinks. Otherwise it lists the types to choose from."""
        self.sinks = (*short, *named) if self.has_fixed_sinks else sinks_for(source_type)

    @property
    def sink(self) -> str:
        return self.chosen_sinks[0]

    @property
    def chosen_sinks(self) -> list[str]:
        """The sinks that have settings in the draft, else those in the environment, else the usual one."""
        given = {self.form[key].part for key in self.values | self.secrets}
        variables = {name.upper().partition("__")[0] for name in os.environ}
        chosen = [sink for sink in self.sinks if sink in given] or [
            sink for sink in self.sinks if variable_for(ENV_PREFIX, sink) in variables
        ]
        return chosen or [self.sinks[0]]

    def add(self, key: str, text: str) -> None:
        """Sets a value from its text. A list is appended to, and `TABLE.NAME` sets one entry of a table."""
        setting, entry = self._setting(key)
        if setting.is_secret and not (entry and is_template(setting, text)):
            raise SettingError("is a secret, which others could see here", self._instead(setting), key=key)
        _check_encoding(key, key + text)
        value = self._parsed(setting, text) if entry is None else setting.parse_entry(entry, text)
        before = self.values.get(setting.key)
        if isinstance(before, list) and isinstance(value, list):
            value = before + value
        elif isinstance(before, dict) and isinstance(value, dict):
            value = _merged(before, value)
        elif before not in (None, value):
            raise SettingError("is already set", "Give it once.", key=key)
        self.values[setting.key] = value
        self._answered.add(setting.key)

    def secret(self, key: str) -> Setting:
        """The secret setting with this key. Raises `SettingError` unless it can be kept in a file."""
        setting, _ = self._setting(key)
        if not self.has_file(setting):
            remedy = self._instead(setting) if setting.is_secret else f"Use --set {key}=VALUE."
            raise SettingError("is not a secret that can be kept in a file", remedy, key=key)
        return setting

    def answer(self, setting: Setting, text: str) -> None:
        """Replaces any earlier value. An empty answer leaves the setting out."""
        self._answered.add(setting.key)
        store = self.secrets if setting.is_secret else self.values
        store.pop(setting.key, None)
        if text := text.strip():
            _check_encoding(setting.key, text)
            store[setting.key] = text if setting.is_secret else self._parsed(setting, text)

    def validate(self) -> None:
        """Validates as a daemon would, with this process's environment. Raises `ConfigError`."""
        tables: dict[str, Any] = {"name": self.path.stem, self.sink: {}}
        for key, value in (self.values | self.secrets).items():
            *above, name = key.split(".")
            table = tables
            for part in above:
                table = table.setdefault(part, {})
            table[name] = table.get(name, {}) if self.form[key].is_table else value
        validate(self.model, tables, self.path, env_prefix=ENV_PREFIX)

    def mistakes(self) -> dict[str, SettingError]:
        """The mistakes, by the key of the setting to correct. Raises `ConfigError` if no answer could fix
        any.
        """
        try:
            self.validate()
        except ConfigError as error:
            mendable = {}
            for key, mistake in error.mistakes.items():
                setting = holder_of(key.partition("[")[0], self.form)
                if setting and not setting.is_table and (self.has_file(setting) or not setting.is_secret):
                    mendable[setting.key] = mistake
            if not mendable:
                raise
            return mendable
        return {}

    def next_question(self) -> tuple[Setting, SettingError | None] | None:
        """Asks about a wrong answer first, then the usual questions, then any remaining mistake."""
        mistakes = self.mistakes()
        wrong = (key for key in mistakes if key in self._answered and self._is_needed(key))
        unasked = (key for key in self._usual_questions() if not self._is_answered(key))
        if key := next(wrong, None) or next(unasked, None):
            return self.form[key], mistakes.get(key) if key in self._answered else None
        return next(((self.form[key], mistake) for key, mistake in mistakes.items()), None)

    def logins(self) -> Iterator[tuple[str | None, str]]:
        """The source's logins, as pairs of keys: the user name, if there is one, and the secret."""
        source = [s for s in self.form.values() if s.table == "source" and step_of(s) is Step.CONNECTION]
        for before, setting in pairwise(source):
            if self.has_file(setting):
                is_plain = before.kind == "text" or before.key == "source.key_file"
                has_name = is_plain and before.default is None and not before.required
                yield before.key if has_name else None, setting.key

    def _usual_questions(self) -> Iterator[str]:
        yield from self._required("source")
        for name, secret in self.logins():
            if name:
                yield name
            if not name or name in self.values:
                yield secret
        yield from self._door_questions() if self.sink == "door" else self._required(self.sink)

    def _required(self, table: str) -> Iterator[str]:
        return (s.key for s in self.form.values() if s.table == table and s.required and not s.is_table)

    def _door_questions(self) -> Iterator[str]:
        if "door.endpoint" not in self.values:
            yield "door.url"
            yield "door.flow" if "door.url" in self.values else "door.endpoint"
        is_declined = not any(key.startswith("door") for key in self.values | self.secrets)
        if is_declined and {"door.url", "door.endpoint"} <= self._answered:
            yield from self._required("extract")
        if not any(
            key.startswith(("door.username", "door.password", "door.oauth2")) for key in self._answered
        ):
            yield "door.token"

    def _is_answered(self, key: str) -> bool:
        forms = {key, f"{key}_file"} if self.form[key].is_secret else {key}
        in_environment = any(variable_for(ENV_PREFIX, form) in os.environ for form in forms)
        return in_environment or bool(forms & self._answered)

    def _is_needed(self, key: str) -> bool:
        """Whether to ask again at once. An optional setting left empty can wait: another may replace it."""
        return self.form[key].required or key in self.values or key in self.secrets

    def has_file(self, setting: Setting) -> bool:
        return setting.is_secret and f"{setting.key}_file" in self.form

    def _instead(self, secret: Setting) -> str:
        if self.has_file(secret):
            return f"Use --secret {secret.key}, which reads standard input, or --set {secret.key}_file=PATH."
        return (
            f"Set {variable_for(ENV_PREFIX, secret.key)} in the environment, or edit the config afterwards."
        )

    def _parsed(self, setting: Setting, text: str) -> Any:
        if setting.is_table and text.strip() != "{}":
            raise SettingError("is a table", f"Set each of its keys, as {setting.key}.KEY.", key=setting.key)
        if setting.kind == "path" and text and not os.path.samefile(self.path.parent, os.curdir):
            # The path was typed relative to the working directory, but a config's paths start at its folder.
            return os.path.abspath(os.path.expanduser(text))
        return setting.parse(text)

    def _setting(self, key: str) -> tuple[Setting, str | None]:
        if setting := holder_of(key, self.form):
            return setting, None if setting.key == key else key.removeprefix(f"{setting.key}.")
        if key.partition(".")[0] == "sinks":
            raise SettingError("cannot be set here", "Add [sinks.NAME] to the config by hand.", key=key)
        alike = [s.key for s in self.form.values() if s.name == key] or get_close_matches(key, self.form, n=1)
        remedy = f'Did you mean "{alike[0]}"?' if alike else "`doorstep schema --markdown` lists the keys."
        raise SettingError("unknown key", remedy, key=key)


def _merged(before: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    tables = (name for name in more if isinstance(before.get(name), dict) and isinstance(more[name], dict))
    return before | more | {name: _merged(before[name], more[name]) for name in tables}


def _check_encoding(key: str, text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise SettingError("is not UTF-8 text", "Set the terminal to UTF-8.", key=key) from None
