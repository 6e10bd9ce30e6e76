"""Changes values in a hand-written TOML file, and leaves the rest of it alone."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import reduce
from itertools import takewhile
from operator import getitem
from typing import Any

import tomlkit
from tomlkit.container import Container
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, Comment, Item, Key, Table

from connectors.operate.configuring.toml_lines import (
    Line,
    Place,
    changed_value,
    holds,
    is_default_of,
    is_header_in_comment,
    lines_in,
    new_value,
)
from connectors.operate.describing.toml_text import is_list_of_tables, toml_key, toml_table
from gateway_client.config import ConfigError

Keys = tuple[str, ...]
Changes = Mapping[Any, Any]
"""Values by dotted key, or by `Keys` if a key itself may contain a dot. None removes a value."""

_BOM = "\ufeff"


def changed(tables: dict[str, Any], changes: Changes) -> dict[str, Any]:
    tables = deepcopy(tables)
    for key, value in changes.items():
        *above, name = _keys(key)
        table = tables
        for part in above:
            if value is not None and not isinstance(table.get(part), dict):
                table[part] = {}
            table = inner if isinstance(inner := table.get(part), dict) else {}
        if value is None:
            table.pop(name, None)
        else:
            table[name] = deepcopy(value)
    return tables


def edited(text: str, changes: Changes) -> str:
    """Layout and comments are kept, and so are a byte order mark and Windows line ends."""
    bom, newline = _BOM * text.startswith(_BOM), "\r\n" if "\r\n" in text else "\n"
    text = text.removeprefix(_BOM).replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n") + "\n"
    wanted = changed(tomllib.loads(text), changes)
    text = _with_headers_for(wanted, text)
    before = tomllib.loads(text)
    replaced = {_keys(key) for key, value in changes.items() if isinstance(value, dict)}
    with suppress(TOMLKitError, ValueError):
        result = _Edit(text, before, wanted, replaced).result()
        # Accept the edit only if it parses back to the intended values.
        if tomllib.loads(result) == wanted:
            return bom + result.replace("\n", newline)
    raise ConfigError("These settings cannot be changed the way this file is laid out. Edit it by hand.")


def _with_headers_for(wanted: dict[str, Any], text: str) -> str:
    """Uncomments each new table's `# [header]`, unless that would move a value below it into the table."""
    for name in wanted.keys() - tomllib.loads(text).keys():
        opened = re.sub(rf"^# (?=\[{re.escape(name)}\]$)", "", text, count=1, flags=re.MULTILINE)
        if isinstance(wanted[name], dict) and tomllib.loads(opened) == tomllib.loads(text) | {name: {}}:
            text = opened
    return text


