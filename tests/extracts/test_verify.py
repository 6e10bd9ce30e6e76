import json
import os
import shutil

import duckdb
import pytest

from connectors.extracts import verify as verifying
from connectors.extracts.remotes import Allowed
from tests.extracts.handmade import (
    META,
    THREE_ROWS,
    command,
    database,
    extract,
    listed,
    parquet,
    remote,
    view,
    warehouse,
)

pytestmark = pytest.mark.usefixtures("no_pause")


@pytest.fixture
def no_pause(monkeypatch):
    monkeypatch.setattr(verifying, "PAUSE", 0)


@pytest.fixture
def shop(tmp_path):
    return tmp_path / "shop"


def findings(folder, reader_dir=None):
    reports = verifying.verify(folder, Allowed(extensions=("duckdb", "keboola")), 60, reader_dir)
    found = [finding for report in reports for finding in report.findings]
    assert all(finding.remedy for finding in found)
    return [f"{'error' if finding.is_error else 'warning'} {finding}" for finding in found]


def assert_finds(folder, *expected, reader_dir=None):
    found = findings(folder, reader_dir)
    assert len(found) == len(expected), found
    assert all(words in finding for words, finding in zip(expected, found, strict=True)), found


def partitioned(folder, options=", union_by_name = true", seen_at=None):
    sizes = 0
    for month, select in (("2024-01", "SELECT 1 AS id"), ("2024-02", "SELECT 2 AS id, 'new' AS note")):
        part = folder / "data" / "orders" / f"month={month}" / "data.parquet"
        parquet(part, select)
        sizes += part.stat().st_size
    pattern = str((seen_at or folder) / "data/orders/**/*.parquet").replace("'", "''")
    sql = f"CREATE VIEW orders AS FROM read_parquet('{pattern}'{options});"
    return extract(folder, sql + listed("orders", 2, sizes))


def test_sound_extracts_pass(tmp_path):
    folder = tmp_path / "it's here"
    extract(folder / "flat", select='SELECT [{\'a\': 1.5}] AS "b""c", now() AS at', empty="FROM range(0)")
    partitioned(folder / "parted")
    extract(folder / "depot", remote("parts", warehouse(tmp_path / "far.duckdb")))
    result = command("verify", folder, "--allow-extension", "duckdb")
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, "3 of 3 passed."), result.stdout
    assert "warning" not in result.stdout


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("DROP TABLE _meta", "error it has no _meta"),
        ("ALTER TABLE _meta RENAME TO m; CREATE VIEW _meta AS FROM m", "error _meta is a view"),
        ("ALTER TABLE _meta DROP description", "error _meta has the columns"),
        ("ALTER TABLE _meta ADD owner VARCHAR", "owner VARCHAR"),
        ("ALTER TABLE _meta ALTER rows TYPE INTEGER", "rows INTEGER"),
        ("ALTER TABLE _meta ALTER extracted_at TYPE TIMESTAMPTZ", "WITH TIME ZONE"),
        ("ALTER TABLE _meta DROP description; ALTER TABLE _meta ADD description VARCHAR", "in this order"),
        ("UPDATE _meta SET query_mode = 'push'", "error orders: query_mode is 'push'"),
        ("UPDATE _meta SET rows = NULL", "error orders: rows is NULL"),
        ("UPDATE _meta SET rows = 4", "error orders: rows is 4, but its view has 3"),
        ("UPDATE _meta SET size_bytes = 1", "error orders: size_bytes is 1, but"),
        ("UPDATE _meta SET extracted_at = NULL", "error orders: extracted_at is NULL"),
        ("UPDATE _meta SET extracted_at = '2999-01-01'", "error orders: extracted_at is in the future"),
        ("INSERT INTO _meta FROM _meta", "error orders: _meta lists it twice"),
        (listed("../a'\"b"), "cannot name a table. Call it a_b"),
        (listed("a" * 65), "cannot name a table"),
        (
            "ALTER VIEW orders RENAME TO o; ALTER VIEW o RENAME TO Orders",
            "no view or table is spelt that way",
        ),
        (view("orders", "{file}", "WHERE id > 0") + "UPDATE _meta SET rows = 2", "2 rows and its files 3"),
        (view("orders", "{file}", "SELECT id + 1 AS id"), "hold different values"),
        (view("orders", "{file}", "SELECT id::VARCHAR AS id"), "differ in the columns id"),
        (view("orders", "{file}", "WHERE ('x' || id)::INTEGER > 0"), "its view cannot be read"),
        (view("orders", "data/orders.parquet"), "works from one working directory only"),
        ("CREATE OR REPLACE VIEW orders (id) AS FROM 'data/orders.parquet'", "one working directory"),
        ("CREATE OR REPLACE VIEW orders AS FROM read_parquet(['data/orders.parquet'])", "working directory"),
        ("CREATE TABLE inside (id INTEGER);" + listed("inside"), "warning inside: there is neither"),
        ("CREATE TABLE _remote_attach (alias VARCHAR)", "error _remote_attach lacks extension"),
    ],
)
def test_each_fault_in_the_database_is_found(shop, monkeypatch, sql, expected):
    shop.mkdir()
    monkeypatch.chdir(shop)
    extract(shop, sql.replace("{file}", f"{shop}/data/orders.parquet"), orders=THREE_ROWS)
    assert_finds(shop, expected)


