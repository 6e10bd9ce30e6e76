"""The bigquery source. Every daemon has an endpoint on loopback, and is anonymous or has a key made here."""

import json
from contextlib import closing
from datetime import UTC, date, datetime, time
from decimal import Decimal

import duckdb
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from rig.bigquery import Emulator, FakeBigQuery, Plan, install_emulator
from rig.daemon import Daemon
from rig.extract import Extract

CAP = 10 * 2**30
WIDE = "578960446186580977117854925043439539266.34992332820282019728792003956564819967"
AS_TEXT = {
    "BIGNUMERIC": WIDE,
    "JSON": '{"n":0.12345678901234567890123}',
    "INTERVAL": "1-2 3 4:5:6.789",
    "GEOGRAPHY": "POINT(1 2)",
    "RANGE": "[2026-01-01, UNBOUNDED)",
}
NESTED = {
    "name": "lines",
    "type": "RECORD",
    "mode": "REPEATED",
    "fields": [{"name": "n", "type": "BIGNUMERIC"}],
}
RUN = {
    "at_the_cap": Plan(estimate=CAP),
    "lost_answer": Plan(loses_answer=True),
    "as_text": Plan(
        fields=[*({"name": f"a_{kind}", "type": kind} for kind in AS_TEXT), NESTED],
        rows=[[*AS_TEXT.values(), [{"v": {"f": [{"v": WIDE}]}}]]],
    ),
}
NOT_RUN = {
    "over_the_cap": (Plan(estimate=CAP + 1), f"({CAP + 1} bytes), over the limit of 10.0GiB"),
    "no_estimate": (Plan(estimate=None), "gave no estimate"),
    "odd_estimate": (Plan(estimate="many"), "gave no estimate"),
    "negative_estimate": (Plan(estimate=-1), "gave no estimate"),
    "invalid": (Plan(dry_run_error=(400, "invalidQuery")), "Correct the query"),
    "forbidden": (Plan(dry_run_error=(403, "accessDenied")), "roles/bigquery.jobUser"),
    "outage": (Plan(dry_run_error=(503, "unavailable")), "cannot answer just now"),
    "deleting": (Plan(statement_type="DELETE"), "statement type is DELETE"),
    "untold": (Plan(statement_type=None), "statement type is unknown"),
}
FAILING_LATER = {
    "underestimated": (Plan(scans=CAP + 1), "raise source.max_bytes_per_materialize"),
    "cut_short": (Plan(withheld_rows=1), "sent 2 of the result's 3 rows"),
    "too_fine": (
        Plan(fields=[{"name": "t", "type": "TIMESTAMP", "timestampPrecision": "12"}]),
        "picoseconds",
    ),
}
REMOTE = {"stored": "sales.orders", "a_view": "sales.recent", "shared": "other-data.sales.orders"}


def source(server, tables, **more):
    usual = {"type": "bigquery", "project": server.project, "endpoint": server.url, "anonymous": True}
    return usual | {"tables": tables} | more


def planned(fake, plans):
    fake.plans = {f"SELECT {name}": plan for name, plan in plans.items()}
    return {name: f"SELECT {name}" for name in plans}


@pytest.fixture
def fake():
    with FakeBigQuery() as fake:
        yield fake


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bigquery")
    with FakeBigQuery() as fake:
        fake.tables = {
            "acme-data.sales.orders": "TABLE",
            "acme-data.sales.recent": "VIEW",
            "other-data.sales.orders": "TABLE",
        }
        tables = planned(fake, RUN | {name: plan for name, (plan, _) in (NOT_RUN | FAILING_LATER).items()})
        tables |= {name: {"remote": where} for name, where in (REMOTE | {"gone": "sales.gone"}).items()}
        with closing(Daemon(folder, source=source(fake, tables), extract={"dir": "out"})) as daemon:
            assert daemon.once() == 75, daemon.log
            yield fake, daemon, Extract(folder / "out/orders")