class _Edit:
    """Edits the lines of tomlkit's document, since its dict interface appends in the wrong place.

    That interface would add a key below the next table's comment. `replaced` lists the tables of free keys
    that were given in full. A comment above one of their entries belongs to that entry.
    """

    def __init__(
        self, text: str, before: dict[str, Any], wanted: dict[str, Any], replaced: set[Keys]
    ) -> None:
        self._document = tomlkit.parse(text)
        self._before = before
        self._wanted = wanted
        self._replaced = replaced
        self._new_tables = ""

    def result(self) -> str:
        self._attach_comments()
        self._rename_secrets()
        self._change(self._document, self._before, self._wanted)
        self._add((), tomllib.loads(self._document.as_string()), self._wanted)
        for table in self._replaced:
            self._reorder(table)
        return self._document.as_string() + self._new_tables

    def _lines(self) -> list[Line]:
        return [*lines_in(self._document, (), ())]

    def _attach_comments(self) -> None:
        """Attaches the comments directly above a header or an entry to it, to move or be removed with it."""
        above: list[Line] = []
        for number, line in enumerate(self._lines()):
            is_owner = isinstance(line.item, Table) or line.path[:-1] in self._replaced
            if is_owner and len(above) < number:  # A comment at the very top is about the file.
                comments = "".join(each.item.as_string() for each in above)
                line.item.trivia.indent = comments + line.item.trivia.indent
                for each in above:
                    del each.body[each.index]
            above = [*above, line] if isinstance(line.item, Comment) else []

    def _rename_secrets(self) -> None:
        """Puts a new `token_file` on the line of the `token` that it replaces, and so for every secret."""
        for line in filter(lambda line: line.is_value, self._lines()):
            *table, name = line.path
            old, new, twin = _at(self._before, table), _at(self._wanted, table), f"{name}_file"
            if isinstance(new, dict) and twin in new and name not in new and twin not in old:
                old[twin] = old.pop(name)
                line.body[line.index] = tomlkit.key(twin), line.item

    def _change(self, container: Container, old: dict[str, Any], new: dict[str, Any]) -> None:
        """Changes or removes existing values. `_add` adds the new ones."""
        body: list[tuple[Key | None, Item]] = []
        for key, item in container.body:
            if key is None or old[key.key] == new.get(key.key):
                body.append((key, item))
            elif isinstance(item, Table):
                if isinstance(new.get(key.key), dict):
                    self._change(item.value, old[key.key], new[key.key])
                    body.append((key, item))
            elif isinstance(item, AoT):
                if new.get(key.key):
                    self._change_tables(item, new[key.key])
                    body.append((key, item))
            elif key.key in new:
                body.append((key, changed_value(item, new[key.key])))
        container.body[:] = body

    def _change_tables(self, tables: AoT, new: list[dict[str, Any]]) -> None:
        def likeness(at: int) -> int:
            pairs = tables[at].unwrap().items()
            return max(sum(each.get(name) == value for name, value in pairs) for each in new)

        while len(tables) > len(new):
            del tables[min(range(len(tables)), key=likeness)]
        for table, wanted in zip(tables.body, new, strict=False):
            self._change(table.value, table.unwrap(), wanted)

    def _add(self, path: Place, have: Any, wanted: Any) -> None:
        if isinstance(wanted, list) and wanted != have:  # An array of tables.
            for at, table in enumerate(wanted[: len(have)]):
                self._add((*path, at), have[at], table)
            self._new_tables += "".join(
                toml_table(f"[[{_text(path)}]]", each) for each in wanted[len(have) :]
            )
        elif isinstance(wanted, dict):
            for name, value in wanted.items():
                if name in have:
                    self._add((*path, name), have[name], value)
                else:
                    self._insert((*path, name), value)

    def _insert(self, path: Place, value: Any) -> None:
        lines = self._lines()
        sections = (line.section for line in lines if line.section == path[: len(line.section)])
        section = max(sections, key=len, default=())
        own = [line for line in lines if line.section == section]
        if not section and not any(line.path[:1] == path[:1] for line in own) and self._append(path, value):
            return
        if value and isinstance(value, dict):
            for name, inner in value.items():
                self._insert((*path, name), inner)
            return
        key = path[len(section) :]
        # Insert below the commented-out default, which has the explanation, or else below the last sibling.
        explained = takewhile(lambda line: not is_header_in_comment(line.item), own)
        defaults = [line for line in explained if is_default_of(_text(key), line.item)]
        values = [line for line in own if line.is_value]
        siblings = [line for line in values if line.path[:-1] == path[:-1]]
        header = next((line.item for line in own if isinstance(line.item, Table)), None)
        body = header.value.body if header is not None else self._document.body
        after = next(reversed(defaults or siblings or values), None)
        place = 1 + next(at for at, (_, item) in enumerate(body) if holds(item, after.item)) if after else 0
        body.insert(place, (tomlkit.key([*map(str, key)]), new_value(value)))

    def _append(self, path: Place, value: Any) -> bool:
        """Appends a table with its header at the end of the file. False if the value is no table."""
        if is_list_of_tables(value):
            self._new_tables += "".join(toml_table(f"[[{_text(path)}]]", each) for each in value)
        elif isinstance(value, dict) and path == ("sinks",):
            self._new_tables += "".join(
                toml_table(f"[sinks.{toml_key(name)}]", value[name]) for name in value
            )
        elif isinstance(value, dict):
            self._new_tables += toml_table(f"[{_text(path)}]", value)
        else:
            return False
        return True

    def _reorder(self, table: Keys) -> None:
        """Puts a table's entries in the wanted order, which may matter."""
        lines = [line for line in self._lines() if line.is_value and line.path[:-1] == table]
        order = list(_at(self._wanted, table) or ())
        places = [(line.body, line.index) for line in lines]
        in_order = sorted(lines, key=lambda line: order.index(line.path[-1]))
        for (body, at), line in zip(places, in_order, strict=True):
            # A new entry has its whole dotted key, but a parsed one only its last component.
            key = body[at][0]
            assert key
            if line.item is not body[at][1]:
                steps = [*(step.key for step in key)][:-1]
                body[at] = tomlkit.key([*steps, str(line.path[-1])]), line.item


def _at(tables: Any, path: Iterable[str | int]) -> Any:
    with suppress(LookupError, TypeError):
        return reduce(getitem, path, tables)
    return None


def _keys(key: str | Keys) -> Keys:
    return tuple(key.split(".")) if isinstance(key, str) else key


def _text(path: Place) -> str:
    return toml_key(*map(str, path))
