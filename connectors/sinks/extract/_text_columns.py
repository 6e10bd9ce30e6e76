"""`extract.complex_as_text`: lists, maps, structs and bytes as text, for a reader that fails on them."""

from collections.abc import Iterable
from dataclasses import replace

from connectors.contract import Column, sql_identifier
from connectors.extracts.casts import COMPLEX
from connectors.sinks.extract._engine import Engine
from connectors.sinks.extract._folder import Change, Folder


def as_text(columns: Iterable[Column]) -> tuple[Column, ...]:
    return tuple(Column(column.name) if COMPLEX.fullmatch(column.type) else column for column in columns)


def converted(found: Iterable[Column], wanted: Iterable[Column]) -> str:
    """A lossless select list, to text or back: bytes with `\\xNN` escapes, the rest as JSON."""
    types, selected = dict(wanted), []
    for name, type in found:
        value = column = sql_identifier(name)
        if (new_type := types.get(name, type)) != type:
            value = value if "BLOB" in (type, new_type) else f"CAST({value} AS JSON)"
            value = f"CAST({value} AS {new_type})"
        selected.append(f"{value} AS {column}")
    return ", ".join(selected)


def retyped(table: str, wanted: Iterable[Column], folder: Folder, engine: Engine) -> list[Change]:
    """Rewrites a table that was stored before `complex_as_text` was changed."""
    entry, types = folder.entries[table], dict(wanted)
    columns = tuple(Column(name, types.get(name, type)) for name, type in entry.columns)
    if columns == entry.columns:
        return []
    selected = converted(entry.columns, columns)
    files = {key: engine.write(f"SELECT {selected} FROM {folder.rows(table, [key])}") for key in entry.parts}
    return [Change(replace(entry, columns=columns), files)]
