"""Reads an extract as an analyst would: attached afresh for each question."""

from contextlib import closing
from pathlib import Path
from typing import Any

import duckdb

from connectors.contract import sql_identifier, sql_text

META = {
    "table_name": "VARCHAR",
    "description": "VARCHAR",
    "rows": "BIGINT",
    "size_bytes": "BIGINT",
    "extracted_at": "TIMESTAMP",
    "query_mode": "VARCHAR",
}


class Extract:
    def __init__(self, folder: Path) -> None:
        """`folder` holds `extract.duckdb`."""
        self.folder = folder
        self.file = folder / "extract.duckdb"
        self.data = folder / "data"

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        with closing(duckdb.connect(config={"autoinstall_known_extensions": False})) as db:
            db.execute(f"ATTACH {sql_text(self.file)} AS extract (READ_ONLY); USE extract")
            return db.execute(sql).fetchall()

    def columns(self, table: str) -> dict[str, str]:
        return {name: type for name, type, *_ in self.query(f"DESCRIBE FROM {sql_identifier(table)}")}

    def rows(self, table: str) -> list[tuple[Any, ...]]:
        """Sorted by all columns."""
        return self.query(f"FROM {sql_identifier(table)} ORDER BY ALL")

    def meta(self) -> dict[str, dict[str, Any]]:
        """By table. It fails unless `_meta` is well-formed and agrees with the views and files."""
        assert list(self.columns("_meta").items()) == list(META.items())
        rows = [dict(zip(META, row, strict=True)) for row in self.rows("_meta")]
        for row in rows:
            name = row["table_name"]
            assert None not in row.values()
            assert row["query_mode"] in ("local", "remote", "materialized")
            assert row["size_bytes"] == sum(file.stat().st_size for file in self.files(name))
            is_remote = row["query_mode"] == "remote"
            counted = [(0,)] if is_remote else self.query(f"SELECT count(*) FROM {sql_identifier(name)}")
            assert counted == [(row["rows"],)]
        return {row["table_name"]: row for row in rows}

    def files(self, table: str) -> list[Path]:
        return sorted([*self.data.glob(f"{table}.parquet"), *self.data.glob(f"{table}/**/*.parquet")])
