"""What a form may show, and where it may send a secret. All of it follows from the settings' schema.

No schema says which setting is an address: a port, a region or a switch for TLS may be one. So every setting
of a connection counts as part of its address, unless its type or its known purpose rules that out.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from connectors.operate import fleet
from connectors.operate.describing import queries
from connectors.operate.describing.form import Setting
from connectors.operate.describing.steps import Step, step_of
from connectors.runtime.settings import ENV_PREFIX
from connectors.runtime.settings.config_files import ConfigFiles, files_extended_by
from gateway_client.config import ConfigError, Inherited, SettingError, read_toml

_BRACES = re.compile(r"\{[^{}\"]+\}")
_SHORTEST_SECRET = 8
_ONLY_READ = ("ca_file", "flow_file")
_CODE = ("extension_file",)
_QUANTITIES = ("duration", "size", "date", "number")
_URL = re.compile(r"://|^(//|\\\\)")
_KEY_IN_URL = re.compile(r"://[^/\s]*@|^(\w[\w+]*://|/)\S*[?#;]")
_HOST_PAIR = re.compile(r"\bhost\w*\s*=", re.IGNORECASE)
_PASSWORD_PAIR = re.compile(r"\bpassword\s*=(?!\s*''(?!\w))", re.IGNORECASE)
_QUOTED = re.compile(r"""(?=['"$]([^'"$\0]+)['"$])""")


def names_credential(name: str) -> bool:
    """Whether a setting names a file whose content may be sent, or may sign in."""
    return name.endswith("_file") and name not in (*_ONLY_READ, *_CODE)


def names_code(name: str) -> bool:
    """Whether a setting names a file that the daemon would load and run."""
    return name in _CODE


def has_fallback(setting: Setting) -> bool:
    """Whether the source falls back on this machine's own credential if the setting is left out."""
    return setting.schema.get("machineFallback") is True


def holds_address(setting: Setting, value: Any) -> bool:
    return _has(setting, value, _URL, _HOST_PAIR)


def names_a_party(setting: Setting) -> bool:
    """Whether the setting says who logs in or how the server is verified, and not where the server is."""
    return setting.name in ("username", "login", "email", "host_key", "known_hosts_file", "ca_file")


def takes_templates(setting: Setting) -> bool:
    """Whether the setting is a table of secrets in which a template is not treated as one."""
    return setting.general_key == "door.headers"


def is_template(setting: Setting, entry: Any) -> bool:
    """Whether an entry of a secret table, such as a header, has placeholders and no room for a secret."""
    texts = _BRACES.split(entry) if isinstance(entry, str) and takes_templates(setting) else []
    return len(texts) > 1 and sum(map(len, texts)) < _SHORTEST_SECRET


def is_concealed(setting: Setting, value: Any, *, is_private: bool) -> bool:
    """Whether a value counts as a secret. `is_private` is for a field that is declared `repr=False`."""
    if value in (None, {}, []):
        return False
    if isinstance(value, dict) and all(is_template(setting, entry) for entry in value.values()):
        return False
    if setting.general_key == "door.form":
        return not all(_BRACES.search(text) for _, text in texts_in(value))
    if setting.is_secret or names_credential(setting.name):
        return True
    if isinstance(value, dict) and setting.types == {"object"} and _is_of_connection(setting):
        return True  # Any entry may be a secret, as among headers.
    if is_private and "://" not in str(value):
        return True
    return _has(setting, value, _KEY_IN_URL, _PASSWORD_PAIR)


def steers(setting: Setting, value: Any, *, is_after_login: bool) -> bool:
    """Whether this value may decide where a connection goes, or who can listen in on it."""
    if holds_address(setting, value):
        return True
    if is_after_login or setting.is_secret or setting.kind.startswith(_QUANTITIES):
        return False
    return _is_of_connection(setting)


