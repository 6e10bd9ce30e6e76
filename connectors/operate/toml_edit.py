"""Changing values in a TOML file that a person wrote, and nothing else in it."""

import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import suppress
from copy import deepcopy
from difflib import SequenceMatcher
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from connectors.operate.toml_text import toml_key, toml_value
from gateway_client.config import ConfigError

Changes = Mapping[str, Any]
"""Values by dotted key. None removes one."""

Keys = tuple[str, ...]

_BOM = "\ufeff"
_STRING_OR_COMMENT = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|(\#[^\n]*)''', re.DOTALL
)


def changed(tables: dict[str, Any], changes: Changes) -> dict[str, Any]:
    tables = deepcopy(tables)
    for key, value in changes.items():
        _put(tables, tuple(key.split(".")), deepcopy(value), lambda _: {})
    return tables


def edited(text: str, changes: Changes) -> str:
    """Every comment is kept, and so are a byte order mark and Windows line ends."""
    bom, newline = _BOM * text.startswith(_BOM), "\r\n" if "\r\n" in text else "\n"
    text = re.sub(r"\r\n?", "\n", text.removeprefix(_BOM)).removesuffix("\n") + "\n"
    wanted = tomllib.loads(text)
    for keys, value in list(_one_by_one(wanted, changes)):
        _put(wanted, keys, deepcopy(value), lambda _: {})
        # Whatever the file's style, a result counts only if it reads back as intended.
        result = next((each for each in _attempts(text, keys, value) if _reads_as(each, wanted)), None)
        if result is None:
            raise ConfigError(
                f"{toml_key(*keys)} cannot be changed the way this file is laid out. Edit it by hand."
            )
        text = result
    return bom + text.replace("\n", newline)


def _one_by_one(tables: dict[str, Any], changes: Changes) -> Iterator[tuple[Keys, Any]]:
    """Of a table of free keys, only the entries that differ, so that the others stay as they were written."""
    for key, value in changes.items():
        keys, old = tuple(key.split(".")), tables
        for part in keys:
            old = inner if isinstance(inner := old.get(part), dict) else {}
        kept = [name for name in old if name in value] if isinstance(value, dict) else []
        if not kept or list(value)[: len(kept)] != kept:  # Their order may matter.
            yield keys, value
        else:
            names = (name for name in value | old if value.get(name) != old.get(name))
            yield from (((*keys, name), value.get(name)) for name in names)


def _attempts(text: str, keys: Keys, value: Any) -> Iterator[str]:
    if not (value and isinstance(value, dict)):  # Tables are equal in any order.
        yield text
    if value is not None:
        # Below its commented-out default, where its explanation is.
        inner = toml_key(*keys[1:])
        for place in re.finditer(rf"^# ?{re.escape(inner)} *=.*\n", text, re.MULTILINE):
            yield f"{text[: place.end()]}{inner} = {toml_value(value)}\n{text[place.end() :]}"
    for inline in (False, True):
        with suppress(TOMLKitError, ValueError):
            yield _with_comments_of(text, _through_tomlkit(text, keys, value, inline))


def _through_tomlkit(text: str, keys: Keys, value: Any, inline: bool) -> str:
    def new_table(holder: object) -> Any:
        is_inline = inline or isinstance(holder, tomlkit.items.InlineTable)
        return tomlkit.inline_table() if is_inline else tomlkit.table()

    document = tomlkit.parse(text)
    item = None if value is None else tomlkit.value(toml_value(value))
    _put(document, keys, item, new_table)
    return document.as_string()


def _put(table: MutableMapping[str, Any], keys: Keys, value: Any, new_table: Callable[[object], Any]) -> None:
    *above, name = keys
    for part in above:
        if not isinstance(table.get(part), Mapping):
            if value is None:
                return
            table[part] = new_table(table)
        table = table[part]
    if value is not None:
        table[name] = value
    elif name in table:
        del table[name]


def _with_comments_of(old: str, new: str) -> str:
    """A comment beside or within a value goes when that does. It is put back, on a line of its own."""
    comments = {
        old.count("\n", 0, found.start()): found[1] for found in _STRING_OR_COMMENT.finditer(old) if found[1]
    }
    old_lines, new_lines, result = old.split("\n"), new.split("\n"), []
    matcher = SequenceMatcher(a=old_lines, b=new_lines, autojunk=False)
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        block = new_lines[new_start:new_end]
        were_there = (comments[line] for line in range(old_start, old_end) if line in comments)
        result += [comment for comment in were_there if not any(comment in line for line in block)] + block
    return "\n".join(result)


def _reads_as(text: str, wanted: dict[str, Any]) -> bool:
    try:
        return tomllib.loads(text) == wanted
    except tomllib.TOMLDecodeError:
        return False
