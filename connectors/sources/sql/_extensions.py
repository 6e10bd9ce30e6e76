"""DuckDB's extensions, which the daemon loads and never downloads."""

import sys
from pathlib import Path

import duckdb

from connectors.contract import sql_text
from connectors.sources.sql._errors import QueryError, brief


def load_extension(
    db: duckdb.DuckDBPyConnection, name: str, file: Path | None = None, *, or_else: str
) -> None:
    try:
        db.execute(f"LOAD {sql_text(file or name)}")
    except duckdb.Error as error:
        install = f"{sys.executable} -c \"import duckdb; duckdb.install_extension('{name}')\""
        raise QueryError(
            f"DuckDB {duckdb.__version__} cannot load its {name} extension ({brief(error)}). As the "
            f"daemon's user, run {install}; or {or_else}"
        ) from None