@pytest.mark.slow
def test_only_approved_queries_run_once_each_and_all_carry_the_cap(run):
    fake, _, extract = run
    assert fake.queries_run == sorted(f"SELECT {name}" for name in RUN | FAILING_LATER)
    assert {job["query"]["maximumBytesBilled"] for job in fake.jobs.values()} == {str(CAP)}
    assert {job["jobTimeoutMs"] for job in fake.jobs.values()} == {"3600000"}
    assert {(c["query"]["useQueryCache"], c["query"]["useLegacySql"]) for c in fake.dry_runs} == {
        (False, False)
    }
    assert extract.rows("at_the_cap") == extract.rows("lost_answer") == [(1,), (2,), (3,)]


@pytest.mark.parametrize("name", NOT_RUN | FAILING_LATER)
def test_a_refused_table_says_why_and_is_not_published(run, name):
    _, daemon, extract = run
    [event] = daemon.events("passed_over", table=name)
    assert (NOT_RUN | FAILING_LATER)[name][1] in event["detail"]
    assert not extract.files(name)


def test_a_type_without_a_counterpart_keeps_its_exact_text(run):
    assert run[2].rows("as_text") == [(*AS_TEXT.values(), [{"n": WIDE}])]


def test_remote_tables_are_views_on_the_readers_own_attachment(run):
    _, daemon, extract = run
    meta = extract.meta()
    assert {(meta[name]["query_mode"], meta[name]["rows"], meta[name]["size_bytes"]) for name in REMOTE} == {
        ("remote", 0, 0)
    }
    assert "Correct the name" in daemon.events("passed_over", table="gone")[0]["detail"]
    [(alias, *attach)] = extract.query("FROM _remote_attach")
    assert attach == ["bigquery", "project=acme-data", ""]
    with duckdb.connect() as reader:
        reader.execute(f"""
            ATTACH '{daemon.folder}/out/orders/extract.duckdb' AS orders (READ_ONLY);
            ATTACH ':memory:' AS {alias}; CREATE SCHEMA {alias}.sales;
            CREATE TABLE {alias}.sales.orders AS SELECT 'live' AS row;
            CREATE TEMP MACRO bigquery_query(project, sql) AS TABLE SELECT project, sql""")
        assert {name: reader.execute(f"FROM orders.{name}").fetchall() for name in REMOTE} == {
            "stored": [("live",)],
            "a_view": [("acme-data", "SELECT * FROM `acme-data.sales.recent`")],
            "shared": [("acme-data", "SELECT * FROM `other-data.sales.orders`")],
        }


def test_check_weighs_each_query_and_runs_none(fake, make_daemon):
    tables = planned(fake, {"small": Plan(estimate=2048), "large": Plan(estimate=CAP + 1)})
    checked = make_daemon(source=source(fake, tables), extract={"dir": "out"}).command("check")

    assert checked.returncode == 75
    assert "small: would scan 2.0KiB" in checked.stdout
    assert "large: it would scan 10.0GiB" in checked.stdout
    assert not fake.jobs


def test_zero_lifts_the_cap_but_not_the_rule_of_select_and_a_slow_job_is_cancelled(fake, make_daemon):
    plans = {"slow": Plan(estimate=CAP + 1, hangs=True), "deleting": Plan(statement_type="DELETE")}
    settings = source(fake, planned(fake, plans), max_bytes_per_materialize=0, timeout=1, interval="100ms")
    daemon = make_daemon(source=settings, extract={"dir": "out"}).start()

    daemon.process.wait_until(lambda: fake.cancelled, "a job to be cancelled")
    assert "raise source.timeout" in daemon.wait_for("passed_over", table="slow")["detail"]
    daemon.process.wait_until(lambda: "statement type is DELETE" in daemon.log, "a refusal")
    assert daemon.stop() == 0
    assert set(fake.queries_run) == {"SELECT slow"}
    assert not any("maximumBytesBilled" in job["query"] for job in fake.jobs.values())


