"""Turns pydantic's findings into a cause and a remedy. Values are never quoted: one may be a secret."""

import difflib
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from gateway_client.config._errors import SettingError

_REMEDIES = {
    "string_type": "Put the value in quotes.",
    "list_type": 'Write it in brackets: ["a", "b"].',
    "bool_parsing": "Write true or false.",
    "int_parsing": "Write a whole number, in digits only.",
}
_ABOUT_THE_KEY = "[key]"
"""How pydantic ends a location when a table's key is wrong, and not its value."""
_ANY_NAME = "NAME"
_TYPO_SIMILARITY = 0.8


def explain(invalid: ValidationError, model: type[BaseModel]) -> Iterator[tuple[str, SettingError]]:
    """Each mistake with its dotted key. Unknown keys come first, since they often cause the rest."""
    for error in sorted(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden"):
        parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"])
        key = "".join(parts)[1:].removesuffix(f".{_ABOUT_THE_KEY}")
        yield key if key.isprintable() else ascii(key), _explained(error, key, model)


@cache
def table_at(model: Any, key: str) -> type[BaseModel] | None:
    """The model of the table (or list of tables) that `key` holds, if it holds one."""
    field = getattr(model, "model_fields", {}).get(key)
    return _first_model((field.annotation, *get_args(field.annotation))) if field else None


def known_keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for key in model.model_fields:
        yield prefix + key
        if table := table_at(model, key):
            yield from known_keys(table, f"{prefix}{key}.")


def tables_in(model: type[BaseModel]) -> Iterator[type[BaseModel]]:
    """The model, and those of its tables at any depth."""
    yield model
    for key in model.model_fields:
        if (table := table_at(model, key)) and table is not model:
            yield from tables_in(table)


def _explained(error: ErrorDetails, key: str, model: type[BaseModel]) -> SettingError:
    raised = error.get("ctx", {}).get("error")
    if isinstance(raised, SettingError):
        return raised
    match error["type"]:
        case "extra_forbidden":
            return SettingError("unknown key", _suggestion(error["loc"], model))
        case "missing":
            return SettingError("is missing", "Add it.")
        case "model_type" | "dict_type":
            return SettingError("should be a table", f"Write [{key}] on a line, with its keys below.")
    cause = error["msg"].removeprefix("Input ").removeprefix("Value error, ")
    return SettingError(cause, _REMEDIES.get(error["type"], "Correct the value."))


def _suggestion(location: tuple[int | str, ...], model: type[BaseModel]) -> str:
    *tables, wrong = (part for part in location if isinstance(part, str))
    places = list(_places(model, ()))
    here = _general_form(tables, model)
    siblings = [key for table, key in places if table == here]
    homes = [".".join(table) for table, key in places if key == wrong]
    homes.sort(key=lambda home: home.endswith(_ANY_NAME))
    nearest = difflib.get_close_matches(wrong.lower(), siblings, n=1)
    if _ANY_NAME in here:
        # A named table has few keys: accept only a close match, and prefer it to the same key elsewhere.
        nearest = difflib.get_close_matches(wrong.lower(), siblings, n=1, cutoff=_TYPO_SIMILARITY)
        homes = [] if nearest else homes
    if homes:
        return f"It belongs under [{homes[0]}]." if homes[0] else "It belongs at the top, above any [table]."
    if nearest:
        return f'Did you mean "{nearest[0]}"?'
    return f"Remove it, or use one of: {', '.join(siblings)}."


def _places(model: type[BaseModel], path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Every key, with the path of the table that it goes in."""
    for key in model.model_fields:
        yield path, key
        if entry := _entry_at(model, key):
            if entry is not model:
                yield from _places(entry, (*path, key, _ANY_NAME))
        elif table := table_at(model, key):
            yield from _places(table, (*path, key))


def _general_form(path: list[str], model: type[BaseModel] | None) -> tuple[str, ...]:
    """The path with each user-chosen table name replaced by NAME, as `_places` spells it."""
    if not path:
        return ()
    key, *rest = path
    if rest and (entry := _entry_at(model, key)):
        return key, _ANY_NAME, *_general_form(rest[1:], entry)
    return key, *_general_form(rest, table_at(model, key))


def _entry_at(model: Any, key: str) -> type[BaseModel] | None:
    """The model of each entry, if `key` holds tables under names of the user's choice."""
    field = getattr(model, "model_fields", {}).get(key)
    if not field or get_origin(field.annotation) is not dict:
        return None
    entry = get_args(field.annotation)[-1]
    return _first_model((entry, *get_args(entry)))


def _first_model(candidates: Iterable[object]) -> type[BaseModel] | None:
    return next((c for c in candidates if isinstance(c, type) and issubclass(c, BaseModel)), None)
