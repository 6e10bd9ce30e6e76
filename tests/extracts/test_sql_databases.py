"""The sql source over an attached database. The extensions are to be had for the oldest DuckDB alone."""

import json
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import quote

import duckdb
import pytest

from rig.duckdb import oldest_duckdb
from rig.extract import Extract
from rig.ports import HOST, Ports
from rig.postgres import Postgres, extension_file

pytestmark = pytest.mark.slow

PASSWORD = "hush'p@ss w/rd"
SHOP = """
    CREATE ROLE reader LOGIN PASSWORD $$hush'p@ss w/rd$$;
    CREATE TABLE orders (id int, paid numeric(20, 2), at timestamptz, tags text[], note text);
    INSERT INTO orders VALUES
        (1, 123456789012345678.91, '2026-01-31 12:00+01', '{a,b}', 'Žofie'), (2, NULL, NULL, NULL, NULL);
    CREATE SCHEMA sales;
    CREATE TABLE sales.rates (rate numeric);
    INSERT INTO sales.rates VALUES (0.12345678901234567890123);
    CREATE TABLE salaries (amount int);
    CREATE SEQUENCE tickets;
    GRANT USAGE ON SCHEMA sales TO reader;
    GRANT ALL ON orders, sales.rates, tickets TO reader;
"""


def needed(path):
    return path or pytest.skip("DuckDB 1.5.2 or its extension could not be installed")


@pytest.fixture(scope="module")
def postgres(tmp_path_factory):
    if not Postgres.is_installed:
        pytest.skip("PostgreSQL is not installed")
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        server.execute(SHOP)
        yield server


@pytest.fixture
def make_reader(make_daemon, tmp_path):
    def make_reader(tables, *, oldest=True, **database):
        env = {"HOME": str(tmp_path)} | ({"PYTHONPATH": str(needed(oldest_duckdb()))} if oldest else {})
        source = {"type": "sql", "database": database, "tables": tables}
        return make_daemon(source=source, extract={"dir": "out"}, env=env)

    return make_reader


@pytest.fixture
def read_postgres(make_reader, tmp_path):
    def read_postgres(tables, port, password=PASSWORD):
        (tmp_path / "pg.secret").write_text(
            f"postgresql://reader:{quote(password, '')}@{HOST}:{port}/postgres\n"
        )
        extension = needed(extension_file("postgres"))
        return make_reader(tables, type="postgres", connection_file="pg.secret", extension_file=extension)

    return read_postgres


def failures(daemon):
    return {event["table"]: event["detail"] for event in daemon.events("passed_over")}


@pytest.mark.broker
def test_postgres_gives_exact_rows_and_cannot_be_written(postgres, read_postgres, tmp_path):
    tables = {
        "orders": "FROM orders",
        "rates": {
            "sql": "FROM postgres_query('db', 'SELECT rate::text FROM sales.rates')",
            "columns": {"rate": "DECIMAL(38, 23)"},
        },
        "salaries": "FROM salaries",
        "writing": "FROM postgres_query('db', 'SELECT nextval(''tickets'')')",
        "telling": "SELECT error(path) FROM duckdb_databases() WHERE database_name = 'db'",
    }
    daemon = read_postgres(tables, postgres.port)

    assert daemon.once() == 75
    extract = Extract(tmp_path / "out/orders")
    assert {name: row["rows"] for name, row in extract.meta().items()} == {"orders": 2, "rates": 1}
    assert extract.query("FROM orders ORDER BY id") == [
        (1, Decimal("123456789012345678.91"), datetime(2026, 1, 31, 11, tzinfo=UTC), ["a", "b"], "Žofie"),
        (2, None, None, None, None),
    ]
    assert extract.rows("rates") == [(Decimal("0.12345678901234567890123"),)]
    assert "permission denied for table salaries" in failures(daemon)["salaries"]
    assert "read-only transaction" in failures(daemon)["writing"]
    assert "***" in failures(daemon)["telling"]
    written = [path for path in (*daemon.state_dir.rglob("*"), *tmp_path.glob("out/**/*")) if path.is_file()]
    assert not [path for path in (*written, daemon.log_file) if b"hush" in path.read_bytes()]


