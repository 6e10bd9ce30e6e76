"""Stops a form from sending a secret to an address that it was not given for, or exposing other secrets."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from connectors.operate.configuring.questions import Questions
from connectors.operate.describing import secrecy
from connectors.operate.describing.form import holder_of
from connectors.operate.describing.steps import Step, step_of
from connectors.runtime.settings import ENV_PREFIX
from gateway_client.config import SettingError, set_by_environment

Values = Mapping[str, Any]
"""Settings by dotted key, secrets included."""
Refusals = Iterator[tuple[str, SettingError]]

_FILE_IN_NOTICE_URL = re.compile(r"[?&;]\s*(template|\w*file|pgp\w+)\s*=", re.IGNORECASE)
"""Apprise reads the file that such a parameter names, and may send its content."""
_DATABASE_URL = re.compile(r"postgres(ql)?://[^:@/?]*:[^@/?\s]+@[^?]*(\?(?P<options>.*))?", re.DOTALL)
"""With a password. Without one, libpq would send this machine's own, from $PGPASSWORD or ~/.pgpass."""
_DATABASE_OPTIONS = ("sslmode", "sslrootcert", "channel_binding", "target_session_attrs", "connect_timeout")
"""Other options of libpq, such as `passfile`, `sslkey` and `service`, can borrow a credential."""