def truncate(path):
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda s: (s / "extract.duckdb").write_text("text"), ["error extract.duckdb cannot be opened"]),
        (lambda s: (s / "extract.duckdb.wal").touch(), ["error extract.duckdb.wal is there"]),
        (lambda s: (s / "extract.duckdb").chmod(0o600), ["error extract.duckdb has mode 0600"]),
        (lambda s: (s / "extract.duckdb").chmod(0o666), ["warning extract.duckdb has mode 0666"]),
        (lambda s: (s / "data/orders.parquet").chmod(0o640), ["error orders: data/orders.parquet has mode"]),
        (lambda s: (s / "data").chmod(0o700), ["error orders: data has mode 0700"]),
        (lambda s: truncate(s / "data/orders.parquet"), ["data/orders.parquet is not whole parquet"]),
        (lambda s: (s / "data/orders.parquet").unlink(), ["there is neither", "which is missing"]),
        (lambda s: parquet(s / "data/orders/2024.parquet"), ["both data/orders.parquet and data/orders/"]),
        (lambda s: parquet(s / "old/data/orders.parquet"), ["error old/data/orders.parquet can be taken"]),
        (lambda s: parquet(s / "data/other.parquet"), ["warning data/other.parquet belongs to no table"]),
        (lambda s: (s / "data/orders.parquet.lock").touch(), ["warning Agnes deletes old files"]),
    ],
)
def test_each_fault_in_the_files_is_found(shop, spoil, expected):
    spoil(extract(shop, orders=THREE_ROWS))
    assert_finds(shop, *expected)


@pytest.mark.skipif(duckdb.__version__ < "2", reason="only DuckDB 2 writes a newer format")
def test_a_format_that_is_too_new_is_found(shop):
    database(shop / "extract.duckdb", f"CREATE TABLE _meta ({META})", version="latest")
    assert_finds(shop, "DuckDB 1.5.2 reads up to 68")


def test_a_column_that_the_view_loses_is_found(shop):
    assert_finds(partitioned(shop, options=""), "differ in the columns note")


def test_a_column_that_a_parent_folder_adds_is_found(tmp_path):
    assert_finds(extract(tmp_path / "env=test" / "shop", orders=THREE_ROWS), "differ in the columns env")


def test_a_copy_that_still_reads_the_original_is_found(shop, tmp_path):
    copy = shutil.copytree(extract(shop, orders=THREE_ROWS), tmp_path / "copy")
    assert_finds(copy, "Publish a moved extract again")


def test_views_for_a_reader_elsewhere_are_checked_through_its_folder(tmp_path):
    theirs = tmp_path / "theirs"
    shop = shutil.move(partitioned(theirs / "shop"), tmp_path / "shop")
    assert_finds(shop, "--reader-dir")
    assert_finds(shop, "warning views on", reader_dir=theirs)
    parquet(shop / "data/orders/month=2024-03/data.parquet")
    assert_finds(shop, "warning views on", "size_bytes is", "rows is 2", reader_dir=theirs)


