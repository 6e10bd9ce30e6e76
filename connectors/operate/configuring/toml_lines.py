"""A parsed TOML file as a list of lines, and changing a value while keeping its layout."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import tomlkit
from tomlkit.container import Container
from tomlkit.items import AoT, Array, Comment, InlineTable, Item, Key, Table

from connectors.operate.describing.toml_text import toml_key, toml_value

Place = tuple[str | int, ...]
"""The keys that lead to a value, with an index for each array of tables."""


@dataclass
class Line:
    """A header, a key with its value, a comment or a blank line."""

    body: list[tuple[Key | None, Item]]
    item: Item
    section: Place
    """The place of the header above this line, or its own if it is a header."""
    path: Place = ()
    """Empty for a comment or a blank line."""

    @property
    def index(self) -> int:
        return next(at for at, (_, item) in enumerate(self.body) if item is self.item)

    @property
    def is_value(self) -> bool:
        return bool(self.path) and not isinstance(self.item, Table)


def lines_in(container: Container, path: Place, section: Place) -> Iterator[Line]:
    for key, item in container.body:
        here = (*path, *(step.key for step in key)) if key else ()
        if isinstance(item, AoT):
            for at, table in enumerate(item.body):
                yield Line(container.body, table, (*here, at), (*here, at))
                yield from lines_in(table.value, (*here, at), (*here, at))
        elif isinstance(item, Table) and item.is_super_table():  # It has no header of its own.
            yield from lines_in(item.value, here, section)
        elif isinstance(item, Table):
            yield Line(container.body, item, here, here)
            yield from lines_in(item.value, here, here)
        else:
            yield Line(container.body, item, section, here)


def changed_value(item: Item, new: Any) -> Item:
    if item.unwrap() == new:
        return item
    if isinstance(item, Array) and isinstance(new, list):
        for at in reversed(range(len(item))):
            if item.unwrap()[at] not in new:
                del item[at]
        for at, value in enumerate(new):
            if item.unwrap()[at : at + 1] != [value]:
                item.insert(at, new_value(value))
        del item[len(new) :]
        return item
    if isinstance(item, InlineTable) and isinstance(new, dict) and new:
        body = item.value.body
        kept = {key.key: inner for key, inner in body if key and not isinstance(inner, Table)}
        if list(kept) == list(new) == list(item):
            body[:] = [(key, changed_value(inner, new[key.key]) if key else inner) for key, inner in body]
            return item
        inner = {
            name: changed_value(kept[name], new[name]) if name in kept else new_value(new[name])
            for name in new
        }
        pairs = ", ".join(f"{toml_key(name)} = {each.as_string()}" for name, each in inner.items())
        fresh = tomlkit.value(f"{{ {pairs} }}")
    else:
        fresh = new_value(new)
    vars(fresh.trivia).update(vars(item.trivia))
    return fresh


def new_value(value: Any) -> Item:
    item = tomlkit.value(toml_value(value, multiline=True))
    item.trivia.trail = "\n"
    return item


def is_default_of(key: str, item: Item) -> bool:
    return isinstance(item, Comment) and item.trivia.comment.lstrip("# ").partition("=")[0].strip() == key


def is_header_in_comment(item: Item) -> bool:
    return isinstance(item, Comment) and item.trivia.comment.startswith("# [")


def holds(item: Item, wanted: Item) -> bool:
    inner = item.value.body if isinstance(item, Table) else ()
    return item is wanted or any(holds(each, wanted) for _, each in inner)
