"""The sql source over files. One run of a daemon publishes, or refuses, every case."""

import gzip
import json
import os
from contextlib import closing
from datetime import date, datetime, time
from decimal import Decimal
from typing import NamedTuple

import duckdb
import pytest

from rig.commands import doorstep
from rig.daemon import Daemon
from rig.duckdb import oldest_duckdb
from rig.extract import Extract

PLAIN = "id,name\n1,Ann\n2,Žofie\n"
PEOPLE = [(1, "Ann"), (2, "Žofie")]
BEYOND_THE_SAMPLE = "id,v\n" + "1,2\n" * 30_000


class Case(NamedTuple):
    files: list[str | bytes] | dict[str, str | bytes]
    """Their contents, in order or by name."""
    expected: list[tuple] | str
    """The rows, or a part of the refusal."""
    sql: str = "FROM '{}'"
    columns: dict[str, str] | None = None
    suffix: str = "csv"


def column(*values, gives=None, sql="FROM '{}'"):
    """Each value in a file of its own. By default, they must stay as they are."""
    files = [f'n,v\n{number},"{value}"\n' for number, value in enumerate(values)]
    return Case(files, list(enumerate(gives or values)), sql)


TYPED = {
    "codes_like_booleans": column("NO", "F"),
    "yes_and_no": column("yes", "no"),
    "booleans": column("true", "FALSE", gives=[True, False]),
    "two_ways_of_dates": column("2026-01-05", "03/04/26"),
    "day_first": column("25/06/2026", "01/02/2026"),
    "no_such_day": column("2026-02-28", "2026-02-30"),
    "dates": column("2026-01-05", " ", gives=[date(2026, 1, 5), None]),
    "dates_and_times": column("2026-01-05", "2026-01-05 10:00:00"),
    "times": column("2026-01-05T10:00", gives=[datetime(2026, 1, 5, 10)]),
    "nanoseconds": column("2026-01-05 10:00:00.123456789"),
    "offsets": column("2026-01-05T10:00:00+02:00"),
    "utc": column("2026-01-05T10:00:00Z", gives=[1767607200], sql="SELECT n, epoch(v) FROM '{}'"),
    "scores": column("12:30", "1:0"),
    "clock": column("12:30:00", gives=[time(12, 30)]),
    "integers": column("-7", " 12 ", "9223372036854775807", gives=[-7, 12, 2**63 - 1]),
    "phones": column("+420601", "420602"),
    "like_numbers": column("1E5", "12e3"),
    "other_bases": column("0x1F", "1_000"),
    "not_a_number": column("1.5", "nan", "inf"),
    "a_unit": column("1.5", "12 kg", "1,5"),
    "json_nested_ids": Case(
        ['{"l": [9007199254740993, 1.5], "k": [0.30000000000000004]}'],
        [(["9007199254740993", "1.5"], [0.1 + 0.2])],
        suffix="json",
    ),
    "versions": column("1.1", "1.10"),
    "prices": column("9.90", "12.25", "7", gives=[Decimal("9.90"), Decimal("12.25"), Decimal(7)]),
    "fractions": column("2", "1.234", "1e-07", "0.30000000000000004", gives=[2, 1.234, 1e-7, 0.1 + 0.2]),
    "long_fraction": column("0.12345678901234567891", gives=[Decimal("0.12345678901234567891")]),
    "long_beside_a_fraction": column("9007199254740993", "0.5", gives=[Decimal(2**53 + 1), Decimal("0.5")]),
    "thousands": Case(["count;price\n1.200;9,90\n1.234;1\n"], [("1.200", "9,90"), ("1.234", "1")]),
    "stated_thousands": Case(
        ["count;price\n1.200;9,90\n7;1.000,5\n"],
        [(7, 1000.5), (1200, 9.9)],
        "FROM read_csv('{}', decimal_separator = ',', thousands = '.')",
    ),
    "short_year": column("03/04/26", sql="FROM read_csv('{}', dateformat = '%d/%m/%Y')"),
    "stated_types": Case(
        ["a;b;c\n1;25.06.2026;1,5\n"],
        [("1", date(2026, 6, 25), Decimal("1.50"))],
        "FROM read_csv('{}', types = {{'A': TEXT, b: 'DATE', c: 'DECIMAL(9,2)'}}, dateformat = '%d.%m.%Y', "
        "decimal_separator = ',')",
    ),
    "json_dates": Case(
        [
            '{"a": "01-02-2026", "b": "2026-01-05", "c": "12", "d": ["03/04/26"], "t": {"at": "12:30"}}',
            '{"a": "12-25-2026", "b": "2026-01-06", "c": "13", "d": [], "t": null}',
        ],
        [
            ("01-02-2026", date(2026, 1, 5), "12", ["03/04/26"], {"at": "12:30"}),
            ("12-25-2026", date(2026, 1, 6), "13", [], None),
        ],
        suffix="json",
    ),
    "json_ids": Case(
        [
            '[{"u": "550E8400-E29B-41D4-A716-446655440000", "n": 89420310221234567891, '
            '"f": 9007199254740993}, {"u": null, "n": 1, "f": 0.5}]'
        ],
        [
            ("550E8400-E29B-41D4-A716-446655440000", "89420310221234567891", "9007199254740993"),
            (None, "1", "0.5"),
        ],
        suffix="json",
    ),
    "json_fractions": Case(
        ['{"a": 0.30000000000000004, "b": 0.12345678901234567891}'],
        [(0.1 + 0.2, "0.12345678901234567891")],
        suffix="json",
    ),
}
AS_SAVED = {
    "separator_hint": Case(["sep=;\nid;name\n1;Ann\n2;Žofie\n"], PEOPLE),
    "empty_rows": Case([PLAIN + ",\n , \n,\n"], PEOPLE),
    "blank_lines": Case(["\n  \nid,name\n1,Ann\n   \n2,Žofie\n\n"], PEOPLE),
    "mixed_line_ends": Case(["id,name\r\n1,Ann\n2,Žofie\r"], PEOPLE),
    "trailing_delimiters": Case(["id,name,\n1,Ann,\n", "id,name\n2,Žofie,,\n"], PEOPLE),
    "spaced": Case(['id, name\n1, Ann\n2, "Žofie"\n'], PEOPLE),
    "broken_header": Case(
        ['"unit\nprice",v\r\n1,"a\r\nb"\r\n'], [(1, "a\r\nb")], "SELECT \"unit\nprice\", v FROM '{}'"
    ),
    "years": Case(["region,2025,2026\nNorth,10,20\n"], [("North", 20)], "SELECT region, \"2026\" FROM '{}'"),
    "index_column": Case([",name,Name\n0,a,b\n"], [(0, "a", "b")], "SELECT column0, name, Name_1 FROM '{}'"),
    "commas_between_tabs": Case(["a, b\tc, d\ne, f\tg, h\n"], [("e, f", "g, h")], suffix="tsv"),
    "backslashes": Case(
        [r"a,b" + "\n" + r'"x\"y",C:\d'], [('x"y', r"C:\d")], r"FROM read_csv('{}', escape = '\')"
    ),
    "one_column_of_commas": Case(["n\nLee, Ann\n"], [("Lee, Ann",)], r"FROM read_csv('{}', delim = '\t')"),
    "json_with_many_keys": Case(
        [json.dumps({f"c{n}": n for n in range(250)})], [(249,)], "SELECT c249 FROM '{}'", suffix="json"
    ),
    "header_by_types": Case([PLAIN], PEOPLE, "FROM read_csv('{}', columns = {{a: 'INT', b: 'TEXT'}})"),
    "no_header_by_types": Case([PLAIN[8:]], PEOPLE, "FROM read_csv('{}', columns = {{a: 'INT', b: 'TEXT'}})"),
    "tabs_in_txt": Case([PLAIN.replace(",", "\t")], PEOPLE, suffix="txt"),
    "windows": Case(
        ["n\n€ “é”\n".encode("cp1252")], [("€ “é”",)], "FROM read_csv('{}', encoding = 'windows-1252')"
    ),
    "utf_16": Case([PLAIN.encode("utf-16")], PEOPLE, "FROM read_csv('{}', encoding = 'utf-16')"),
    "json_with_bom": Case(
        ['\ufeff[{"id": 1, "name": "Ann"}, {"id": 2, "name": "Žofie"}]'], PEOPLE, suffix="json"
    ),
    "neighbours": Case(
        {
            "a.csv": "id,name\n1,Ann\n",
            "B.CSV": "id,name\n2,Žofie\n",
            "._a.csv": b"\0\5\26\7",
            ".a.csv": PLAIN,
        },
        PEOPLE,
    ),
    "key_in_the_path": Case(
        {"count=7/year=2026/zip=01234/a.csv": "count\n1\n2\n"},
        [(1, 2026, "01234"), (2, 2026, "01234")],
        "FROM 'key_in_the_path/**/*.csv'",
    ),
    "filename": Case([PLAIN], [("f0.csv",)], "SELECT DISTINCT parse_filename(filename) FROM '{}'"),
    "padded": Case(["a,b\n1\n"], [(1, None)], "FROM read_csv('{}', null_padding = true)"),
    "nulls": Case(["a\n1\nn/a\n"], [(1,), (None,)], "FROM read_csv('{}', nullstr = 'n/a')"),
    "duckdbs_own_options": Case(
        ["Full Name||on\né||NO\n".encode("cp1252")],
        [("é", "NO")],
        "SELECT full_name, _on FROM read_csv('{}', delim = '||', normalize_names = true, "
        "encoding = 'cp1252')",
    ),
    "by_position": Case(
        [PLAIN], PEOPLE, "FROM read_csv('{}', header = true, columns = {{a: 'INT', b: 'TEXT'}})"
    ),
}
RIGHT = {
    **TYPED,
    **AS_SAVED,
    "plain": Case([PLAIN], PEOPLE),
    "from_excel": Case(["\ufeffid;name\r\n1;Ann\r\n2;Žofie\r\n"], PEOPLE, "SELECT id, name FROM '{}'"),
    "mixed_delimiters": Case(["id\tname\n1\tAnn\n", "id;name\n2;Žofie"], PEOPLE),
    "gzipped": Case([gzip.compress(PLAIN.encode())], PEOPLE, suffix="csv.gz"),
    "quoted": Case(['id,name\n1,"a,""b""\nc"\n'], [(1, 'a,"b"\nc')]),
    "late_quote": Case([BEYOND_THE_SAMPLE + '9,"a,b"\n'], [(9, "a,b")], "FROM '{}' WHERE id = 9"),
    "empty_files": Case(["", "id,name\n", PLAIN], PEOPLE),
    "other_columns": Case(["id,name\n1,Ann\n", "city,id\nBrno,2\n"], [(1, "Ann", None), (2, None, "Brno")]),
    "late_fraction": Case([BEYOND_THE_SAMPLE + "9,1.5\n"], [(9, 1.5)], "FROM '{}' WHERE id = 9"),
    "late_text": Case([BEYOND_THE_SAMPLE + "9,n/a\n"], [(9, "n/a")], "FROM read_csv('{}') WHERE id = 9"),
    "codes": Case(["zip,sim\n01234,89420310221234567891\n"], [("01234", "89420310221234567891")]),
    "no_comments": Case(["id,v\n#1,2\n3,4\n"], [("#1", 2), ("3", 4)]),
    "one_column": Case(["name\nAnn Lee\nBo\n"], [("Ann Lee",), ("Bo",)]),
    "stated_options": Case(
        ["Report\nday;paid\n01/02/2026;1,5\n"],
        [(date(2026, 2, 1), 1.5)],
        "SELECT /* é */ * FROM READ_CSV(['{}'], skip = 1, -- a title, (sic\n"
        "sep := ';', decimal_separator = ',', dateformat = '%d/%m/%Y')",
    ),
    "stated_names": Case(["1,Ann\n2,Žofie\n"], PEOPLE, "FROM read_csv('{}', names = ['id', 'name'])"),
    "stated_encoding": Case([b"name\nRen\xe9\n"], [("René",)], "FROM read_csv('{}', encoding = 'latin-1')"),
    "declared": Case(["id,paid\n1,2.50\n"], [(1, Decimal("2.50"))], columns={"paid": "decimal(9, 2)"}),
    "json": Case(['{"id": 1}', '{"id": 2, "v": "x"}'], [(1, None), (2, "x")], suffix="jsonl"),
    "joined": Case(
        [PLAIN],
        [("Ann", "a.csv")],
        "WITH one AS (SELECT min(id) AS id FROM read_csv('joined/' || 'f0.csv')) "
        "SELECT f0.name, 'a.csv' AS text FROM 'joined/f0.csv' JOIN one USING (id);",
    ),
}
REFUSED = {
    "nothing": Case([], "no file matches"),
    "all_empty": Case([""], "only empty files match"),
    "title": Case(["Report\n" + PLAIN], "skip = 1"),
    "padded_title": Case(["Report,,\nid,v,w\n1,2,3\n"], "its header leaves columns without a name"),
    "title_of_one_cell": Case(["Stock report,\nsku,count\nA,1\n"], "If line 1 is a title"),
    "title_and_footer": Case(["Report\n" + PLAIN + "End\n"], "line 2 has 2 fields"),
    "widening": Case(["id,v\n1,2\n3,4,5\n6,7,8\n9,10,11\n"], "f0.csv: line 3 has 3 fields"),
    "short_row": Case(["id,v,w\n1,2,3\n4,5\n6,7,8\n"], "line 3 has 2 fields"),
    "late_long_row": Case([PLAIN, BEYOND_THE_SAMPLE + "1,2,3\n"], "f1.csv: line 30002 has 3 fields"),
    "unclosed_quote": Case(['id,v\n1,2\n3,"4\n5,6\n'], "line 3 has a stray or unclosed quote"),
    "two_delimiters": Case(["a, b;c, d\ne, f;1,5\n"], "both split its rows"),
    "commas_in_one_column": Case(["name\nLee, Ann\n"], "if it has just one column"),
    "json_misfit": Case(
        ['{"a": 1.5}'], "holds '1.5'", "FROM read_json('{}', columns = {{a: 'INT'}})", suffix="json"
    ),
    "years_as_data": Case(["Ann,2019,2020\nBo,2018,2021\n"], "its first line looks like data"),
    "unnamed_utf_16": Case([PLAIN.encode("utf-16")], "is not in the encoding utf-8"),
    "utf_16_without_bom": Case(["id,v\n1,2\n".encode("utf-16-le")], "is not in the encoding utf-8"),
    "latin_json": Case([b'{"a": "\xe9"}'], "is not in the encoding utf-8", suffix="json"),
    "broken_json": Case(['{"a": 1}\n{"a": '], "broken_json/f0.json", suffix="json"),
    "no_such_encoding": Case([PLAIN], "is no encoding", "FROM read_csv('{}', encoding = 'ansi-ish')"),
    "cut_gzip": Case([gzip.compress(PLAIN.encode())[:-9]], "cannot read", suffix="csv.gz"),
    "sheet": Case(["PK"], "duckdb.install_extension('excel')", suffix="xlsx"),
    "declared_unclear_date": Case(["day\n03/04/26\n"], "holds '03/04/26'", columns={"day": "DATE"}),
    "stated_misfit": Case(["v\n1.5\n"], "holds '1.5'", "FROM read_csv('{}', types = {{'v': 'INT'}})"),
    "no_header": Case(["1,2\n3,4\n"], "its first line looks like data"),
    "latin": Case([b"id,name\n1,Ren\xe9\n"], "Save it as UTF-8"),
    "misfit": Case(["id,v\n1,n/a\n"], "n/a", columns={"v": "BIGINT"}),
    "unknown_column": Case([PLAIN], "no column nmae, only id, name", columns={"nmae": "TEXT"}),
    "unbound": Case([PLAIN], '"city" not found', "SELECT city FROM '{}'"),
}