class Guard:
    """`stored` is what the config holds already. `protected` names further private files."""

    def __init__(self, questions: Questions, config: Path, stored: Values, protected: Sequence[Path]) -> None:
        self._questions = questions
        self._form = questions.form
        self._config = config
        self._stored = stored
        self._protected = protected
        self._given_for: dict[str, Values] = {}
        self._typed: set[str] = set()
        self.tie(stored, stored)
        self._typed.clear()

    def copy(self, questions: Questions, config: Path) -> Self:
        """A copy for a proposal that may have gained a sink or been renamed."""
        twin = copy(self)
        twin._given_for, twin._typed = dict(self._given_for), set(self._typed)
        twin._questions, twin._form, twin._config = questions, questions.form, config
        return twin

    def tie(self, keys: Iterable[str], values: Values) -> None:
        """Binds each secret among `keys` to the address that `values` has now."""
        for key in keys:
            if key in values and self._questions.conceals(self._form[key], values[key]):
                self._given_for[self._questions.asked_as(key)] = self._address(self._form[key].part, values)
                self._typed.add(self._questions.asked_as(key))

    def untie(self, key: str) -> None:
        self._given_for.pop(self._questions.asked_as(key), None)

    def hides(self, key: str) -> bool:
        return key in self._given_for

    def refusals(self, values: Values, sinks: Sequence[str]) -> Refusals:
        yield from self._readdressed(values)
        yield from self._secrets_from_environment(values, sinks)
        yield from self._machine_credentials(values)
        yield from self._forbidden_paths(values)
        yield from self._database(values)
        if (
            _FILE_IN_NOTICE_URL.search(unquote(values.get("notify.urls_file", "")))
            and "notify.urls_file" in self._typed
        ):
            yield "notify.urls_file", SettingError("names a file to be read", "Write that URL by hand.")

    def _database(self, values: Values) -> Refusals:
        key = "cluster.url_file"
        if key not in values:
            if key in self._stored:
                remedy = "Run `doorstep state migrate --to-local`, and remove [cluster] by hand."
                yield key, SettingError("cannot be removed here, since the state would stay behind", remedy)
        elif key in self._typed:
            if not (url := _DATABASE_URL.fullmatch(values[key])):
                remedy = "Write postgresql://USER:PASSWORD@HOST/DATABASE, or edit the config by hand."
                yield key, SettingError("is no PostgreSQL URL with a password", remedy)
            elif any(
                option.partition("=")[0] not in _DATABASE_OPTIONS
                for option in filter(None, (url["options"] or "").split("&"))
            ):
                remedy = f"Use only {', '.join(_DATABASE_OPTIONS)}, or edit the config by hand."
                yield key, SettingError("has an option that cannot be set here", remedy)

    def _readdressed(self, values: Values) -> Refusals:
        for key, address in self._given_for.items():
            setting = self._form[key]
            moved = self._moved(setting.part, address, values)
            if key in self._typed:  # The user typed it, so a changed login or host key is fine.
                moved = [other for other in moved if not secrecy.names_a_party(self._form[other])]
            if moved:
                again = "Edit the config by hand" if self._questions.is_sealed(setting) else "Type it again"
                yield key, SettingError(f"was given before {moved[0]} changed", f"{again}, or remove it.")

    def _secrets_from_environment(self, values: Values, sinks: Sequence[str]) -> Refusals:
        for keys, variable in set_by_environment(self._questions.model, ENV_PREFIX).items():
            given = holder_of(".".join(keys), self._form)
            if not given or given.part not in ("source", *sinks) or given.is_sink_option:
                continue
            is_secret = given.has_entries or self._questions.conceals(given, os.environ.get(variable, "?"))
            if is_secret and self._moved(given.part, self._address(given.part, self._stored), values):
                cause = f"comes from ${variable}, which must not go to a new address"
                yield given.key, SettingError(cause, "Start the console without that variable.")

    def _machine_credentials(self, values: Values) -> Refusals:
        """Refuses a new address with an empty credential, where the source would use this machine's own."""
        moved = self._moved("source", self._address("source", self._stored), values)
        urls = (key for key in moved if step_of(self._form[key]) is Step.CONNECTION)
        url = next((key for key in urls if secrecy.holds_address(self._form[key], values.get(key))), None)
        if not url or values.get("source.anonymous") is True:
            return
        for key, setting in self._form.items():
            if setting.table == "source" and key not in values and secrecy.has_fallback(setting):
                cause = f"is empty, so this machine's own credential would go to the new {url}"
                yield key, SettingError(cause, "Give one here, or edit the config by hand.")

    def _forbidden_paths(self, values: Values) -> Refusals:
        changed = {key for key in (*values, *self._stored) if values.get(key) != self._stored.get(key)}
        source_changed = any(key.startswith("source.") for key in changed)
        places = secrecy.Places(self._config.parent, self._protected)
        folders = [
            text
            for key, value in values.items()
            if self._form[key].table == "source" and self._form[key].kind == "path"
            for _, text in secrecy.texts_in(value)
            if not self._questions.takes_content(self._form[key])
        ]
        for key, value in values.items():
            setting = self._form[key]
            # Recheck all of a changed source: a new glob, say, may read more from an unchanged folder.
            is_affected = key in changed or (source_changed and setting.table == "source")
            if not is_affected or setting.is_secret or self._questions.takes_content(setting):
                continue
            if secrecy.credentials_named(value) - secrecy.credentials_named(self._stored.get(key)):
                yield key, SettingError("names a file to be read", "Edit the config by hand.")
            for _, text in secrecy.texts_in(value):
                if "path" in setting.kind or setting.name.endswith("_file"):
                    objection = places.objection(setting, text, self._config.stem)
                elif setting.has_entries and step_of(setting) is Step.SCOPE:
                    objection = places.objection_to_query(text, folders)
                else:
                    objection = None
                if objection:
                    yield key, objection

    def _address(self, part: str, values: Values) -> Values:
        """The values in the table `part` that decide where its connection goes."""
        return {
            key: value
            for key, value in values.items()
            if key.startswith(f"{part}.")
            and (not self._form[key].is_table or self._questions.is_switch(self._form[key]))
            and self._questions.asked_as(key) == key
            and self._questions.steers(self._form[key], value)
        }

    def _moved(self, part: str, before: Values, values: Values) -> list[str]:
        now = self._address(part, values)
        return [key for key in {**now, **before} if now.get(key) != before.get(key)]
