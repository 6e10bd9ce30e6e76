"""A real daemon, from the fake Keboola to an extract."""

from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pytest

from connectors.contract import sql_text
from rig.extract import Extract
from rig.keboola import PROVIDERS, Keboola, Response

DECLARED = {
    "id": "INTEGER",
    'the "note", whole': "STRING",
    "price": "NUMERIC(38,2)",
    "ratio": "FLOAT",
    "paid": "BOOLEAN",
    "day": "DATE",
    "at": "TIMESTAMP",
    "zoned": "TIMESTAMP TIMESTAMP_TZ",
    "zip": "",
}
TYPES = ["BIGINT", "VARCHAR", "DECIMAL(38,2)", "DOUBLE", "BOOLEAN", "DATE", "TIMESTAMP"]
NOTE, PRICE, NOON = 'two\nlines, "é"\r\n\\', "123456789012345678901234567890.01", datetime(2026, 1, 31, 12)
STORED = [
    [
        "1",
        NOTE,
        PRICE,
        "0.5",
        "true",
        "2026-01-31",
        "2026-01-31 12:00:00",
        "2026-01-31 13:00:00+01:00",
        "007",
    ],
    ["2", "", "", "", "", "", "", "", ""],
    [
        "3",
        "id",
        "-0.1",
        "1e3",
        "0",
        "2026-01-31",
        "2026-01-31 12:00:00 UTC",
        "2026-01-31 04:00:00.000-0800",
        "1",
    ],
]
PUBLISHED = [
    (1, NOTE, Decimal(PRICE), 0.5, True, date(2026, 1, 31), NOON, NOON.replace(tzinfo=UTC), "007"),
    (2, "", None, None, None, None, None, None, ""),
    (3, "id", Decimal("-0.10"), 1000.0, False, date(2026, 1, 31), NOON, NOON.replace(tzinfo=UTC), "1"),
]
PAIR = {"id": "INTEGER", "amount": "NUMERIC(12,2)"}


@pytest.fixture
def keboola(cleanup, tmp_path):
    return cleanup.enter_context(Keboola(tmp_path / "ca"))


@pytest.fixture
def extract(tmp_path):
    return Extract(tmp_path / "extracts" / "sales")


@pytest.fixture
def make_reader(keboola, make_daemon):
    return lambda **source: make_daemon(
        name="sales", source=keboola.settings(**source), extract={"dir": "extracts"}
    )


def assert_no_secret_got_out(keboola, daemon, extract):
    files = [file for folder in (extract.folder, daemon.state_dir) for file in folder.rglob("*")]
    written = daemon.log.encode() + b"".join(file.read_bytes() for file in files if file.is_file())
    assert [
        secret for secret in (keboola.token, *keboola.clouds.secrets.values()) if secret.encode() in written
    ] == []
    assert {request.host for request in keboola.requests if keboola.token in str(request)} == {
        keboola.address
    }


@pytest.mark.slow
def test_every_cloud_and_format_gives_the_exact_names_types_and_rows(keboola, make_reader, extract):
    keboola.advance(3 * 3600)  # S3 refuses a signature made by a clock that is off.
    tables = {}

    def add(name, format="csv", rows=STORED, **stored):
        id = keboola.add(f"in.c-sales.{name}", DECLARED, rows, **stored).id
        tables[name] = id if format == "csv" else {"id": id, "format": format}

    for provider in PROVIDERS:
        add(provider, provider=provider, slices=4, description=f"Orders on {provider}")
    add("as_parquet", "parquet", slices=3)
    add("untyped_whole", typed=False, slices=0, header=True)
    full = list(tables)
    add("empty", "parquet", rows=[])
    chosen = {
        "id": "in.c-sales.gcp",
        "columns": ["zip", "id"],
        "types": {"id": "STRING"},
        "description": "Few",
    }
    daemon = make_reader(tables=tables | {"chosen": chosen})

    assert daemon.once() == 0
    types = list(zip(DECLARED, [*TYPES, "TIMESTAMP WITH TIME ZONE", "VARCHAR"], strict=True))
    for name in tables:
        assert list(extract.columns(name).items()) == types, name
        assert extract.rows(name) == (PUBLISHED if name in full else []), name
    assert extract.rows("chosen") == [("", "2"), ("007", "1"), ("1", "3")]
    meta = extract.meta()
    assert {name: row["query_mode"] for name, row in meta.items()} == dict.fromkeys(
        [*tables, "chosen"], "local"
    )
    assert [meta[name]["description"] for name in ("gcp", "chosen")] == ["Orders on gcp", "Few"]
    assert len({request.host for request in keboola.requests}) == 1 + len(PROVIDERS)
    assert_no_secret_got_out(keboola, daemon, extract)