@pytest.fixture(scope="module", params=["installed", pytest.param("oldest", marks=pytest.mark.slow)])
def run(request, tmp_path_factory):
    """The config's folder has an awkward name, and the working directory has files of the same names."""
    folder = tmp_path_factory.mktemp("sql") / "it's [a], b=c"
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    (elsewhere / "joined").mkdir()
    (elsewhere / "joined/f0.csv").write_text("id,name\n1,wrong\n")
    tables = {
        "parquet": {
            "sql": "FROM 'parquet/*.parquet'",
            "query_mode": "materialized",
            "description": "Two's files",
        }
    }
    for name, case in (RIGHT | REFUSED).items():
        (folder / name).mkdir(parents=True)
        numbered = {f"f{number}.{case.suffix}": content for number, content in enumerate(case.files)}
        for file, content in (case.files if isinstance(case.files, dict) else numbered).items():
            (folder / name / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / name / file).write_bytes(content if isinstance(content, bytes) else content.encode())
        sql = case.sql.format(f"{name}/*.{case.suffix}")
        tables[name] = {"sql": sql, "columns": case.columns} if case.columns else sql
    (folder / "parquet").mkdir()
    (folder / "parted/id=7/year=2026").mkdir(parents=True)
    duckdb.sql("SELECT 1 AS id").write_parquet(str(folder / "parted/id=7/year=2026/1.parquet"))
    tables["parted"] = "FROM 'parted/*/*/*.parquet'"
    duckdb.sql("SELECT 1 AS id").write_parquet(str(folder / "parquet/1.parquet"))
    duckdb.sql("SELECT 2 AS id, 'x' AS v").write_parquet(str(folder / "parquet/2.parquet"))
    out = tmp_path_factory.mktemp("extracts")
    with closing(Daemon(folder, source={"type": "sql", "tables": tables}, extract={"dir": out})) as daemon:
        config = os.path.relpath(daemon.config_file, elsewhere)
        env = {"HOME": str(elsewhere)}  # with no extension
        if request.param == "oldest":
            env["PYTHONPATH"] = str(oldest_duckdb() or pytest.skip("the oldest DuckDB cannot be had"))
        yield doorstep("run", config, "--once", cwd=elsewhere, env=env, timeout=150), Extract(out / "orders")


