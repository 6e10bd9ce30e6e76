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
from connectors.operate import fleet
from connectors.operate.draft import SINKS, Draft
from connectors.operate.form import Setting, flattened, holder_of
from connectors.operate.guard import Guard
from connectors.operate.questions import Questions
from connectors.operate.secrecy import is_template, takes_templates
from connectors.operate.source_types import source_type
from connectors.operate.steps import Step
from connectors.operate.toml_edit import changed
from connectors.runtime.config_files import files_extended_by
from connectors.runtime.service import as_service
from connectors.runtime.settings import ENV_PREFIX, Location, Settings
from gateway_client import DoorSettings
from gateway_client.config import ConfigError, SettingError, read_toml, validate

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_ONLY_FOR_A_FILE = re.compile(r"Add it\.|Set it, or \w+_file\.")


class Proposal(Draft):
    """`protected` names private files beyond those that the folder's configs name."""

    def __init__(self, type_: str, path: Path, protected: Sequence[Path], original: bytes | None) -> None:
        if trouble := source_type(type_).trouble:
            raise ConfigError(trouble)
        self._written = _tables_in(original) if original else {}
        super().__init__(type_, path, self._written)
        self.original = original
        """The file as it was when the editing began."""
        self.questions = Questions(self)
        self._not_templates: dict[str, str] = {}
        """What was typed for a door's headers and cannot be taken, by key, until it is corrected."""
        self._stored = flattened(self._written, self.form)
        self.values |= self._stored
        self._guard = Guard(self.questions, path, self._stored, protected)

    @classmethod
    def new(cls, type_: str, folder: Path, name: str, protected: Sequence[Path] = ()) -> Self:
        if not _NAME.fullmatch(name):
            remedy = 'Use up to 64 letters, digits, "-" and "_", as in "orders-eu".'
            raise SettingError("cannot name a connector", remedy, key="name")
        if os.path.lexists(path := folder / f"{name}.toml"):
            raise SettingError(f"is taken by {path}", "Choose another, or edit that one.", key="name")
        _refuse_shared(path, {})
        return cls(type_, path, protected, None)

    @classmethod
    def editing(cls, path: Path, protected: Sequence[Path] = ()) -> Self:
        _refuse_shared(path, read_toml(path))
        original = path.read_bytes()
        source = _tables_in(original).get("source")
        if not (isinstance(source, dict) and isinstance(source.get("type"), str)):
            raise ConfigError(f"{path} names no type of source. Under [source], set type.")
        return cls(source["type"], path, protected, original)

    def copy(self) -> Self:
        """One that later answers leave alone, so that what was found safe is what is used."""
        twin = copy(self)
        twin.values, twin.secrets, twin._guard = {**self.values}, {**self.secrets}, self._guard.copy()
        twin._not_templates = {**self._not_templates}
        return twin

    # Answers

    def is_set(self, setting: Setting) -> bool:
        return any(key in self.values or key in self.secrets for key in self.questions.keys_of(setting))

    def is_hidden(self, setting: Setting) -> bool:
        return self._guard.hides(setting.key)

    def text(self, setting: Setting) -> str:
        if takes_templates(setting):
            return self._not_templates.get(setting.key) or setting.lines(
                self._entries(setting, templates=True)
            )
        return "" if self.is_hidden(setting) else setting.lines(self.values.get(setting.key))

    def choose_sink(self, sink: str) -> None:
        if self.has_fixed_sinks:
            raise SettingError("cannot replace this config's sinks", "Edit the config by hand.", key=sink)
        if sink not in self.sinks:
            raise SettingError("cannot take this source", f"Choose {' or '.join(self.sinks)}.", key=sink)
        for other in set(SINKS) - {sink}:
            self._remove(self.form[other])
        self.values[sink] = {}

    def fill(self, answers: Mapping[str, str], removals: Iterable[str] = ()) -> None:
        """Answers that were given together. An empty one keeps a hidden value, and removes any other."""
        asked, removals = self.questions.by_key, list(removals)
        for key in (*answers, *removals):
            is_sealed = (
                key in asked and not takes_templates(asked[key]) and self.questions.is_sealed(asked[key])
            )
            if key not in asked or (answers.get(key) and is_sealed):
                self._setting(key)  # It knows what a misspelt key may have meant.
                raise SettingError("cannot be set here", "Edit the config by hand.", key=key)
        for key in removals:
            self._remove(asked[key])
        # Switches come last, so that one that is turned off takes its table's answers with it.
        in_order = sorted(answers, key=lambda key: asked[key].is_table)
        were_on = {key for key in answers if asked[key].is_table and key in self.values}
        given = [key for key in in_order if self._take(asked[key], answers[key], key in were_on)]
        self._guard.tie(given, self.values | self.secrets)

    def _take_templates(self, setting: Setting, text: str) -> None:
        """The hidden entries stay, and stay tied to the address that they were written for."""
        entries = setting.parse_lines(text)
        if not (isinstance(entries, dict) and all(is_template(setting, entry) for entry in entries.values())):
            self._not_templates[setting.key] = text
            return
        self._not_templates.pop(setting.key, None)
        if entries := entries | self._entries(setting, templates=False):
            self._open(setting.table)
            self.values[setting.key] = entries
        else:
            self._remove(setting)

    def _entries(self, setting: Setting, *, templates: bool) -> dict[str, Any]:
        entries = self.values.get(setting.key)
        pairs = entries.items() if isinstance(entries, dict) else ()
        return {name: entry for name, entry in pairs if is_template(setting, entry) == templates}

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
        if takes_templates(setting):
            self._take_templates(setting, text)
            return False
        self._remove(setting)
        if text:
            self._open(setting.table)
            if setting.is_secret or self.questions.takes_content(setting):
                self.secrets[setting.key] = text
            else:
                self.values[setting.key] = setting.parse_lines(text)
        return bool(text)

    def _open(self, table: str) -> None:
        while table:
            self.values.setdefault(table, {})
            table = table.rpartition(".")[0]

    def _remove(self, setting: Setting) -> None:
        for store in (self.values, self.secrets):
            for key in list(store):
                if key in self.questions.keys_of(setting) or key.startswith(f"{setting.key}."):
                    del store[key]
                    self._guard.untie(key)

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
        changed_keys = set(map(self.questions.asked_as, self.changes(self.private_files())))
        for key, setting in self.form.items():
            is_listed = key in changed_keys or (self.is_set(setting) and not setting.is_table)
            if is_listed and self.questions.asked_as(key) == key:
                yield key, None if self.is_hidden(setting) else self.text(setting), key in changed_keys

    def findings(self, up_to: Step = Step.REVIEW) -> dict[str, str]:
        """What is wrong, by the key of the answer to correct. Under "" is what no answer can mend."""
        try:
            with self.settings(up_to):
                return {}
        except ConfigError as error:
            found: dict[str, str] = {}
            for key, mistake in error.mistakes.items():
                setting = holder_of(key.partition("[")[0], self.form)
                if setting and (shown := self.questions.asked_as(setting.key)) in self.questions.by_key:
                    where = "" if key in self.questions.keys_of(self.form[shown]) else f"{key}: "
                    found.setdefault(shown, where + self._in_a_form(self.form[shown], mistake))
            return found or {"": str(error)}

    def _in_a_form(self, setting: Setting, mistake: SettingError) -> str:
        """Validation speaks to someone who has the file in an editor."""
        if setting.types == {"object"} and isinstance(text := self.values.get(setting.key), str):
            try:
                tomllib.loads(text)
            except tomllib.TOMLDecodeError as error:
                return f'cannot be read: {error}. Write name = "value" on each line, with straight quotes.'
        return f"{mistake.cause}. {_ONLY_FOR_A_FILE.sub('Fill it in.', mistake.remedy)}"

    @contextmanager
    def settings(self, up_to: Step = Step.REVIEW) -> Iterator[Settings]:
        """The one way to use a proposal. Raises `ConfigError` unless it is safe, and valid as far as that."""
        _refuse_shared(self.path, self._written)  # Another config may have come to extend it meanwhile.
        source_only = up_to not in (Step.SINK, Step.REVIEW)
        refusals = {
            key: why
            for key, why in self._guard.refusals(self.values | self.secrets, self.chosen_sinks)
            if not source_only or key.startswith("source.")
        }
        for key in () if source_only else self._not_templates:
            if self.form[key].part in self.chosen_sinks:
                remedy = 'Write X-File = "{name}" on each line. Add any other header to the config by hand.'
                refusals[key] = SettingError("cannot be set here, unless each is a template", remedy)
        if refusals:
            raise ConfigError(*(why.at("", key) for key, why in refusals.items()), mistakes=refusals)
        with TemporaryDirectory(prefix="doorstep-") as folder:
            files = {key: os.path.join(folder, key) for key in self.private_files()}
            for key, text in self.private_files().items():
                Path(files[key]).write_text(text, "utf-8")
            tables = as_service(changed(self._written, self.changes(files)), self.path)
            sink: dict[str, Any] = {} if self.has_fixed_sinks else {self.sink: {}}
            tables = {"name": self.path.stem, **sink} | tables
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
                for setting in self.questions.of(Step.SCOPE)
                if setting.table == "source" and setting.required and setting.has_entries
            }
            config = create_model(config.__name__, __base__=config, **unchosen) if unchosen else config
        known = self._validated(create_model("Source", __base__=Location, source=config), tables)
        door = DoorSettings(endpoint="http://door.invalid")
        return self.model.model_construct(**dict(known), door=door, sinks={})

    def _validated(self, model: Any, tables: dict[str, Any]) -> Any:
        return validate(model, tables, self.path, env_prefix=ENV_PREFIX)


class SharedConfigError(ConfigError):
    """Nothing is wrong with it, but it is not for a form to write."""


def _refuse_shared(path: Path, written: Mapping[str, Any]) -> None:
    """A secret and its address may then lie in different files, where no guard of one file sees both."""
    if shared := written.keys() & {"extends", "vars"}:
        raise SharedConfigError(
            f"{path} has {min(shared)}, so a form cannot change it safely. Edit it by hand."
        )
    for other in fleet.in_folder(path.parent):
        if os.path.realpath(path) in files_extended_by(other):
            raise SharedConfigError(
                f"{other} extends {path}, so a form cannot write that safely. Edit it by hand."
            )


def _tables_in(content: bytes) -> dict[str, Any]:
    return tomllib.loads(re.sub(r"\r\n?", "\n", content.decode("utf-8-sig")))


def _without(folder: str, error: ConfigError) -> ConfigError:
    """Where a typed secret lay for a moment means nothing to the one who typed it."""
    mistakes = {
        key: SettingError(mistake.cause.replace(folder, ""), mistake.remedy, key=mistake.key)
        for key, mistake in error.mistakes.items()
    }
    return ConfigError(str(error).replace(folder, ""), mistakes=mistakes)
