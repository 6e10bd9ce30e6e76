"""What the sink makes of a `Table`."""

import os
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import pytest

from connectors.contract import Attach, Column, CsvFiles, Query, RemoteCall, RemoteTable, Table, sql_text
from tests.extracts.sinking import Shop, put, refusal

pytestmark = pytest.mark.anyio


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def selected(sql, name="orders", **details):
    return Table(name, Query(sql), **details)


def csv_table(tmp_path, name, values, type):
    file = tmp_path / f"{name}.csv"
    file.write_text("".join(f'{number},"{value}"\n' for number, value in enumerate(values)))
    return Table(name, CsvFiles([file]), columns=[Column("n", "INTEGER"), Column("value", type)])


async def test_meta_describes_each_table(shop):
    async with shop.sink("sql", "orders", "none", prefix="eu_") as sink:
        await put(sink, selected("FROM range(3) t(id)", description="Tom's", query_mode="materialized"))
        await put(sink, Table("none", CsvFiles([]), columns=[Column("id", "int8"), Column("note")]))
    meta = shop.meta()
    assert {name: (m["description"], m["rows"], m["query_mode"]) for name, m in meta.items()} == {
        "eu_orders": ("Tom's", 3, "materialized"),
        "eu_none": ("", 0, "local"),
    }
    assert abs(meta["eu_none"]["extracted_at"].replace(tzinfo=UTC) - datetime.now(UTC)) < timedelta(
        minutes=20
    )
    assert shop.columns("eu_none") == {"id": "BIGINT", "note": "VARCHAR"}
    assert shop.downloaded("eu_orders") == shop.rows("eu_orders") == [(0,), (1,), (2,)]


FITTING = {
    "BIGINT": {"7": 7, "-7.00": -7, "1e3": 1000, "": None, str(2**63 - 1): 2**63 - 1},
    "DECIMAL(10,2)": {"1.5": Decimal("1.5"), "1.2500": Decimal("1.25"), "25E-2": Decimal("0.25")},
    "DATE": {"2026-01-31": date(2026, 1, 31), "2026-01-31 00:00:00": date(2026, 1, 31), "": None},
    "TIMESTAMP": {
        "2026-01-31 10:00:00.5": datetime(2026, 1, 31, 10, 0, 0, 500_000),
        "2026-01-31T10:00:00+02:00": datetime(2026, 1, 31, 8),
        "2026-01-31 10:00:00.000 -0100": datetime(2026, 1, 31, 11),
        "2026-01-31T10:00:00Z": datetime(2026, 1, 31, 10),
    },
    "BOOLEAN": {"true": True, "0": False, "": None},
    "VARCHAR": {"": "", "007": "007", "NULL": "NULL"},
}
MISFITS = [
    ("BIGINT", "n/a"),
    ("BIGINT", "1.5"),
    ("BIGINT", "15e-1"),
    ("BIGINT", str(2**63)),
    ("DECIMAL(10,2)", "1.239"),
    ("DECIMAL(10,2)", "1,5"),
    ("DECIMAL(4,2)", "100"),
    ("DATE", "2026-02-30"),
    ("DATE", "2026-01-31 10:00:00"),
    ("TIMESTAMP", "yesterday"),
    ("DOUBLE", "many"),
    ("BOOLEAN", "maybe"),
]


@pytest.mark.slow
async def test_text_gets_its_declared_type_exactly_or_fails_the_table(shop, tmp_path):
    async with shop.sink("sql") as sink:
        for type, values in FITTING.items():
            await put(sink, csv_table(tmp_path, "t", values, type))
            assert shop.columns("t")["value"] == type
            assert shop.rows("t") == list(enumerate(values.values()))
        before = shop.meta(), shop.rows("t")
        for type, value in MISFITS:
            why = await refusal(sink, csv_table(tmp_path, "t", ["", value], type))
            assert why == f"the column value holds '{value}', which does not fit its type {type}"
    assert (shop.meta(), shop.rows("t")) == before


async def test_a_sum_does_not_become_a_float(shop):
    async with shop.sink("sql") as sink:
        await put(sink, selected(f"SELECT sum(n) AS total FROM (VALUES ({2**63 - 1}), (2)) t(n)"))
    assert shop.rows("orders") == [(2**63 + 1,)]


async def test_a_table_that_fails_keeps_its_last_good_data_and_others_go_on(shop):
    async with shop.sink("sql", "orders", "stock") as sink:
        await put(sink, selected("SELECT 1 AS id", description="kept"))
    entry = shop.meta()["orders"]
    async with shop.sink("sql", "orders", "stock") as sink:
        assert await refusal(sink, selected("SELECT error('no: hush')", secrets=["hush"])) == "no: ***"
        await put(sink, selected("SELECT 2 AS id", "stock"))
    assert (shop.meta()["orders"], shop.rows("orders"), shop.rows("stock")) == (entry, [(1,)], [(2,)])


