"""Turns pydantic's findings into a cause and a remedy. Values are never quoted: one may be a secret."""

import difflib
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from gateway_client.config._errors import SettingError

_REMEDIES = {
    "string_type": "Put the value in quotes.",
    "list_type": 'Write it in brackets: ["a", "b"].',
    "bool_parsing": "Write true or false.",
    "int_parsing": "Write a whole number, in digits only.",
}


def explain(invalid: ValidationError, model: type[BaseModel]) -> Iterator[tuple[str, SettingError]]:
    """Each mistake with its dotted key. Unknown keys come first, since they often cause the rest."""
    for error in sorted(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden"):
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"])[1:]
        yield key if key.isprintable() else ascii(key), _explained(error, key, model)


def table_at(model: Any, key: str) -> type[BaseModel] | None:
    """The model of the table (or list of tables) that `key` holds, if it holds one."""
    field = getattr(model, "model_fields", {}).get(key)
    candidates = (field.annotation, *get_args(field.annotation)) if field else ()
    return next((c for c in candidates if isinstance(c, type) and issubclass(c, BaseModel)), None)


def known_keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for key in model.model_fields:
        yield prefix + key
        if table := table_at(model, key):
            yield from known_keys(table, f"{prefix}{key}.")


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
    places = [key.rpartition(".")[::2] for key in known_keys(model)]
    siblings = [key for table, key in places if table == ".".join(tables)]
    homes = [table for table, key in places if key == wrong]
    if homes:
        return f"It belongs under [{homes[0]}]." if homes[0] else "It belongs at the top, above any [table]."
    if nearest := difflib.get_close_matches(wrong.lower(), siblings, n=1):
        return f'Did you mean "{nearest[0]}"?'
    return f"Remove it, or use one of: {', '.join(siblings)}."
