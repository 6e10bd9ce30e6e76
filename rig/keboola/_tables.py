"""A table in the fake's Storage, and the slices that it is exported as."""

import csv
import gzip
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from importlib import import_module
from pathlib import Path
from typing import Any

Row = Sequence[str]
_DECLARATION = re.compile(r"(?P<base>\w+)(?:\((?P<length>.*)\))?(?: (?P<native>.+))?")


def written_time(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, timezone(timedelta(hours=1))):%Y-%m-%dT%H:%M:%S%z}"


@dataclass
class StoredTable:
    id: str
    columns: dict[str, str]
    """Each one's base type, length and native type, if any: `NUMERIC(12,2)`, `TIMESTAMP TIMESTAMP_TZ`."""
    clock: Callable[[], float]
    created: float
    primary_key: Sequence[str] = ()
    typed: bool = True
    """Or else the types are in its metadata."""
    description: str = ""
    provider: str = "aws"
    """A real stack has one cloud for all."""
    slices: int = 2
    """The first is empty. 0 makes a file that is not sliced."""
    header: bool = False
    """Whether such a file starts with the columns' names."""
    compresses: bool = True
    files: Sequence[Path] = ()
    """If any, every export is these slices, streamed from disk."""
    details: dict[str, Any] = field(default_factory=dict)
    """Overrides parts of what the API says of it."""
    rows: list[tuple[Row, float]] = field(default_factory=list)
    """Each with when it was imported."""

    def load(self, rows: Iterable[Row], at: float | None = None) -> None:
        """An incremental import, which may claim an earlier time."""
        for row in rows:
            if self.primary_key:
                self.delete(*self._pick(row, self.primary_key))
            self.rows.append((row, self.clock() if at is None else at))

    def delete(self, *key: str) -> None:
        self.rows = [kept for kept in self.rows if self._pick(kept[0], self.primary_key) != list(key)]

    def detail(self) -> dict[str, Any]:
        declared = {name: m for name, text in self.columns.items() if (m := _DECLARATION.fullmatch(text))}
        description = [{"key": "KBC.description", "value": self.description, "provider": "user"}]
        detail = {
            "id": self.id,
            "name": self.id.rpartition(".")[2],
            "displayName": self.id.rpartition(".")[2],
            "created": written_time(self.created),
            "columns": list(self.columns),
            "primaryKey": list(self.primary_key),
            "rowsCount": len(self.rows),
            "isAlias": False,
            "isTyped": self.typed,
            "metadata": description if self.description else [],
            "columnMetadata": [],
        }
        if self.typed:
            detail["definition"] = {"columns": [_definition(name, m) for name, m in declared.items()]}
        elif declared:
            detail["columnMetadata"] = {name: _metadata(m) for name, m in declared.items()}
        return detail | self.details

    def export(self, options: Mapping[str, Any]) -> list[bytes | Path]:
        if self.files:
            return list(self.files)
        names = options["columns"].split(",") if "columns" in options else list(self.columns)
        since = int(options.get("changedSince", 0))
        # The stricter reading of the documentation: a row of that very second is left out.
        rows = [self._pick(row, names) for row, at in self.rows if int(at) > since]
        if self.slices:
            count = self.slices - 1
            groups = [[], *(rows[start::count] for start in reversed(range(count)))] if rows else []
        else:
            groups = [[names, *rows] if self.header else rows]
        if options.get("fileType") == "parquet":
            return [_parquet(names, group) for group in groups]
        compressed = self.compresses and int(options.get("gzip", 0))
        return [gzip.compress(_csv(group)) if compressed else _csv(group) for group in groups]

    def _pick(self, row: Row, names: Sequence[str]) -> list[str]:
        return [row[list(self.columns).index(name)] for name in names]


def _definition(name: str, declared: re.Match[str]) -> dict[str, Any]:
    native = {"type": declared["native"] or declared["base"], "length": declared["length"], "nullable": True}
    return {"name": name, "basetype": declared["base"], "definition": native}


def _metadata(declared: re.Match[str]) -> list[dict[str, str]]:
    said = {"basetype": declared["base"], "length": declared["length"], "type": declared["native"]}
    return [
        {"key": f"KBC.datatype.{key}", "value": value, "provider": "keboola.ex-db-pgsql"}
        for key, value in said.items()
        if value
    ]


def _csv(rows: Sequence[Row]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _parquet(names: Sequence[str], rows: Sequence[Row]) -> bytes:
    """With every column as text, as real ones have been seen."""
    arrow, file = import_module("pyarrow"), io.BytesIO()
    columns = {name: arrow.array([row[n] for row in rows], "string") for n, name in enumerate(names)}
    import_module("pyarrow.parquet").write_table(arrow.table(columns), file)
    return file.getvalue()
