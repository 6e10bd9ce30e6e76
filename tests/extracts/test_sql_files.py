"""The sql source over files. One run of a daemon publishes, or refuses, every case."""

import gzip
import json
import os
from contextlib import closing
from datetime import date
from decimal import Decimal
from typing import NamedTuple

import duckdb
import pytest

from rig.commands import doorstep
from rig.daemon import Daemon
from rig.extract import Extract

PLAIN = "id,name\n1,Ann\n2,Žofie\n"
PEOPLE = [(1, "Ann"), (2, "Žofie")]
BEYOND_THE_SAMPLE = "id,v\n" + "1,2\n" * 30_000


class Case(NamedTuple):
    files: list[str | bytes]
    expected: list[tuple] | str
    """The rows, or a part of the refusal."""
    sql: str = "FROM '{}'"
    columns: dict[str, str] | None = None
    suffix: str = "csv"


RIGHT = {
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
    "title_and_footer": Case(["Report\n" + PLAIN + "End\n"], "Line: 2"),
    "mixed_line_ends": Case(["id,v\r\n1,2\n3,4\r\n5,6\n"], "mixed line ends"),
    "widening": Case(["id,v\n1,2\n3,4,5\n6,7,8\n9,10,11\n"], "f0.csv: what comes before line 3"),
    "short_row": Case(["id,v,w\n1,2,3\n4,5\n6,7,8\n"], "Line: 3"),
    "late_long_row": Case([PLAIN, BEYOND_THE_SAMPLE + "1,2,3\n"], "f1.csv: CSV Error on Line: 30002"),
    "no_header": Case(["1,2\n3,4\n"], "its first line looks like data"),
    "unclear_dates": Case(["day\n01/02/2026\n"], "dateformat = "),
    "latin": Case([b"id,name\n1,Ren\xe9\n"], "Save it as UTF-8"),
    "misfit": Case(["id,v\n1,n/a\n"], "n/a", columns={"v": "BIGINT"}),
    "unknown_column": Case([PLAIN], "no column nmae, only id, name", columns={"nmae": "TEXT"}),
    "unbound": Case([PLAIN], '"city" not found', "SELECT city FROM '{}'"),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The config's folder has an awkward name, and the working directory has files of the same names."""
    folder = tmp_path_factory.mktemp("sql") / "it's [a], b"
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
        for number, content in enumerate(case.files):
            data = content if isinstance(content, bytes) else content.encode()
            (folder / name / f"f{number}.{case.suffix}").write_bytes(data)
        sql = case.sql.format(f"{name}/*.{case.suffix}")
        tables[name] = {"sql": sql, "columns": case.columns} if case.columns else sql
    (folder / "parquet").mkdir()
    duckdb.sql("SELECT 1 AS id").write_parquet(str(folder / "parquet/1.parquet"))
    duckdb.sql("SELECT 2 AS id, 'x' AS v").write_parquet(str(folder / "parquet/2.parquet"))
    out = tmp_path_factory.mktemp("extracts")
    with closing(Daemon(folder, source={"type": "sql", "tables": tables}, extract={"dir": out})) as daemon:
        config = os.path.relpath(daemon.config_file, elsewhere)
        yield doorstep("run", config, "--once", cwd=elsewhere, timeout=150), Extract(out / "orders")


@pytest.mark.parametrize("name", RIGHT)
def test_files_as_people_save_them_give_the_right_rows(run, name):
    ended, extract = run
    assert extract.files(name), ended.stderr
    assert extract.rows(name) == RIGHT[name].expected


@pytest.mark.parametrize("name", REFUSED)
def test_a_doubtful_file_fails_its_table_with_the_cause(run, name):
    ended, extract = run
    events = [json.loads(line) for line in (ended.stdout + ended.stderr).splitlines() if line.startswith("{")]
    [detail] = [e["detail"] for e in events if e["event"] == "passed_over" and e.get("table") == name]
    assert REFUSED[name].expected in detail
    assert not extract.files(name)
    assert ended.returncode == 75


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