@pytest.mark.parametrize("name", RIGHT)
def test_files_as_people_save_them_give_the_right_rows(run, name):
    ended, extract = run
    assert extract.files(name), [line for line in ended.stderr.splitlines() if f'"{name}"' in line]
    assert extract.rows(name) == RIGHT[name].expected


@pytest.mark.parametrize("name", REFUSED)
def test_a_doubtful_file_fails_its_table_with_the_cause(run, name):
    ended, extract = run
    events = [json.loads(line) for line in (ended.stdout + ended.stderr).splitlines() if line.startswith("{")]
    [detail] = [e["detail"] for e in events if e["event"] == "passed_over" and e.get("table") == name]
    assert REFUSED[name].expected in detail
    assert not extract.files(name)
    assert ended.returncode == 75


def test_a_folders_name_adds_a_column_to_parquet_and_replaces_none(run):
    assert run[1].rows("parted") == [(1, 2026)]


@pytest.mark.slow
def test_meta_has_the_label_and_description(run):
    _, extract = run
    meta = extract.meta()
    assert extract.rows("parquet") == [(1, None), (2, "x")]
    assert (meta["parquet"]["query_mode"], meta["parquet"]["description"]) == ("materialized", "Two's files")
    assert (meta["plain"]["query_mode"], meta["plain"]["rows"]) == ("local", 2)


def test_check_binds_each_query_and_catalog_lists_the_files(make_daemon, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/people.csv").write_text(PLAIN)
    (tmp_path / "other.tsv").write_text(PLAIN)
    tables = {"people": "FROM 'in/*.csv'", "cities": "SELECT city FROM 'in/*.csv'"}
    tables["typed"] = {"sql": tables["people"], "columns": {"ID": "INT", "age": "INT"}}
    daemon = make_daemon(source={"type": "sql", "tables": tables}, extract={"dir": "out"})

    checked = daemon.command("check")
    assert checked.returncode == 75
    assert "people: id BIGINT, name VARCHAR" in checked.stdout
    assert 'cities: Referenced column "city" not found' in checked.stdout
    assert "typed: it has no column age, only id INTEGER, name VARCHAR" in checked.stdout
    listed = json.loads(daemon.command("catalog", "--json").stdout)
    assert {e["name"]: e["left_out"] for e in listed} == {
        "in/people.csv": None,
        "other.tsv": "no query names it",
    }
