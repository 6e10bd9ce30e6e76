import json
import subprocess
import sys
from contextlib import closing
from decimal import Decimal

import duckdb
import pytest

from connectors.cli.extracts import Format, query
from connectors.extracts.master import rebuild
from rig.commands import doorstep
from tests.extracts.handmade import THREE_ROWS, command, extract, listed, parquet, remote, view, warehouse


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return extract(tmp_path_factory.mktemp("extracts") / "shop", orders=THREE_ROWS)


def as_json(folder, sql, *options):
    result = command("query", folder, sql, "--format", "json", *options)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout, parse_float=Decimal)


def test_the_command_needs_no_rebuild(shop):
    result = doorstep("extracts", "query", "..", "-", input="FROM orders ORDER BY id DESC; -- all", cwd=shop)
    assert (result.returncode, result.stdout, result.stderr) == (0, "id\n2\n1\n0\n", "")
    assert [path.name for path in shop.parent.iterdir()] == ["shop"]


def test_without_duckdb_it_says_what_to_install(shop):
    program = "import sys; sys.modules['duckdb'] = None; from connectors.cli.extracts import app; app()"
    argv = [sys.executable, "-c", program, "verify", shop]
    result = subprocess.run(argv, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (
        1,
        "Extracts need DuckDB. Install Doorstep's extra `extract`.\n",
    )


def test_json_keeps_every_value(shop):
    sql = r"""SELECT 12345678901234567890.123456789::DECIMAL(38, 9) AS price, 0.5::DECIMAL(2, 2) AS half,
        170141183460469231731687303715884105727 AS huge, 'nan'::DOUBLE AS nan, 1e100 AS big, true AS yes,
        '\x00\xFF'::BLOB AS blob, '2024-05-01 12:00:00.5+02'::TIMESTAMPTZ AS zoned, '12' AS text,
        '2024-05-01 00:00:00.123456789'::TIMESTAMP_NS AS fine, NULL AS nothing, chr(27) || chr(155) AS escape,
        [{'it''s': [1.10, NULL], 'b': MAP {1: [[2]]}}, NULL] AS nested,
        (1, 'a') AS pair, [1]::INT[1] AS fixed,
        e'{"n":\n0.12345678901234567890123, "s": "é"}'::JSON AS document, '[NaN]'::JSON AS loose,
        1 AS yes"""
    assert as_json(shop, sql) == [
        {
            "price": Decimal("12345678901234567890.123456789"),
            "half": Decimal("0.5"),
            "huge": 2**127 - 1,
            "nan": "nan",
            "big": Decimal("1e100"),
            "yes": True,
            "blob": "AP8=",
            "zoned": "2024-05-01 10:00:00.5+00",
            "text": "12",
            "fine": "2024-05-01 00:00:00.123456789",
            "nothing": None,
            "escape": "\x1b\x9b",
            "nested": [{"it's": [Decimal("1.10"), None], "b": {"1": [[2]]}}, None],
            "pair": [1, "a"],
            "fixed": [1],
            "document": {"n": Decimal("0.12345678901234567890123"), "s": "é"},
            "loose": "[NaN]",
            "yes_1": 1,
        }
    ]
    assert as_json(shop, "FROM orders WHERE false") == []


def test_csv_tells_null_from_empty_text(shop):
    sql = r"""SELECT NULL AS a, '' AS b, e'x,"y"\n' AS c, 1.10 AS d, '\xFF'::BLOB AS e, [1, 2] AS f"""
    assert command("query", shop, sql, "--format", "csv").stdout == (
        'a,b,c,d,e,f\n,"","x,""y""\n",1.10,\\xFF,"[1, 2]"\n'
    )


def test_control_characters_stay_text_on_a_terminal(shop, capsys, monkeypatch):
    assert command("query", shop, "SELECT chr(27) || '[2J' AS \"a\tb\"").stdout == "a\\tb\n\\x1b[2J\n"
    for is_terminal, cell in ((True, "\\x1b"), (False, "\x1b")):
        monkeypatch.setattr(sys.stdout, "isatty", lambda answer=is_terminal: answer)
        query(shop, "SELECT chr(27) AS a", Format.CSV)
        assert capsys.readouterr().out == f"a\n{cell}\n"


def test_a_table_states_its_limit_and_the_others_have_none(shop):
    shown = command("query", shop, "FROM range(1000000000000)")
    assert len(shown.stdout.splitlines()) == 1001
    assert "first 1000 rows" in shown.stderr
    assert as_json(shop, "FROM range(5000) AS t(n) ORDER BY n DESC") == [{"n": 4999 - n} for n in range(5000)]


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("SELEC 1", ["syntax error", "Correct it"]),
        ("FROM odrers", ["odrers does not exist", "Tables here: orders."]),
        ("SELECT price FROM orders", ['"price" not found', "DESCRIBE"]),
        ("SELECT ('x' || id)::INTEGER FROM orders", ["Could not convert", "Correct it"]),
        ("SELECT '\udcff'", ["not UTF-8"]),
        ("", ["this is empty", "Write a SELECT"]),
        ("SELECT 1; DELETE FROM shop._meta", ["SELECT then DELETE"]),
        ("COPY (SELECT 1) TO '{shop}/data/orders.parquet'", ["this is COPY"]),
        ("EXPLAIN ANALYZE COPY (SELECT 1) TO '{shop}/data/orders.parquet'", ["this is EXPLAIN"]),
        ("FROM enable_logging(storage = 'file', storage_path = '{shop}/log')", ["enable_logging"]),
    ],
)
def test_a_bad_query_is_explained_and_changes_nothing(shop, sql, words):
    before = {path: path.stat().st_mtime_ns for path in shop.rglob("*")}
    result = command("query", shop, sql.format(shop=shop))
    assert (result.exit_code, result.stdout) == (1, "")
    assert [word for word in words if word not in result.stderr] == []
    assert {path: path.stat().st_mtime_ns for path in shop.rglob("*")} == before


