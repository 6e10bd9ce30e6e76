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
    """As DuckDB spells it. A value that does not fit it fails the table."""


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
    """Attaches what it reads. It runs on the sink's thread."""


@dataclass(frozen=True)
class ArrowStream:
    open: Callable[[], Any]
    """Gives a `pyarrow.RecordBatchReader`, on the sink's thread. It is called anew for each try."""


@dataclass(frozen=True)
class Attach:
    """A row of `_remote_attach`."""

    extension: str
    url: str
    token_env: str = ""
    """The name of the reader's variable, never the secret."""


@dataclass(frozen=True)
class RemoteTable:
    """Nothing is downloaded: the reader attaches the database, under an alias that the sink chooses."""

    attach: Attach
    schema: str
    name: str


@dataclass(frozen=True)
class RemoteCall:
    """The same, through a table function of the extension."""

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
    """All of them, in order. Without any, the rows keep their own."""
    merge_by: Sequence[str] = ()
    """The rows replace those with the same values in these columns. By default they replace all."""
    query_mode: QueryMode = "local"
    description: str = ""
    secrets: Sequence[str] = field(default=(), repr=False)
    """What must be masked in an error from reading the rows."""

    @property
    def identity(self) -> str:
        return self.name

    @property
    def size(self) -> int:
        """The bytes that it keeps in memory."""
        return 0
