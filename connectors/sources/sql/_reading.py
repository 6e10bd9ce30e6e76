"""One file reference in a query: its files, its options, and the columns that their paths add."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, TypeVar

import duckdb

from connectors.contract import sql_identifier, sql_text
from connectors.sources.sql._copies import Copies
from connectors.sources.sql._errors import QueryError
from connectors.sources.sql._matching import Match
from connectors.sources.sql._references import Options
from connectors.sources.sql._text import call, literally
from connectors.sources.sql._types import Spelling, typed

T = TypeVar("T")

_FILE = "_doorstep_file"
_NO_VALUE = ("NULL", "__HIVE_DEFAULT_PARTITION__")
_SYNONYMS = {
    **{"sep": "delim", "delimiter": "delim", "column_names": "names"},
    **{"dtypes": "types", "column_types": "types"},
    **{"date_format": "dateformat", "timestamp_format": "timestampformat"},
}


@dataclass
class Reading:
    db: duckdb.DuckDBPyConnection
    copies: Copies
    files: list[Match]
    options: Options
    """The options not yet consumed by `take`. Whatever remains goes to DuckDB's reader."""
    names_filename: bool
    """Whether the query mentions `filename`, which may mean the implicit column of DuckDB's readers."""

    def __post_init__(self) -> None:
        self.options = {_SYNONYMS.get(name, name): value for name, value in self.options.items()}
        self._by_path = self.take("hive_partitioning", None)
        self._filename = self.take("filename", None)
        self._encoding = self.value("encoding", "utf-8")
        self._compression = self.value("compression", "auto")

    def value(self, option: str, default: Any) -> Any:
        """Evaluates an option inside a table function, since only there does a bare word count as text."""
        written = self.options.get(option)
        return (
            default if written is None else self.db.execute(f"FROM repeat({written}\n, 1)").fetchall()[0][0]
        )

    def take(self, option: str, default: Any) -> Any:
        value = self.value(option, default)
        self.options.pop(option, None)
        return value

    def take_all(self, kind: type[T]) -> T:
        """The options that the dataclass has fields for."""
        named = [field.name for field in fields(kind) if field.name in self.options]  # type: ignore[arg-type]
        return kind(**{name: self.take(name, None) for name in named})

    @property
    def can_be_copied(self) -> bool:
        """Only DuckDB reaches remote files and unpacks zstd."""
        is_beyond_us = (file.is_remote or file.path.endswith(".zst") for file in self.files)
        return self._compression != "zstd" and not any(is_beyond_us)

    def text_of(self, file: Match, *, by_line: bool) -> Iterator[str]:
        return self.copies.read(file.path, self._encoding, self._compression, by_line=by_line)

    def in_utf8(self, mend: Callable[[Iterable[str]], Iterable[str]] = iter) -> list[str]:
        """The paths of UTF-8 copies for DuckDB to parse, or of the originals if only DuckDB can read them."""
        if not self.can_be_copied:
            return [file.path for file in self.files]
        for option in ("encoding", "compression"):
            self.options.pop(option, None)
        paths = []
        for file in self.files:
            with self.copies.create(file.path) as copy:
                copy.writelines(mend(self.text_of(file, by_line=False)))
            paths.append(copy.name)
        return paths

    def call(self, reader: str, paths: Sequence[str], options: Mapping[str, str]) -> str:
        """SQL that reads the files, with an extra column of their paths for `with_paths`."""
        exact = list(map(literally, paths))
        return call(reader, exact, {"hive_partitioning": "false", "filename": sql_text(_FILE), **options})

    def columns(self, rows: str) -> dict[str, str]:
        described = self.db.execute(f"DESCRIBE FROM {rows}").fetchall()
        return {name: type for name, type, *_ in described if name != _FILE}

    def with_paths(self, rows: str, paths: Sequence[str], changed: Mapping[str, str]) -> str:
        """A subquery with the `changed` columns replaced and path columns added. `paths` match `files`."""
        columns = self.columns(rows)
        selected = [
            f"{changed.get(name, sql_identifier(name))} AS {sql_identifier(name)}" for name in columns
        ]
        for name, values in self._from_paths({name.lower() for name in columns}).items():
            by_path = dict(zip(paths, values, strict=True))
            entries = ", ".join(f"{sql_text(path)}: {value}" for path, value in by_path.items())
            selected.append(f"MAP {{{entries}}}[{_FILE}] AS {sql_identifier(name)}")
        return f"(SELECT {', '.join(selected)} FROM {rows})"

    def _from_paths(self, taken: set[str]) -> dict[str, list[str]]:
        """By column, SQL for each file's value. A column from a path never replaces one in the files."""
        added = {}
        name = self._filename if isinstance(self._filename, str) else "filename"
        if self._filename and name.lower() in taken:
            raise QueryError(f"the files have a column {name} already. Write filename = 'another_name'")
        if self._filename or (self.names_filename and name not in taken):
            added[name] = [sql_text(file.path) for file in self.files]
        for key in self.files[0].partition if self._by_path is not False else ():
            if key.lower() not in taken and all(key in file.partition for file in self.files):
                added[key] = self._typed([file.partition[key] for file in self.files])
        return added

    def _typed(self, values: list[str]) -> list[str]:
        texts = ["NULL" if value in _NO_VALUE else sql_text(value) for value in values]
        rows = f"(SELECT unnest([{', '.join(texts)}]::VARCHAR[]) AS v)"
        value = typed(self.db, rows, ["v"], Spelling()).get("v", "v")
        [(type,)] = self.db.execute(f"SELECT typeof({value}) FROM {rows} LIMIT 1").fetchall()
        return [f"CAST({text} AS {type})" for text in texts]