async def test_changes_are_merged_by_key_or_refused(shop):
    def changes(values, columns="a, b, note"):
        return selected(f"FROM (VALUES {values}) t({columns})", merge_by=["a", "b"])

    async with shop.sink("sql") as sink:
        assert "no earlier rows" in await refusal(sink, changes("(1, 1, 'x')"))
        await put(
            sink, selected("FROM (VALUES (1, 1, 'old'), (1, 2, 'old'), (2, NULL, 'old')) t(a, b, note)")
        )
        await put(sink, changes("(1, 2, 'new'), (2, NULL, 'new'), (3, 1, 'new')"))
        assert "the same a, b" in await refusal(sink, changes("(1, 1, 'x'), (1, 1, 'y')"))
        assert "columns have changed" in await refusal(sink, changes("(1, 1, 'x')", "a, b, remark"))
    assert shop.rows("orders") == [(1, 1, "old"), (1, 2, "new"), (2, None, "new"), (3, 1, "new")]


async def test_names_never_become_sql(shop, tmp_path):
    hostile = "a\"); DROP TABLE _meta; --'"
    (file := tmp_path / "it's *.csv").write_text("1\n")
    (tmp_path / "it's another.csv").write_text("2\n")
    async with shop.sink("sql") as sink:
        await put(
            sink, Table("select", CsvFiles([file]), columns=[Column(hostile, "INT")], description=hostile)
        )
        for table, why in (
            (Table("t", CsvFiles([file]), columns=[Column("a", "INT) FROM x; --")]), "unknown type"),
            (Table("t", CsvFiles([file]), columns=[Column("a"), Column("A")]), "differ only in case"),
            (selected("SELECT 1; SELECT 2"), "not one SELECT"),
            (selected(f"COPY (SELECT 1) TO {sql_text(tmp_path / 'out')}"), "not one SELECT"),
        ):
            assert why in await refusal(sink, table)
    assert (shop.columns("select"), shop.rows("select")) == ({hostile: "INTEGER"}, [(1,)])
    assert {name: entry["description"] for name, entry in shop.meta().items()} == {"select": hostile}


async def test_a_remote_table_is_read_where_it_lives(shop, tmp_path):
    upstream = tmp_path / "upstream.duckdb"
    with duckdb.connect(upstream) as db:
        db.execute('CREATE SCHEMA "in.c-sales"; CREATE TABLE "in.c-sales".orders AS SELECT 7 AS id, 8 AS n')
    attach = Attach("duckdb", str(upstream), "SHOP_TOKEN")
    async with shop.sink("sql") as sink:
        await put(sink, selected("SELECT 1"))
        await put(sink, Table("orders", RemoteTable(attach, "in.c-sales", "orders")))
        await put(sink, Table("asked", RemoteCall(attach, "far_query", ["it's"])))
    assert shop.rows("_remote_attach") == [("shop_duckdb", "duckdb", str(upstream), "SHOP_TOKEN")]
    assert [(m["query_mode"], m["rows"], m["size_bytes"]) for m in shop.meta().values()] == [
        ("remote", 0, 0)
    ] * 2
    assert list(shop.data.iterdir()) == []
    reader = f"ATTACH {sql_text(upstream)} AS shop_duckdb; CREATE TEMP MACRO far_query(q) AS TABLE SELECT q;"
    assert shop.query(f"{reader} FROM orders, asked") == [(7, 8, "it's")]


async def test_a_table_leaves_with_its_setting(shop):
    async with shop.sink("sql", "orders", "stock") as sink:
        await put(sink, selected("SELECT 1"), selected("SELECT 2", "stock"))
    async with shop.sink("sql", "stock"):
        assert (list(shop.meta()), list(shop.inodes())) == (["stock"], ["stock.parquet"])


@pytest.mark.slow
async def test_a_query_that_never_ends_is_given_up(shop):
    async with shop.sink("sql", timeout=5) as sink:
        why = await refusal(sink, selected("SELECT max(hash(n)) FROM range(1000000000000000) t(n)"))
    assert (why, shop.meta()) == ("it took over 5 s; raise extract.timeout", {})


@pytest.mark.slow
async def test_megabyte_cells_fit_a_low_memory_limit(shop, tmp_path):
    with (file := tmp_path / "wide.csv").open("w") as wide:
        wide.writelines(f'{number},"{os.urandom(500_000).hex()}"\n' for number in range(250))
    async with shop.sink("sql", memory_limit="200MiB") as sink:
        await put(sink, Table("wide", CsvFiles([file]), columns=[Column("id", "BIGINT"), Column("text")]))
    groups = f"parquet_metadata({sql_text(shop.data / 'wide.parquet')})"
    assert shop.query(f"SELECT max(row_group_bytes) < 40e6 FROM {groups}") == [(True,)]
    assert shop.query("SELECT count(DISTINCT id), min(strlen(text)) FROM wide") == [(250, 1_000_000)]
