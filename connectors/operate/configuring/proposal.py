"""A config edited through a form, whose user may neither read a stored secret nor redirect it."""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

from pydantic import Field, create_model

from connectors.contract import connector_class
from connectors.extracts.names import is_source_name, usable_source_name
from connectors.operate import fleet
from connectors.operate.checking import overlap
from connectors.operate.configuring import form_words
from connectors.operate.configuring.draft import SINKS, Draft, sinks_for
from connectors.operate.configuring.findings import by_field
from connectors.operate.configuring.guard import Guard
from connectors.operate.configuring.questions import Questions
from connectors.operate.configuring.rows import Row, answered, rows_in
from connectors.operate.configuring.source_types import source_type
from connectors.operate.configuring.strays import strays_in
from connectors.operate.configuring.toml_edit import Keys, changed
from connectors.operate.describing.form import Setting, flattened
from connectors.operate.describing.secrecy import is_template, takes_templates
from connectors.operate.describing.steps import Step
from connectors.operate.describing.toml_text import toml_key
from connectors.runtime.service import as_service
from connectors.runtime.settings import ENV_PREFIX, Location, Settings, locate
from connectors.runtime.settings.config_files import files_extended_by
from connectors.runtime.settings.sinks import type_of
from gateway_client import DoorSettings
from gateway_client.config import ConfigError, SettingError, read_toml, validate

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


class Line(NamedTuple):
    """One setting in a summary. A text is None if it is hidden, and empty if it is not set."""

    key: str
    text: str | None
    before: str | None
    is_changed: bool