def test_an_endless_query_is_ended(shop):
    result = command(
        "query", shop, "SELECT sum(hash(range)) FROM range(1000000000000000)", "--timeout", "0.5"
    )
    assert "no answer in 0.5 s. Allow more with --timeout" in result.stderr


def test_a_view_reads_outside_the_extracts_only_if_allowed(tmp_path):
    private = tmp_path / "private" / "pay.parquet"
    parquet(private)
    folder = extract(tmp_path / "my-shop", view("pay", private) + listed("pay"))
    refused = command("query", folder, "FROM pay")
    assert (refused.exit_code, "--allow-folder" in refused.stderr) == (1, True)
    assert len(as_json(folder, "FROM pay", "--allow-folder", private.parent)) == 3


def test_a_clashing_name_means_what_it_does_in_the_master(tmp_path):
    extract(tmp_path / "west", orders="SELECT 'west' AS shop")
    rebuild(tmp_path)
    extract(tmp_path / "east", orders="SELECT 'east' AS shop")
    assert as_json(tmp_path, "FROM orders UNION ALL FROM east.orders") == [{"shop": "west"}, {"shop": "east"}]


def test_a_remote_view_is_attached(tmp_path):
    extract(tmp_path / "depot", remote("parts", warehouse(tmp_path / "far.duckdb")))
    assert as_json(tmp_path, "FROM parts", "--allow-extension", "duckdb") == [{"item": "bolt"}]


def test_query_and_verify_see_a_second_publish_while_the_first_is_open(tmp_path):
    folder = extract(tmp_path / "shop", orders=THREE_ROWS)
    with closing(duckdb.connect(folder / "extract.duckdb", read_only=True)) as held:
        assert len(as_json(folder, "FROM orders")) == 3
        extract(folder, orders="FROM range(5)", refunds=THREE_ROWS)
        assert held.execute("SELECT rows FROM _meta").fetchall() == [(3,)]
        assert as_json(folder, "SELECT count(*) AS n FROM orders, refunds") == [{"n": 15}]
        assert command("verify", folder).stdout == "passed   shop: 2 tables\n1 of 1 passed.\n"


def test_a_folder_without_extracts_is_explained(tmp_path):
    assert "no readable extract.duckdb in" in command("query", tmp_path, "SELECT 1").stderr