def test_a_stop_cancels_the_running_job(fake, make_daemon):
    daemon = make_daemon(
        source=source(fake, planned(fake, {"slow": Plan(hangs=True)})), extract={"dir": "out"}
    )

    daemon.start().process.wait_until(lambda: fake.jobs, "a job to start")
    assert daemon.stop() == 0
    assert fake.cancelled == list(fake.jobs)


def test_a_refused_key_stops_the_daemon(fake, make_daemon, tmp_path):
    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    key = {
        "client_email": "reader@example.test",
        "token_uri": f"{fake.url}/token",
        "private_key": pem.decode(),
    }
    (tmp_path / "key.json").write_text(json.dumps(key))
    settings = source(fake, planned(fake, {"orders": Plan()}), anonymous=None, key_file="key.json")
    daemon = make_daemon(source=settings, extract={"dir": "out"})

    assert daemon.start().wait() == 77
    assert "Invalid JWT Signature" in daemon.log
    assert "source.key_file" in daemon.log
    assert pem.decode().splitlines()[1] not in daemon.log


@pytest.mark.slow
@pytest.mark.broker
def test_the_emulators_rows_arrive_exactly(adopt, make_daemon, tmp_path):
    path = install_emulator() or pytest.skip("bqemulator could not be installed")
    emulator = adopt(Emulator(tmp_path / "emulator", path)).start()
    emulator.post("datasets", {"datasetReference": {"datasetId": "sales"}})
    emulator.execute("""
        CREATE TABLE sales.orders (
            id INT64, paid NUMERIC(38, 9), ratio FLOAT64, ok BOOL, note STRING, raw BYTES, day DATE,
            hour TIME, wall DATETIME, sent TIMESTAMP, tags ARRAY<STRING>, who STRUCT<name STRING>)""")
    emulator.execute("""
        INSERT INTO sales.orders VALUES (
            9007199254740993, NUMERIC '12345678901234567890.123456789', 0.1, TRUE, 'Žofie', b'ab',
            DATE '2026-01-31', TIME '23:59:58', DATETIME '2026-01-31 01:02:03.000004',
            TIMESTAMP '2026-01-31 12:00:00.123456+01', ['a', 'b'], STRUCT('Ann' AS name))""")
    emulator.execute("INSERT INTO sales.orders (id) VALUES (2)")
    tables = {
        "orders": "SELECT * FROM sales.orders",
        "none": {"sql": "SELECT id, paid FROM sales.orders WHERE id < 0", "query_mode": "local"},
        "declared": {
            "sql": "SELECT id, '1.25' AS v FROM sales.orders WHERE id = 2",
            "columns": {"v": "DECIMAL(9, 2)"},
        },
        "live": {"remote": "sales.orders"},
    }
    daemon = make_daemon(source=source(emulator, tables), extract={"dir": "out"})

    assert daemon.once() == 0
    extract = Extract(tmp_path / "out/orders")
    assert {name: (row["query_mode"], row["rows"]) for name, row in extract.meta().items()} == {
        "orders": ("local", 2),
        "none": ("local", 0),
        "declared": ("local", 1),
        "live": ("remote", 0),
    }
    empty, full = extract.query("FROM orders ORDER BY id")
    assert empty == (2, *[None] * 9, [], None)
    assert full[:6] == (
        9007199254740993,
        Decimal("12345678901234567890.123456789"),
        0.1,
        True,
        "Žofie",
        b"ab",
    )
    assert full[6:9] == (date(2026, 1, 31), time(23, 59, 58), datetime(2026, 1, 31, 1, 2, 3, 4))
    assert full[9:] == (datetime(2026, 1, 31, 11, 0, 0, 123456, UTC), ["a", "b"], {"name": "Ann"})
    assert extract.columns("none") == {"id": "BIGINT", "paid": "DECIMAL(38,9)"}
    assert extract.rows("declared") == [(2, Decimal("1.25"))]
    listed = json.loads(daemon.command("catalog", "--json").stdout)
    assert [(e["kind"], e["name"], e["left_out"]) for e in listed] == [("table", "sales.orders", None)]