class Proposal(Draft):
    """A draft whose secrets are guarded. `protected` adds private files to those that the configs name."""

    def __init__(self, type_: str, path: Path, protected: Sequence[Path], original: bytes | None) -> None:
        if trouble := source_type(type_).trouble:
            raise ConfigError(trouble)
        self._written = _tables_in(original) if original else {}
        super().__init__(type_, path, self._written)
        self.original = original
        """The file as it was when the editing began."""
        self.questions = Questions(self)
        self._not_templates: dict[str, str] = {}
        """Text typed for a door's headers that is not all templates, by key. It is kept until it is
        corrected.
        """
        self.stored = flattened(self._written, self.form)
        self.values |= self.stored
        self._guard = Guard(self.questions, path, self.stored, protected)
        self._strays = dict(strays_in(self._written, self.form))
        self._removed_strays: frozenset[Keys] = frozenset()
        self.name = str(self.stored.get("name", path.stem))
        """The name as it was last typed, even if it is invalid."""
        self._name_mistake: SettingError | None = None

    @classmethod
    def new(cls, type_: str, folder: Path, name: str, protected: Sequence[Path] = ()) -> Self:
        _refuse_shared(path := _free_path(folder, name), {})
        proposal = cls(type_, path, protected, None)
        if sinks_for(type_) == ("extract",) and not is_source_name(name):
            raise SettingError("cannot name an extract", f'Use "{usable_source_name(name)}".', key="name")
        return proposal

    @classmethod
    def editing(cls, path: Path, protected: Sequence[Path] = ()) -> Self:
        _refuse_shared(path, read_toml(path))
        original = path.read_bytes()
        source = _tables_in(original).get("source")
        if not (isinstance(source, dict) and isinstance(source.get("type"), str)):
            raise ConfigError(f"{path} names no type of source. Under [source], set type.")
        return cls(source["type"], path, protected, original)

    def copy(self) -> Self:
        """A copy that later answers do not change, so that what was checked is what is used."""
        twin = copy(self)
        twin.values, twin.secrets, twin._guard = (
            {**self.values},
            {**self.secrets},
            self._guard.copy(self.questions, self.path),
        )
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

    @property
    def can_add_sink(self) -> bool:
        return sinks_for(self.source_type) == SINKS

    def is_new_sink(self, sink: str) -> bool:
        """Whether the sink is unsaved. Only then can it be removed, as it has no stored messages."""
        return sink.startswith("sinks.") and sink not in self.stored

    def add_sink(self, name: str, sink_type: str) -> None:
        if f"sinks.{name}" in self.form or name in SINKS:
            raise SettingError("is taken", "Choose another.")
        type_of(name, {"type": sink_type})
        for sink in self.chosen_sinks:
            self._open(sink)
        self._open(f"sinks.{name}")
        self.values[f"sinks.{name}.type"] = sink_type
        self._reshape()

    def remove_sink(self, sink: str) -> None:
        if sink in self.sinks and self.is_new_sink(sink):
            self._remove(self.form[sink])
            self._not_templates.pop(f"{sink}.headers", None)
            if not any(key.startswith("sinks.") for key in self.values):
                del self.values["sinks"]
            self._reshape()

    def _reshape(self) -> None:
        """Rebuilds the form and the questions after the sinks have changed."""
        self._shape(changed({}, dict(sorted(self.values.items()))))
        self.values = {key: value for key, value in self.values.items() if key in self.form}
        self.questions = Questions(self)
        self._guard = self._guard.copy(self.questions, self.path)

    def rename(self, name: str) -> None:
        """Renames the connector. A new config gets another file; an existing one keeps its file and its
        state.
        """
        self.name, self._name_mistake = name, None
        try:
            path = _free_path(self.path.parent, name, self.path)
        except SettingError as mistake:
            self._name_mistake = mistake
            return
        if self.original:
            self.values["name"] = name
            self.values.setdefault("state_dir", str(locate(self.path).state_path))
        else:
            self.path, self._guard = path, self._guard.copy(self.questions, path)

    def strays(self) -> dict[str, str]:
        """The unknown keys in the file, each with the field that may have been meant."""
        left = {keys: meant for keys, meant in self._strays.items() if keys not in self._removed_strays}
        return {toml_key(*keys): meant and self.questions.asked_as(meant) for keys, meant in left.items()}

    def remove_stray(self, key: str) -> None:
        self._removed_strays |= {keys for keys in self._strays if toml_key(*keys) == key}

    def rows(self, setting: Setting) -> list[Row]:
        return rows_in(self.values.get(setting.key))

    def fill(self, answers: Mapping[str, str], removals: Iterable[str] = ()) -> None:
        """Takes one form's answers. An empty answer keeps a hidden value, and removes a visible one."""
        asked, removals = self.questions.by_key, list(removals)
        answers = {key: re.sub(r"\r\n?", "\n", text).strip() for key, text in answers.items()}
        for setting in (setting for setting in asked.values() if setting.has_rows):
            if own := [key for key in (*answers, *removals) if key.startswith(f"{setting.key}[")]:
                if (rows := answered(setting, self.rows(setting), answers, removals)) != self.rows(setting):
                    self._remove(setting)
                    self.values |= {setting.key: rows} if rows else {}
                answers = {key: text for key, text in answers.items() if key not in own}
                removals = [key for key in removals if key not in own]
        for key in (*answers, *removals):
            is_sealed = (
                key in asked and not takes_templates(asked[key]) and self.questions.is_sealed(asked[key])
            )
            if key not in asked or (answers.get(key) and is_sealed):
                self._setting(key)  # Raises with a suggestion if the key is misspelt.
                raise SettingError("cannot be set here", "Edit the config by hand.", key=key)
        for key in removals:
            self._remove(asked[key])
        # Switches come last, so that turning one off also removes the answers in its table.
        in_order = sorted(answers, key=lambda key: asked[key].is_table)
        were_on = {key for key in answers if asked[key].is_table and key in self.values}
        given = [key for key in in_order if self._take(asked[key], answers[key], key in were_on)]
        self._guard.tie(given, self.values | self.secrets)

    def _take_templates(self, setting: Setting, text: str) -> None:
        """Replaces the headers that are templates. Hidden ones stay, bound to their original address."""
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
        """The content of each new secret's file, by the `_file` key that will name it."""
        return {f"{key.removesuffix('_file')}_file": f"{text}\n" for key, text in self.secrets.items()}

    def changes(self, files: Mapping[str, str]) -> dict[Any, Any]:
        """The changed values by key, with None for a removal. `files` has the path of each private file."""
        values = self.values | dict(files)
        gone = {key: None for key in self.stored if key not in values}
        new = {
            key: value
            for key, value in values.items()
            if self.stored.get(key) != value and not _needs_no_entry(self.form[key], values)
        }
        removals = (*(key for key in gone if self.form[key].table not in gone), *self._removed_strays)
        return {**new, **dict.fromkeys(removals)}

    @property
    def has_changes(self) -> bool:
        return (
            not self.original
            or bool(self.secrets)
            or changed(self._written, self.changes({})) != self._written
        )

    def summary(self) -> Iterator[Line]:
        """Each setting that is set, or was removed."""
        changes = self.changes(self.private_files())
        changed_keys = {self.questions.asked_as(key) for key in changes if isinstance(key, str)}
        for key, setting in self.form.items():
            is_listed = key in changed_keys or (self.is_set(setting) and not setting.is_table)
            if is_listed and self.questions.asked_as(key) == key:
                stored = [
                    (each, self.stored[each]) for each in self.questions.keys_of(setting) & self.stored.keys()
                ]
                was_hidden = any(self.questions.conceals(self.form[each], value) for each, value in stored)
                before = None if was_hidden else setting.lines(self.stored.get(key))
                yield Line(
                    key, None if self.is_hidden(setting) else self.text(setting), before, key in changed_keys
                )
        yield from (Line(toml_key(*keys), "", None, True) for keys in sorted(self._removed_strays))

    def findings(self, up_to: Step = Step.REVIEW) -> dict[str, str]:
        """The mistakes, by the key of the answer to correct. The key "" has one that no answer can fix."""
        try:
            with self.settings(up_to):
                return {}
        except ConfigError as error:
            return by_field(error, self.questions, self.values)

    @contextmanager
    def settings(self, up_to: Step = Step.REVIEW) -> Iterator[Settings]:
        """The only way to use a proposal. Raises `ConfigError` unless it is safe, and valid `up_to`."""
        _refuse_shared(self.path, self._written)  # Another config may have extended it since.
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
        if up_to is Step.REVIEW:
            refusals |= {key: SettingError("is no setting", "Remove it.") for key in self.strays()}
            refusals |= {"name": self._name_mistake} if self._name_mistake else {}
        _refuse(refusals)
        with TemporaryDirectory(prefix=form_words.SCRATCH_PREFIX) as folder:
            files = {key: os.path.join(folder, key) for key in self.private_files()}
            for key, text in self.private_files().items():
                Path(files[key]).write_text(text, "utf-8")
            without_strays = self.changes(files) | dict.fromkeys(self._strays)
            tables = as_service(changed(self._written, without_strays), self.path)
            sink: dict[str, Any] = {} if self.has_fixed_sinks else {self.sink: {}}
            tables = {"name": self.path.stem, **sink} | tables
            yield self._source_alone(tables, up_to) if source_only else self._whole(tables)

    def _whole(self, tables: dict[str, Any]) -> Settings:
        settings: Settings = self._validated(self.model, tables)
        if clash := overlap.state_clash(self.path, settings):
            remedy = clash.remedy if self.original else "Choose another name."
            _refuse({"state_dir" if self.original else "name": SettingError(clash.cause, remedy)})
        is_new_port = self.values.get("http.listen") != self.stored.get("http.listen")
        if is_new_port and (clash := overlap.port_clash(self.path, settings)):
            _refuse({"http.listen": clash})
        return settings

    def _source_alone(self, tables: dict[str, Any], up_to: Step) -> Settings:
        """Settings for probing a source before its sink is chosen, with a dummy door that is never called."""
        config = connector_class(self.source_type).manifest.config
        if up_to in (Step.CONNECTION, Step.PROBE):  # The scope is chosen later, from the catalog.
            unchosen: dict[str, Any] = {
                setting.name: (
                    config.model_fields[setting.name].annotation,
                    Field(default={}, validate_default=False),
                )
                for setting in self.questions.of(Step.SCOPE)
                if setting.table == "source" and setting.required and setting.has_entries
            }
            config = create_model(config.__name__, __base__=config, **unchosen) if unchosen else config
        # A database that was only typed has not passed the guard at this step.
        tables = tables | {"cluster": self._written.get("cluster", {})}
        known = self._validated(create_model("Source", __base__=Location, source=config), tables)
        door = DoorSettings(endpoint="http://door.invalid")
        return self.model.model_construct(**dict(known), door=door, sinks={})

    def _validated(self, model: Any, tables: dict[str, Any]) -> Any:
        return validate(model, tables, self.path, env_prefix=ENV_PREFIX)