def test_names_are_checked_across_extracts(tmp_path):
    folder = tmp_path / "extracts"
    extract(folder / "a", remote("bolts", warehouse(tmp_path / "1.duckdb")), orders=THREE_ROWS)
    extract(folder / "b", remote("nuts", warehouse(tmp_path / "2.duckdb")), ORDERS=THREE_ROWS)
    for name in ("jira", "my-shop", "server", "Zed", "zed"):
        extract(folder / name)
    assert_finds(
        folder,
        "error ORDERS: a has a table of the same name",
        "error a uses the alias far for another database",
        "warning Agnes's own jira connector",
        "Publish it as my_shop",
        "Publish it as server_data",
        "differs only in case from Zed",
    )


@pytest.mark.parametrize(
    ("row", "then", "expected"),
    [
        ({"token_env": "123-s3cr3t"}, "", ["error token_env of far is not a variable's name"]),
        ({"token_env": "S3CR3T"}, "", ["error token_env of far is not an allowed variable"]),
        ({"token_env": "KBC_TOKEN"}, "", ["warning KBC_TOKEN is not set"]),
        ({"alias": "a'b"}, "", ["cannot name an alias"]),
        ({"extension": "./x.so"}, "", ["cannot name an extension"]),
        ({"extension": "pg", "url": "pg://me:s3cr3t@localhost"}, "", ["holds a secret", "pg is not allowed"]),
        ({"extension": "keboola", "url": "here/", "token_env": "KBC_TOKEN"}, "", ["in a slash", "not set"]),
        ({}, "UPDATE _meta SET rows = 7", ["error parts: rows is 7, though it is remote"]),
        ({}, "DROP TABLE _remote_attach", ["_remote_attach has no row", "its view does not bind"]),
        ({}, "UPDATE _remote_attach SET alias = 'near'", ["error parts: its view does not bind"]),
        ({}, "INSERT INTO _remote_attach VALUES ('far', 'duckdb', 'other', '')", ["differing rows for far"]),
        ({}, "ALTER TABLE _remote_attach ADD note VARCHAR", ["error _remote_attach has the columns"]),
    ],
)
def test_each_fault_of_a_remote_is_found_and_no_secret_shown(
    shop, tmp_path, monkeypatch, row, then, expected
):
    monkeypatch.delenv("KBC_TOKEN", raising=False)
    extract(shop, remote("parts", **{"url": warehouse(tmp_path / "far.duckdb"), **row}) + then)
    assert_finds(shop, *expected)
    assert "s3cr3t" not in str(findings(shop)).lower()


def publish_view(shop, rows):
    """The first half of a publish. It gives the second, which updates `data`."""
    version = shop / "versions" / f"{rows}.parquet"
    parquet(version, f"FROM range({rows})")
    extract(shop, view("orders", version) + listed("orders", rows, version.stat().st_size))

    def link():
        (shop / "data").mkdir(exist_ok=True)
        (shop / "data/orders.parquet").unlink(missing_ok=True)
        os.link(version, shop / "data/orders.parquet")

    return link


def test_a_publish_under_way_is_no_finding(shop, monkeypatch):
    publish_view(shop, 1)()
    publish_view(shop, 2)
    steps = [lambda: publish_view(shop, 3), lambda: publish_view(shop, 4)()]
    monkeypatch.setattr(verifying, "sleep", lambda _: steps.pop(0)())
    assert (findings(shop), steps) == ([], [])


def test_a_publish_that_never_ends_is_a_finding(shop):
    publish_view(shop, 1)()
    publish_view(shop, 2)
    assert "error orders: its view has 2 rows and its files 1" in findings(shop)[-1]


def test_a_table_that_never_rests_is_unconfirmed(shop, monkeypatch):
    rows = iter(range(1, 9))
    publish_view(shop, next(rows))
    monkeypatch.setattr(verifying, "MOST_LOOKS", 3)
    monkeypatch.setattr(verifying, "sleep", lambda _: publish_view(shop, next(rows)))
    assert_finds(shop, "warning orders: it changed at each of 3 looks")


def test_findings_as_json(shop):
    result = command("verify", extract(shop, "UPDATE _meta SET rows = 9", orders=THREE_ROWS), "--json")
    [report] = json.loads(result.stdout)
    assert (result.exit_code, report["passed"], report["findings"][0]["table"]) == (1, False, "orders")