@pytest.mark.slow
def test_incremental_runs_have_each_row_once_and_a_full_refresh_drops_the_deleted(
    keboola, make_reader, extract
):
    keboola.advance(-2 * 86400)  # By our own clock, every change would seem long past.
    orders = keboola.add("in.c-sales.orders", PAIR, primary_key=["id"])
    orders.load([["1", "1"], ["2", "2"], ["3", "3"]], at=keboola.now - 86400)
    daemon = make_reader(tables={"orders": {"id": orders.id, "mode": "incremental"}}, overlap="10m")
    assert daemon.once() == 0

    (cursor,) = keboola.ordered_at
    orders.load([["4", "4"]], at=cursor)
    orders.load([["5", "5"]], at=cursor - 1)
    orders.load([["6", "6"]], at=cursor - 600)
    orders.load([["2", "20"]])
    orders.delete("1")
    assert daemon.once() == 0
    assert "changedSince" in keboola.exports[-1][1]
    assert extract.rows("orders") == [(1, 1), (2, 20), (3, 3), (4, 4), (5, 5), (6, 6)]

    daemon.config["source"]["full_refresh"] = "1ms"
    assert daemon.once() == 0
    assert extract.rows("orders") == [(2, 20), (3, 3), (4, 4), (5, 5), (6, 6)]
    assert extract.meta()["orders"]["rows"] == 5


@pytest.mark.slow
def test_a_table_that_fails_keeps_its_rows_and_its_cursor_while_others_go_on(keboola, make_reader, extract):
    names = ["sound", "cut", "short_gzip", "misfit"]
    stored = {
        name: keboola.add(f"in.c-sales.{name}", PAIR, [["1", "1"]], primary_key=["id"]) for name in names
    }
    daemon = make_reader(
        tables={n: {"id": t.id, "mode": "incremental"} for n, t in stored.items()}, overlap=0
    )
    assert daemon.once() == 0

    for name, table in stored.items():
        table.load([["2", "2.005" if name == "misfit" else "2"]])
    keboola.advance(300)
    keboola.spoil(
        "cut.csv_part1",
        lambda r: Response(r.body[:9], 200, {"Content-Length": str(len(r.body))}, hangs_up=True),
    )
    keboola.spoil("short_gzip.csv_part1", lambda r: replace(r, body=r.body[:10]))
    assert daemon.once() == 75
    reasons = {event["table"]: event["detail"] for event in daemon.events("passed_over")}
    for name, words in {
        "cut": "without sending complete message body",
        "short_gzip": "gzip stream is damaged",
        "misfit": "amount holds '2.005', which does not fit",
    }.items():
        assert words in reasons[name]
        assert extract.rows(name) == [(1, 1)]
    assert extract.rows("sound") == [(1, 1), (2, 2)]
    assert_no_secret_got_out(keboola, daemon, extract)

    keboola.faults.clear()
    daemon.config["source"]["tables"]["misfit"]["types"] = {"amount": "NUMERIC(12,3)"}
    assert daemon.once() == 0
    expected = {name: [(1, 1), (2, Decimal("2.005") if name == "misfit" else 2)] for name in names}
    assert {name: extract.rows(name) for name in extract.meta()} == expected


def test_a_remote_table_is_a_view_with_no_download_and_no_token(keboola, make_reader, extract):
    id = keboola.add("in.c-sales.order-lines", PAIR, description="Live").id
    daemon = make_reader(
        tables={"lines": {"id": id, "mode": "remote"}}, url=f"{keboola.url}/", token_env="KBC_TOKEN"
    )
    assert daemon.once() == 0

    meta = extract.meta()["lines"]
    assert (meta["query_mode"], meta["description"], meta["rows"]) == ("remote", "Live", 0)
    ((alias, *attach),) = extract.rows("_remote_attach")
    assert attach == ["keboola", keboola.url, "KBC_TOKEN"]
    assert not keboola.exports
    with duckdb.connect() as reader:  # A database in memory stands in for the extension's.
        reader.execute(f"""ATTACH ':memory:' AS {alias}; CREATE SCHEMA {alias}."in.c-sales";""")
        reader.execute(f"""CREATE TABLE {alias}."in.c-sales"."order-lines" AS SELECT 7, 'live'""")
        reader.execute(f"ATTACH {sql_text(extract.file)} AS sales (READ_ONLY)")
        assert reader.execute("FROM sales.lines").fetchall() == [(7, "live")]
    assert_no_secret_got_out(keboola, daemon, extract)


def test_a_running_daemon_follows_changes_and_stops_with_77_when_its_token_is_revoked(
    keboola, make_reader, extract
):
    orders = keboola.add("in.c-sales.orders", PAIR, [["1", "1"]])
    daemon = make_reader(interval="300ms").start()
    daemon.process.wait_until(extract.file.exists, "the extract")
    with keboola.lock:
        orders.load([["2", "2"]])
    daemon.process.wait_until(lambda: len(extract.query("FROM _meta WHERE rows = 2")), "the new row")

    revoked, keboola.token = keboola.token, "another"
    assert daemon.wait() == 77
    assert "Put a valid token in source.token" in daemon.log
    assert extract.rows("orders") == [(1, 1), (2, 2)]
    keboola.token = revoked
    assert_no_secret_got_out(keboola, daemon, extract)