class SharedConfigError(ConfigError):
    """The config is valid, but shares settings with other files, so a form must not write it."""


def _refuse_shared(path: Path, written: Mapping[str, Any]) -> None:
    """With `extends` or `vars`, a secret and its address may be in different files, beyond the guard."""
    if shared := written.keys() & {"extends", "vars"}:
        raise SharedConfigError(
            f"{path} has {min(shared)}, so a form cannot change it safely. Edit it by hand."
        )
    for other in fleet.in_folder(path.parent):
        if os.path.realpath(path) in files_extended_by(other):
            raise SharedConfigError(
                f"{other} extends {path}, so a form cannot write that safely. Edit it by hand."
            )


def _needs_no_entry(setting: Setting, values: Mapping[str, Any]) -> bool:
    """Whether it is a table that its keys imply, or one at the top level that does nothing when empty."""
    if not setting.is_table:
        return False
    return not (setting.table or setting.is_of_sink) or any(
        key.startswith(f"{setting.key}.") for key in values
    )


def _tables_in(content: bytes) -> dict[str, Any]:
    return tomllib.loads(re.sub(r"\r\n?", "\n", content.decode("utf-8-sig")))


def _free_path(folder: Path, name: str, own: Path | None = None) -> Path:
    if not _NAME.fullmatch(name):
        remedy = 'Use up to 64 letters, digits, "_" and "-", as in "orders_eu".'
        raise SettingError("cannot name a connector", remedy, key="name")
    if (path := folder / f"{name}.toml") != own and os.path.lexists(path):
        raise SettingError(f"is taken by {path}", "Choose another, or edit that one.", key="name")
    return path


def _refuse(mistakes: Mapping[str, SettingError]) -> None:
    if mistakes:
        raise ConfigError(*(f"{key}: {why}" for key, why in mistakes.items()), mistakes=mistakes)
