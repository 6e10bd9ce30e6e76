"""Whether a table's view, its files and its row of `_meta` agree."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from connectors.contract import sql_identifier
from connectors.extracts.check_files import DataFiles, check_modes
from connectors.extracts.faults import ExtractError, Finding
from connectors.extracts.listing import Entry, columns_of
from connectors.extracts.reader import Reader, is_utf8, relation

_FINAL_ROWS = (
    "Analysts read the files, so keep the final rows there, with no superseded part, "
    "and let the view be a plain SELECT * with union_by_name."
)
_WHOLE_FILES = "Publish it again. Write under a name that ends in .tmp, and rename when it is whole."


@dataclass(frozen=True)
class _Rows:
    """A FROM clause with its parameters, and its columns."""

    sql: str
    parameters: tuple[object, ...]
    columns: dict[str, str]
    from_paths: frozenset[str] = frozenset()
    """The columns that come from `key=value` folders, whose type is DuckDB's guess."""


@dataclass(frozen=True)
class StoredTable:
    """A table whose rows are in the extract, not in a remote database."""

    reader: Reader
    extract: Path
    source: str
    name: str
    entry: Entry
    files: DataFiles
    view_paths: Sequence[str] | None
    """The paths that the view reads. None for a table stored inside the database."""
    reader_dir: Path | None

    def check(self) -> Iterator[Finding]:
        if odd := [path for path in self.files.parts if not is_utf8(str(path))]:
            yield Finding(f"the name of {odd[0]} is not UTF-8", "Rename it.", self.name)
            return
        yield from check_modes(self.extract, [*self.files.paths, *self._view_files()], self.name)
        yield from self._check_layout()
        try:
            downloaded = self._parquet(self.files.paths) if self.files.paths else None
            yield from self._compare(self._viewed(), downloaded)
        except ExtractError as error:
            yield Finding.of(error, self.name)

    def _check_layout(self) -> Iterator[Finding]:
        single, folder = f"data/{self.name}.parquet", f"data/{self.name}/"
        if self.files.single and self.files.parts:
            yield Finding(f"both {single} and {folder} are there", "Remove the stale one.", self.name)
        if not self.files.paths:
            yield Finding(
                f"there is neither {single} nor a parquet file in {folder}, so it cannot be downloaded",
                "Publish its rows there; an empty table needs a file with its columns and no rows.",
                self.name,
                is_error=self.view_paths is not None,
            )
            return
        size = sum(path.stat().st_size for path in self.files.paths)
        if self.entry.size_bytes not in (None, size):
            cause = f"size_bytes is {self.entry.size_bytes}, but its files have {size}"
            yield Finding(cause, "Write _meta anew whenever the files change.", self.name)

    def _compare(self, viewed: _Rows, downloaded: _Rows | None) -> Iterator[Finding]:
        if downloaded and (differing := _differing_columns(viewed, downloaded)):
            cause = f"its view and its files differ in the columns {', '.join(differing)}"
            yield Finding(cause, _FINAL_ROWS, self.name)
            downloaded = None
        guessed = viewed.from_paths | (downloaded.from_paths if downloaded else frozenset())
        in_files = self._digest(downloaded, guessed, "its files cannot be read") if downloaded else None
        count, checksum = self._digest(viewed, guessed, "its view cannot be read")
        if self.entry.rows not in (None, count):
            cause = f"rows is {self.entry.rows}, but its view has {count}"
            yield Finding(cause, "Write _meta anew whenever the files change.", self.name)
        if in_files and in_files[0] != count:
            yield Finding(f"its view has {count} rows and its files {in_files[0]}", _FINAL_ROWS, self.name)
        elif in_files and in_files[1] != checksum:
            yield Finding("its view and its files hold different values", _FINAL_ROWS, self.name)

    def _digest(self, rows: _Rows, as_text: frozenset[str], failure: str) -> tuple[int, int | None]:
        """The row count, and a checksum of every value that does not depend on row order."""
        cells = ", ".join(
            f"CAST({sql_identifier(name)} AS VARCHAR)" if name in as_text else sql_identifier(name)
            for name in sorted(rows.columns)
        )
        select = f"SELECT count(*), sum(hash({cells})) FROM {rows.sql}"
        with self.reader.step(failure, _WHOLE_FILES):
            [(count, checksum)] = self.reader.rows(select, *rows.parameters)
        return count, checksum

    def _viewed(self) -> _Rows:
        if self._is_for_elsewhere():
            if missing := [path for path in self.view_paths or () if not self._matches(path)]:
                raise ExtractError(f"its view reads {missing[0]}, which is missing", "Publish it again.")
            return self._parquet(self._view_files())
        for path in filter(os.path.isabs, self.view_paths or ()):
            if not (found := self._matches(path)):
                raise ExtractError(
                    f"its view reads {path}, which is missing",
                    "Publish it again: an extract cannot be moved. "
                    "If that is the path for a reader elsewhere, give --reader-dir.",
                )
            if not all(file.resolve().is_relative_to(self.extract.resolve()) for file in found):
                raise ExtractError(
                    f"its view reads {path}, outside it. A copy's views still read the original's files",
                    "Publish a moved extract again, by starting its daemon once. "
                    "If that is the path for a reader elsewhere, give --reader-dir.",
                )
        self.reader.bind_view(self.source, self.name)
        view = relation(self.source, self.name)
        with self.reader.step("its view cannot be read", _WHOLE_FILES):
            return _Rows(view, (), columns_of(self.reader, view))

    def _parquet(self, paths: Sequence[Path]) -> _Rows:
        """Reads the files as an analyst's client would, without the folders above the extract."""
        keys = frozenset(key for path in paths for key in _hive_keys(path.parent.relative_to(self.extract)))
        above = _hive_keys(self.extract) - keys if keys else set()
        sql = f"read_parquet(?, union_by_name = true, hive_partitioning = {bool(keys)})"
        patterns = [glob.escape(str(path)) for path in paths]
        try:
            with self.reader.step("its files cannot be read together", _WHOLE_FILES):
                columns = columns_of(self.reader, sql, patterns)
        except ExtractError:
            for path, pattern in zip(paths, patterns, strict=True):
                with self.reader.step(f"{path.relative_to(self.extract)} is not whole parquet", _WHOLE_FILES):
                    columns_of(self.reader, "read_parquet(?)", pattern)
            raise
        return _Rows(sql, (patterns,), {n: kind for n, kind in columns.items() if n not in above}, keys)

    def _is_for_elsewhere(self) -> bool:
        return any(self._here(path) != Path(path) for path in self.view_paths or ())

    def _here(self, pattern: str) -> Path:
        path = Path(pattern)
        if self.reader_dir and path.is_relative_to(theirs := self.reader_dir / self.extract.name):
            return self.extract / path.relative_to(theirs)
        return path

    def _matches(self, pattern: str) -> list[Path]:
        """The files that a view's glob matches. Globs outside the extract's folder are left to DuckDB."""
        path = self._here(pattern)
        for literal in (path, Path(re.sub(r"\[([*?[])\]", r"\1", str(path)))):  # As written, or unescaped.
            if os.path.isfile(literal):
                return [literal]
        if path.is_relative_to(escaped := glob.escape(str(self.extract))):
            path = self.extract / path.relative_to(escaped)
        if not path.is_relative_to(self.extract) or ".." in path.parts:
            fixed = next((parent for parent in path.parents if not glob.has_magic(str(parent))), path)
            return [path] if glob.has_magic(pattern) and os.path.isdir(fixed) else []
        within = glob.glob(str(path.relative_to(self.extract)), root_dir=self.extract, recursive=True)
        return [self.extract / name for name in sorted(within)]

    def _view_files(self) -> list[Path]:
        files = (file for path in self.view_paths or () for file in self._matches(path))
        return [file for file in files if file.is_relative_to(self.extract)]


def _hive_keys(folder: Path) -> set[str]:
    return {part.partition("=")[0] for part in folder.parts if "=" in part}


def _differing_columns(one: _Rows, other: _Rows) -> list[str]:
    guessed = (one.from_paths | other.from_paths) & one.columns.keys() & other.columns.keys()
    return sorted({name for name, _ in one.columns.items() ^ other.columns.items()} - guessed)
