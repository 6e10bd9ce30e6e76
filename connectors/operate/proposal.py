"""A new or changed config, from someone who may neither read a stored secret nor have it sent elsewhere."""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from pydantic import Field, create_model

from connectors.contract import connector_class
from connectors.operate import secrecy
from connectors.operate.draft import SINKS, Draft
from connectors.operate.form import Setting, fields_of, flattened
from connectors.operate.source_types import source_type
from connectors.operate.steps import Step, step_of
from connectors.operate.toml_edit import changed
from connectors.runtime.service import as_service
from connectors.runtime.settings import ENV_PREFIX, Location, Settings
from gateway_client import DoorSettings
from gateway_client.config import ConfigError, SettingError, read_toml, set_by_environment, validate

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_USUAL = ("url", "flow", "endpoint", "token")
_FIXED = ("name", "state_dir", "source.type")
"""Another name or state directory would leave the parked messages behind."""

Address = dict[str, Any]
"""The values that steer a connection, by key."""


class Proposal(Draft):
    """Each secret is tied to the address that it was given for. `protected` names further private files."""

    def __init__(self, type_: str, path: Path, protected: Sequence[Path], original: bytes | None) -> None:
        if trouble := source_type(type_).trouble:
            raise ConfigError(trouble)
        super().__init__(type_, path)
        self.original = original
        """The file as it was when the editing began."""
        self._protected = protected
        self._fields = dict(fields_of(self.model))
        self._written = _tables_in(original) if original else {}
        self._stored = flattened(self._written, self.form)
        self.values |= self._stored
        self._first_address = {part: self._address(part) for part in ("source", *SINKS)}
        if original is None:
            self._first_address["source"] = {}  # A token in the environment was not meant for this one.
        self._given_for = {key: self._address(self.form[key].part) for key in self._concealed()}

    @classmethod
    def new(cls, type_: str, folder: Path, name: str, protected: Sequence[Path] = ()) -> Self:
        if not _NAME.fullmatch(name):
            remedy = 'Use up to 64 letters, digits, "-" and "_", as in "orders-eu".'
            raise SettingError("cannot name a connector", remedy, key="name")
        if os.path.lexists(path := folder / f"{name}.toml"):
            raise SettingError(f"is taken by {path}", "Choose another, or edit that one.", key="name")
        return cls(type_, path, protected, None)

    @classmethod
    def editing(cls, path: Path, protected: Sequence[Path] = ()) -> Self:
        read_toml(path)  # For its words on a file that cannot be read.
        original = path.read_bytes()
        source = _tables_in(original).get("source")
        if not (isinstance(source, dict) and isinstance(source.get("type"), str)):
            raise ConfigError(f"{path} names no type of source. Under [source], set type.")
        return cls(source["type"], path, protected, original)

    def copy(self) -> Self:
        """One that later answers leave alone, so that what was found safe is what is used."""
        twin = copy(self)
        twin.values, twin.secrets, twin._given_for = {**self.values}, {**self.secrets}, {**self._given_for}
        return twin

    # What to ask

    def steps(self) -> list[Step]:
        return [step for step in Step if step in (Step.PROBE, Step.REVIEW) or self.asked(step)]

    def asked(self, step: Step) -> list[Setting]:
        other_sinks = set(SINKS) - set(self.sinks)
        return [
            setting
            for setting in self.form.values()
            if step_of(setting) is step
            and setting.key not in _FIXED
            and setting.part not in other_sinks
            and self._shown_as(setting.key) == setting.key
            and (not setting.is_table or self.is_switch(setting))
        ]

    def usual(self) -> set[str]:
        """The keys that most people have to think about."""
        own = (setting for setting in self.form.values() if setting.table in ("source", *SINKS))
        return {
            *(key for login in self.logins() for key in login if key),
            *(s.key for s in own if s.required or s.name in _USUAL),
            *(s.key for s in self.form.values() if s.table == "source" and self.takes_content(s)),
        }

    def is_switch(self, setting: Setting) -> bool:
        """Whether it is an optional table, which may mean something even when it is empty."""
        field = self._fields.get(setting.key)
        return bool(setting.is_table and setting.table and field and field.default is None)

    def takes_content(self, setting: Setting) -> bool:
        """A credential's file is given by its content, since a path could be that of anybody's."""
        return secrecy.names_credential(setting.name)

    def is_sealed(self, setting: Setting) -> bool:
        """A secret that has no file to go in can be kept or removed, but not given."""
        return setting.is_secret and not self.has_file(setting)

    def is_set(self, setting: Setting) -> bool:
        return any(key in self.values or key in self.secrets for key in self._forms(setting))

    def conceals(self, setting: Setting, value: Any) -> bool:
        field = self._fields.get(setting.key)
        return secrecy.is_concealed(setting, value, is_private=bool(field and not field.repr))

    def is_hidden(self, setting: Setting) -> bool:
        return setting.key in self._given_for

    def text(self, setting: Setting) -> str:
        return "" if self.is_hidden(setting) else setting.lines(self.values.get(setting.key))

    # Answers

    def choose_sink(self, sink: str) -> None:
        if sink not in self.sinks:
            raise SettingError("cannot take this source", f"Choose {' or '.join(self.sinks)}.", key=sink)
        for other in set(SINKS) - {sink}:
            self._remove(self.form[other])
        self.values[sink] = {}

    def fill(self, answers: Mapping[str, str], removals: Iterable[str] = ()) -> None:
        """Answers that were given together. An empty one keeps a hidden value, and removes any other."""
        asked = {setting.key: setting for step in Step for setting in self.asked(step)}
        removals = list(removals)
        for key in (*answers, *removals):
            if key not in asked or (answers.get(key) and self.is_sealed(asked[key])):
                self._setting(key)  # It knows what a misspelt key may have meant.
                raise SettingError("cannot be set here", "Edit the config by hand.", key=key)
        for key in removals:
            self._remove(asked[key])
        # Switches come last, so that one that is turned off takes its table's answers with it.
        in_order = sorted(answers, key=lambda key: asked[key].is_table)
        were_on = {key for key in answers if asked[key].is_table and key in self.values}
        given = [key for key in in_order if self._take(asked[key], answers[key], key in were_on)]
        for key in self._concealed():
            if key in given:
                self._given_for[key] = self._address(self.form[key].part)

    def _take(self, setting: Setting, text: str, was_on: bool) -> bool:
        text = re.sub(r"\r\n?", "\n", text).strip()
        if setting.is_table:
            if text == "true":
                self._open(setting.key)
            elif was_on:
                self._remove(setting)
            return False
        is_default = setting.key not in self.values and setting.kind == "true or false"
        if text == self.text(setting).strip() or (is_default and text == setting.lines(setting.default)):
            return False
        self._remove(setting)
        if text:
            self._open(setting.table)
            if setting.is_secret or self.takes_content(setting):
                self.secrets[setting.key] = text
            else:
                self.values[setting.key] = setting.parse_lines(text)
        return bool(text)

    def _open(self, table: str) -> None:
        while table:
            self.values.setdefault(table, {})
            table = table.rpartition(".")[0]

    def _remove(self, setting: Setting) -> None:
        for store in (self.values, self.secrets, self._given_for):
            for key in list(store):
                if key in self._forms(setting) or key.startswith(f"{setting.key}."):
                    del store[key]

    # The result

    def private_files(self) -> dict[str, str]:
        """What is to be written in each, by the key that will name the file."""
        return {f"{key.removesuffix('_file')}_file": f"{text}\n" for key, text in self.secrets.items()}

    def changes(self, files: Mapping[str, str]) -> dict[str, Any]:
        """By key, with None for a removal. `files` says where each of the private files is."""
        values = self.values | dict(files)
        gone = {key: None for key in self._stored if key not in values}
        new = {
            key: value
            for key, value in values.items()
            if self._stored.get(key) != value
            and not (self.form[key].is_table and any(other.startswith(f"{key}.") for other in values))
        }
        return new | {key: None for key in gone if self.form[key].table not in gone}

    def summary(self) -> Iterator[tuple[str, str | None, bool]]:
        """Each key that is set or was removed, its text unless that is hidden, and whether it has changed."""
        changed_keys = set(map(self._shown_as, self.changes(self.private_files())))
        for key, setting in self.form.items():
            is_listed = key in changed_keys or (self.is_set(setting) and not setting.is_table)
            if is_listed and self._shown_as(key) == key:
                yield key, None if self.is_hidden(setting) else self.text(setting), key in changed_keys

    def findings(self, up_to: Step = Step.REVIEW) -> dict[str, str]:
        """What is wrong, by the key of the answer to correct. Under "" is what no answer can mend."""
        try:
            with self.settings(up_to):
                return {}
        except ConfigError as error:
            asked = {setting.key for step in Step for setting in self.asked(step)}
            found: dict[str, str] = {}
            for key, mistake in error.mistakes.items():
                setting = self.holder(key.partition("[")[0])
                if setting and (shown := self._shown_as(setting.key)) in asked:
                    where = "" if key in self._forms(self.form[shown]) else f"{key}: "
                    found.setdefault(shown, f"{where}{mistake}")
            return found or {"": str(error)}

    @contextmanager
    def settings(self, up_to: Step = Step.REVIEW) -> Iterator[Settings]:
        """The one way to use a proposal. Raises `ConfigError` unless it is safe, and valid as far as that."""
        source_only = up_to not in (Step.SINK, Step.REVIEW)
        refusals = {k: why for k, why in self._refusals() if not source_only or k.startswith("source.")}
        if refusals:
            raise ConfigError(*(why.at("", key) for key, why in refusals.items()), mistakes=refusals)
        with TemporaryDirectory(prefix="doorstep-") as folder:
            files = {key: os.path.join(folder, key) for key in self.private_files()}
            for key, text in self.private_files().items():
                Path(files[key]).write_text(text, "utf-8")
            tables = as_service(changed(self._written, self.changes(files)), self.path)
            tables = {"name": self.path.stem, self.sink: {}} | tables
            try:
                yield (
                    self._source_alone(tables, up_to) if source_only else self._validated(self.model, tables)
                )
            except ConfigError as error:
                raise _without(f"{folder}/", error) from None

    def _source_alone(self, tables: dict[str, Any], up_to: Step) -> Settings:
        """A source is probed before its sink is chosen. The door that stands in is never called."""
        config = connector_class(self.source_type).manifest.config
        if up_to in (Step.CONNECTION, Step.PROBE):  # What to read is chosen from a catalog, and so later.
            unchosen: dict[str, Any] = {
                setting.name: (dict, Field(default={}, validate_default=False))
                for setting in self.asked(Step.SCOPE)
                if setting.table == "source" and setting.required and setting.has_entries
            }
            config = create_model(config.__name__, __base__=config, **unchosen) if unchosen else config
        known = self._validated(create_model("Source", __base__=Location, source=config), tables)
        return self.model.model_construct(**dict(known), door=DoorSettings(endpoint="http://door.invalid"))

    def _validated(self, model: Any, tables: dict[str, Any]) -> Any:
        return validate(model, tables, self.path, env_prefix=ENV_PREFIX)

    # The secret rule

    def _refusals(self) -> Iterator[tuple[str, SettingError]]:
        for key, address in self._given_for.items():
            setting = self.form[key]
            if moved := self._moved(setting.part, address):
                again = "Edit the config by hand" if self.is_sealed(setting) else "Type it again"
                yield key, SettingError(f"was given before {moved} changed", f"{again}, or remove it.")
        for keys, variable in set_by_environment(self.model, ENV_PREFIX).items():
            given = self.holder(".".join(keys))
            if not given or given.part not in ("source", self.sink):
                continue
            is_secret = given.has_entries or self.conceals(given, os.environ.get(variable, "?"))
            if is_secret and self._moved(given.part, self._first_address[given.part]):
                cause = f"comes from ${variable}, which must not go to a new address"
                yield given.key, SettingError(cause, "Start the console without that variable.")
        yield from self._misplaced()

    def _misplaced(self) -> Iterator[tuple[str, SettingError]]:
        changed_keys = self.changes({}).keys()
        source_changed = any(key.startswith("source.") for key in changed_keys)
        places = None
        for key, value in self.values.items():
            setting = self.form[key]
            if secrecy.credentials_named(value) - secrecy.credentials_named(self._stored.get(key)):
                yield key, SettingError("names a file to be read", "Edit the config by hand.")
            # Another setting, such as a glob, may widen what is read from a folder that stays the same.
            is_affected = key in changed_keys or (source_changed and setting.table == "source")
            is_path = "path" in setting.kind or setting.name.endswith("_file")
            if is_affected and is_path and not self.takes_content(setting):
                places = places or secrecy.Places(self.path.parent, self._protected)
                for _, text in secrecy.texts_in(value):
                    if objection := places.objection(setting, text, self.path.stem):
                        yield key, objection

    def _address(self, part: str) -> Address:
        return {
            key: value
            for key, value in (self.values | self.secrets).items()
            if key.startswith(f"{part}.")
            and (not self.form[key].is_table or self.is_switch(self.form[key]))
            and self._shown_as(key) == key
            and secrecy.steers(self.form[key], value)
        }

    def _moved(self, part: str, before: Address) -> str | None:
        now = self._address(part)
        return next((key for key in now | before if now.get(key) != before.get(key)), None)

    def _concealed(self) -> set[str]:
        given = self.values | self.secrets
        return {self._shown_as(key) for key, value in given.items() if self.conceals(self.form[key], value)}

    def _shown_as(self, key: str) -> str:
        """A secret and its `_file` are one question."""
        secret = self.form.get(key.removesuffix("_file"))
        return secret.key if secret and secret.is_secret else key

    def _forms(self, setting: Setting) -> set[str]:
        return {setting.key, f"{setting.key}_file"} if setting.is_secret else {setting.key}


def _tables_in(content: bytes) -> dict[str, Any]:
    return tomllib.loads(re.sub(r"\r\n?", "\n", content.decode("utf-8-sig")))


def _without(folder: str, error: ConfigError) -> ConfigError:
    """Where a typed secret lay for a moment means nothing to the one who typed it."""
    mistakes = {
        key: SettingError(mistake.cause.replace(folder, ""), mistake.remedy, key=mistake.key)
        for key, mistake in error.mistakes.items()
    }
    return ConfigError(str(error).replace(folder, ""), mistakes=mistakes)