def texts_in(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Each string at any depth, with the name of the key that holds it."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, Mapping):
        for key, inner in value.items():
            yield from texts_in(inner, key)
    elif isinstance(value, list):
        for inner in value:
            yield from texts_in(inner, name)


def credentials_named(value: Any) -> set[tuple[str, str]]:
    return set(_named_in(value))


class Places:
    """The files around a folder of configs that hold secrets, which no setting may be pointed at."""

    def __init__(self, folder: Path, also: Iterable[Path]) -> None:
        self._folder = folder
        self._also = also
        self._secrets = self._real("secrets")

    @cached_property
    def _files(self) -> set[Path]:
        named = [text for name, text in os.environ.items() if re.fullmatch("DOORSTEP_.*_FILE", name, re.I)]
        configs = fleet.in_folder(self._folder)
        for config in configs:
            named += (bases := files_extended_by(config))
            for file in (config, *map(Path, bases)):
                named += _credentials_of(file)
        return {self._real(str(path)) for path in (*named, *self._also, *configs) if "\0" not in str(path)}

    def objection(self, setting: Setting, text: str, own_name: str) -> SettingError | None:
        if "\0" in text:
            return None  # Validation reports a NUL.
        is_file = setting.name in _ONLY_READ
        if "{" in text:  # A placeholder can expand to any path below the folder before it.
            text = text.partition("{")[0].rpartition("/")[0] or "."
            is_file = False
        path = self._real(text)
        is_own = is_file and path.is_relative_to(self._secrets / own_name)
        if (
            path in self._files
            or path in {self._real("."), *(file.parent for file in self._files)}
            or (path.is_relative_to(self._secrets) and not is_own)
        ):
            return SettingError(
                "holds configs or secrets", "Choose another place, or edit the config by hand."
            )
        if is_file and os.path.exists(path) and not os.path.isfile(path):
            return SettingError("is not a regular file", "Correct the path.")
        return None

    def objection_to_query(self, query: str, folders: Iterable[str]) -> SettingError | None:
        """Refuses a query that names a secret's file, in quotes or by a glob. Misses a computed name."""
        globs = {each for text in queries.read_by(query) for each in (text, *_QUOTED.findall(text))}
        starts = [".", *(folder for folder in folders if "\0" not in folder)]
        for quoted in globs.union(_QUOTED.findall(query)):
            for start in starts:
                path = self._real(os.path.join(start, os.path.expanduser(quoted.removeprefix("file://"))))
                is_among = path.parent.is_relative_to(self._secrets)
                is_matched = quoted in globs and any(
                    fnmatchcase(str(file), str(path)) for file in self._files
                )
                if is_among or is_matched or path in self._files:
                    return SettingError("names a config or a secret", "Read another file.")
        return None

    def _real(self, text: str) -> Path:
        return Path(os.path.realpath(self._folder / os.path.expanduser(text)))


def _credentials_of(config: Path) -> list[str]:
    """The credential files that a config names: both as written, in case it cannot load, and expanded."""
    texts = []
    with suppress(ConfigError):
        if os.path.isfile(config):
            texts += [text for _, text in _named_in(read_toml(config))]
            texts += [text for _, text in _named_in(ConfigFiles.read(config, ENV_PREFIX).values())]
    folders = (text.folder if isinstance(text, Inherited) else config.parent for text in texts)
    return [
        os.path.join(folder.absolute(), os.path.expanduser(text))
        for folder, text in zip(folders, texts, strict=True)
    ]


def _has(setting: Setting, value: Any, url: re.Pattern[str], pair: re.Pattern[str]) -> bool:
    """Searches a value for a URL or a `key=` pair. In SQL, only literals: `password = x` is a comparison."""
    for _, text in texts_in(value):
        is_query = step_of(setting) is Step.SCOPE and queries.is_query(text)
        if url.search(text) or any(map(pair.search, queries.literals_in(text) if is_query else [text])):
            return True
    return False


def _named_in(value: Any) -> Iterator[tuple[str, str]]:
    return ((name, text) for name, text in texts_in(value) if names_credential(name))


def _is_of_connection(setting: Setting) -> bool:
    return step_of(setting) in (Step.CONNECTION, Step.SINK) and not setting.is_sink_option
