"""A table for an extract. It describes rows and never holds them: only the sink writes."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

QueryMode = Literal["local", "remote", "materialized"]


class Column(NamedTuple):
    name: str
    type: str = "VARCHAR"
    """The type as DuckDB spells it. A value that does not fit fails the whole table."""


@dataclass(frozen=True)
class CsvFiles:
    """RFC 4180 in UTF-8, with no header row and the table's `columns` in order. There may be no file."""

    paths: Sequence[Path]
    """A name that ends in `.gz` is gzipped."""


@dataclass(frozen=True)
class ParquetFiles:
    paths: Sequence[Path]


@dataclass(frozen=True)
class Query:
    """One SELECT, which the sink runs in a new DuckDB."""

    sql: str
    prepare: "Callable[[DuckDBPyConnection], None]" = lambda db: None
    """Attaches whatever the query reads. Runs on the sink's thread."""


@dataclass(frozen=True)
class ArrowStream:
    open: Callable[[], Any]
    """Returns a `pyarrow.RecordBatchReader`. Called on the sink's thread, once for each attempt."""


@dataclass(frozen=True)
class Attach:
    """A row of `_remote_attach`."""

    extension: str
    url: str
    token_env: str = ""
    """The name of an environment variable of the extract's reader, never the secret itself."""


@dataclass(frozen=True)
class RemoteTable:
    """Nothing is downloaded: the reader attaches the database, under an alias that the sink chooses."""

    attach: Attach
    schema: str
    name: str


@dataclass(frozen=True)
class RemoteCall:
    """As `RemoteTable`, but read through a table function of the extension."""

    attach: Attach
    function: str
    arguments: Sequence[str]


Rows: TypeAlias = CsvFiles | ParquetFiles | Query | ArrowStream | RemoteTable | RemoteCall


@dataclass(frozen=True)
class Table:
    name: str
    rows: Rows
    _: KW_ONLY
    columns: Sequence[Column] = ()
    """Every column, in order. If empty, the rows keep their own columns."""
    merge_by: Sequence[str] = ()
    """Key columns: new rows replace old rows with the same key. By default they replace the whole table."""
    query_mode: QueryMode = "local"
    description: str = ""
    secrets: Sequence[str] = field(default=(), repr=False)
    """Texts to mask in any error from reading the rows."""

    @property
    def identity(self) -> str:
        return self.name

    @property
    def size(self) -> int:
        """The bytes kept in memory: none, since a table only describes its rows."""
        return 0
