"""Extracts made without our sink, so that each can be wrong in one way."""

from contextlib import closing
from pathlib import Path

import duckdb
from typer.testing import CliRunner

from connectors.cli.extracts import app
from connectors.contract import sql_identifier, sql_text

META = (
    "table_name VARCHAR, description VARCHAR, rows BIGINT, size_bytes BIGINT, "
    "extracted_at TIMESTAMP, query_mode VARCHAR"
)
THREE_ROWS = "SELECT range AS id FROM range(3)"
# One for all, since starting a DuckDB costs more than making an extract.
_db = duckdb.connect(config={"threads": "1"})


def parquet(path: Path, select: str = THREE_ROWS) -> int:
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_suffix(".tmp")
    [(rows,)] = _db.execute(f"COPY ({select}) TO {sql_text(staged)} (FORMAT parquet)").fetchall()
    staged.chmod(0o644)
    staged.replace(path)
    return rows


def database(path: Path, sql: str, version: str = "v1.0.0") -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_suffix(".tmp")
    with closing(_db.cursor()) as db:
        db.execute(f"ATTACH {sql_text(staged)} AS made (STORAGE_VERSION '{version}', BLOCK_SIZE 16384)")
        try:
            db.execute(f"USE made; {sql}")
        finally:
            db.execute("USE memory; DETACH made")
    staged.chmod(0o644)
    return staged.replace(path)


def listed(name: str, rows: int = 0, size: int = 0, mode: str = "local") -> str:
    return f"INSERT INTO _meta VALUES ({sql_text(name)}, '', {rows}, {size}, '2024-05-01', '{mode}');"


def view(name: str, path: object, clauses: str = "") -> str:
    source = f"read_parquet({sql_text(path)})"
    return f"CREATE OR REPLACE VIEW {sql_identifier(name)} AS FROM {source} {clauses};"


def extract(folder: Path, then: str = "", **tables: str) -> Path:
    """A sound extract with a table for each SELECT, until `then` has run in it."""
    sql = f"CREATE TABLE _meta ({META});"
    for name, select in tables.items():
        path = folder / "data" / f"{name}.parquet"
        rows = parquet(path, select)
        sql += view(name, path) + listed(name, rows, path.stat().st_size)
    database(folder / "extract.duckdb", sql + then)
    return folder


def remote(
    table: str, url: object, alias: str = "far", extension: str = "duckdb", token_env: str = ""
) -> str:
    """SQL for a remote view on the table `stock`, and its row of `_remote_attach`."""
    row = ", ".join(map(sql_text, (alias, extension, url, token_env)))
    name = sql_identifier(alias)
    return f"""
        CREATE TABLE _remote_attach (alias VARCHAR, extension VARCHAR, url VARCHAR, token_env VARCHAR);
        INSERT INTO _remote_attach VALUES ({row});
        ATTACH ':memory:' AS {name}; CREATE TABLE {name}.stock (unknown INTEGER);
        CREATE VIEW {table} AS FROM {name}.main.stock; DETACH {name};
        {listed(table, mode="remote")}
    """


def warehouse(path: Path, item: str = "bolt") -> Path:
    return database(path, f"CREATE TABLE stock AS SELECT {sql_text(item)} AS item")


def command(*arguments: object):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
