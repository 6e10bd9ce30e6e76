"""The DuckDB that turns rows into parquet files, within a bound on memory."""

import glob
import itertools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from connectors.contract import Column, sql_identifier, sql_text

_MEMORY_FOR_A_THREAD = 128 * 1024 * 1024
_ROW_GROUPS_IN_MEMORY = 16


class Staged(NamedTuple):
    path: Path
    rows: int


def file_list(paths: Iterable[Path]) -> str:
    return f"[{', '.join(sql_text(glob.escape(str(path))) for path in paths)}]"


def parquet(paths: Iterable[Path]) -> str:
    """SQL for these files. Hive partitioning is off, or any `key=value` in a path would add a column."""
    return f"read_parquet({file_list(paths)}, hive_partitioning := false, union_by_name := true)"


class Engine:
    """One DuckDB for one publish. Any thread may `interrupt` it."""

    def __init__(self, staging: Path, scratch: Path, memory: int, *, frugal: bool) -> None:
        threads = min(len(os.sched_getaffinity(0)), memory // _MEMORY_FOR_A_THREAD)
        self.db = duckdb.connect(
            config={
                "memory_limit": f"{memory}B",
                "threads": 1 if frugal else threads,
                "temp_directory": str(scratch / "spill"),
                "preserve_insertion_order": False,  # Or else row groups cannot be bounded by bytes.
                "autoinstall_known_extensions": False,
            }
        )
        self.db.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
        self.db.execute("SET enable_external_file_cache = false")
        self._paths = (staging / str(number) for number in itertools.count())
        self._row_group = memory // _ROW_GROUPS_IN_MEMORY // (2 if frugal else 1)
        self._interrupted = False

    def run(self, sql: str) -> list[tuple[Any, ...]]:
        if self._interrupted:
            raise duckdb.InterruptException
        return self.db.execute(sql).fetchall()

    def columns(self, rows: str) -> tuple[Column, ...]:
        return tuple(Column(name, type) for name, type, *_ in self.run(f"DESCRIBE SELECT * FROM {rows}"))

    def write(self, query: str) -> Staged:
        path = next(self._paths)
        options = f"FORMAT parquet, ROW_GROUP_SIZE_BYTES {self._row_group}"
        [(rows,)] = self.run(f"COPY ({query}) TO {sql_text(path)} ({options})")
        return Staged(path, rows)

    def load(self, table: str, columns: Sequence[Column], lines: Sequence[bytes]) -> None:
        """Creates a temporary table from JSON Lines, which DuckDB reads far faster than Python values."""
        path = next(self._paths)
        with path.open("wb") as file:
            file.writelines(lines)
        types = ", ".join(f"{sql_identifier(name)}: {sql_text(type)}" for name, type in columns)
        longest = max(map(len, lines), default=0) + 1
        self.run(
            f"CREATE OR REPLACE TEMP TABLE {table} AS FROM read_json({file_list([path])}, "
            f"format = 'newline_delimited', columns = {{{types}}}, maximum_object_size = {longest}, "
            "hive_partitioning = false)"
        )

    def interrupt(self) -> None:
        self._interrupted = True
        self.db.interrupt()