@pytest.mark.broker
def test_check_and_catalog_look_into_postgres(postgres, read_postgres):
    daemon = read_postgres({"rates": "FROM sales.rates"}, postgres.port)

    checked = daemon.command("check")
    assert checked.returncode == 0, checked.stdout
    assert "rates: rate DOUBLE" in checked.stdout
    assert "sales.rates.rate" in checked.stdout
    listed = {e["name"]: e["left_out"] for e in json.loads(daemon.command("catalog", "--json").stdout)}
    assert (listed["sales.rates"], listed["public.orders"]) == (None, "no query names it")
    denied = read_postgres({"rates": "FROM sales.rates"}, postgres.port, "hush wrong").command("check")
    assert denied.returncode == 77
    assert "hush" not in denied.stdout + denied.stderr


@pytest.mark.broker
def test_a_refused_password_stops_the_daemon(postgres, read_postgres):
    daemon = read_postgres({"orders": "FROM orders"}, postgres.port, "hush wrong")

    assert daemon.start().wait() == 77
    assert "Correct source.database.connection_file" in daemon.log
    assert "hush" not in daemon.log


@pytest.mark.broker
def test_an_unreachable_database_is_an_outage_and_a_silent_one_holds_up_no_stop(read_postgres, cleanup):
    port = cleanup.enter_context(closing(Ports())).reserve()
    daemon = read_postgres({"orders": "FROM orders"}, port)
    daemon.config["source"]["interval"] = "100ms"

    assert "the database is out of reach" in daemon.start().wait_for("passed_over")["detail"]
    silent = cleanup.enter_context(socket.create_server((HOST, port)))
    silent.settimeout(30)
    cleanup.enter_context(silent.accept()[0])
    assert daemon.stop() == 0
    assert "hush" not in daemon.log


@pytest.mark.broker
def test_sqlite_is_read_through_an_installed_extension(make_reader, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        db.executescript("""
            CREATE TABLE orders (id INTEGER, note TEXT); INSERT INTO orders VALUES (1, 'a');
            CREATE TABLE loose (id INTEGER); INSERT INTO loose VALUES ('n/a');""")
    daemon = make_reader({"orders": "FROM orders", "loose": "FROM loose"}, type="sqlite", path="shop.db")
    install = [sys.executable, "-c", "import duckdb, sys; duckdb.install_extension(sys.argv[1])"]
    subprocess.run([*install, needed(extension_file("sqlite"))], env=daemon.env, check=True, timeout=60)

    assert daemon.once() == 75
    assert Extract(tmp_path / "out/orders").rows("orders") == [(1, "a")]
    assert "n/a" in failures(daemon)["loose"]


def test_a_missing_extension_comes_with_the_command_that_installs_it(make_reader):
    daemon = make_reader({"orders": "FROM orders"}, oldest=False, type="sqlite", path="shop.db")

    checked = daemon.command("check")
    assert checked.returncode == 75
    assert "duckdb.install_extension('sqlite')" in checked.stdout


def test_a_duckdb_file_joins_with_files_and_keeps_its_last_rows_when_it_is_gone(make_reader, tmp_path):
    with duckdb.connect(tmp_path / "shop.duckdb") as db:
        db.execute("CREATE TABLE orders AS SELECT 1 AS id, 5 AS paid")
    (tmp_path / "names.csv").write_text("id,name\n1,Ann\n")
    tables = {"named": "SELECT name, paid FROM orders JOIN 'names.csv' USING (id)"}
    daemon = make_reader(tables, oldest=False, type="duckdb", path="shop.duckdb")

    assert daemon.once() == 0
    (tmp_path / "shop.duckdb").unlink()
    assert daemon.once() == 75
    assert "Correct source.database.path" in failures(daemon)["named"]
    assert Extract(tmp_path / "out/orders").rows("named") == [("Ann", 5)]
