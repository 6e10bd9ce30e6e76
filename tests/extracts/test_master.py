import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import duckdb
import pytest

from connectors.extracts.folders import format_version
from connectors.extracts.master import rebuild
from connectors.extracts.remotes import Allowed
from connectors.extracts.writing import locked
from rig.duckdb import oldest_duckdb
from tests.extracts.handmade import THREE_ROWS, command, database, extract, listed, remote, warehouse

ATTACHES_FILES = Allowed(extensions=("duckdb",))


def ask(folder, sql):
    """As someone does with their own DuckDB."""
    with closing(duckdb.connect()) as db:
        db.execute((folder / "master.sql").read_text())
        return db.execute(sql).fetchall()


def test_the_oldest_duckdb_reads_the_master_from_elsewhere(tmp_path):
    packages = oldest_duckdb() or pytest.skip("DuckDB 1.5.2 cannot be installed")
    folder = tmp_path / "it's here"
    extract(folder / "shop", select=THREE_ROWS)
    extract(folder / "depot", remote("parts", warehouse(tmp_path / "far.duckdb")))
    rebuild(folder, allowed=ATTACHES_FILES)
    rebuild(folder, "shop", allowed=ATTACHES_FILES)
    program = """import duckdb, sys
duckdb.execute(open(sys.argv[1]).read())
duckdb.execute('SELECT item, count(*) FROM parts, "select" GROUP BY 1')
print(duckdb.__version__, duckdb.fetchall())"""
    argv = [sys.executable, "-c", program, folder / "master.sql"]
    seen = subprocess.check_output(argv, env={"PYTHONPATH": str(packages)}, cwd="/", text=True, timeout=60)
    assert seen == "1.5.2 [('bolt', 3)]\n"


def test_it_is_published_for_everyone_and_without_a_stale_log(tmp_path, cleanup):
    extract(tmp_path / "shop", orders=THREE_ROWS)
    (tmp_path / "master.duckdb.wal").write_bytes(b"left by a crash")
    cleanup.callback(os.umask, os.umask(0o077))
    rebuilt = rebuild(tmp_path)
    assert {path.name: path.stat().st_mode & 0o777 for path in tmp_path.glob("master*")} == {
        "master.duckdb": 0o644,
        "master.sql": 0o644,
    }
    assert format_version(rebuilt.master) <= 68
    assert ask(tmp_path, "SELECT source, table_name, rows FROM _tables") == [("shop", "orders", 3)]


def test_what_is_broken_is_left_out_with_an_error_and_the_rest_is_served(tmp_path):
    database(tmp_path / "bare" / "extract.duckdb", "CREATE TABLE t (id INTEGER)")
    extract(tmp_path / "short", "ALTER TABLE _meta DROP rows")
    extract(
        tmp_path / "wordy", "ALTER TABLE _meta ALTER rows TYPE VARCHAR; INSERT INTO _meta (rows) VALUES ('a')"
    )
    extract(tmp_path / "half", "CREATE TABLE _remote_attach (alias VARCHAR)")
    extract(tmp_path / "order")
    (tmp_path / "empty").mkdir()
    extract(tmp_path / "latin").rename(tmp_path / "caf\udce9")
    (extract(tmp_path / "torn") / "extract.duckdb").write_bytes(b"torn")
    odd = listed("ghost") + listed('x"; DROP TABLE _tables; --\x1b') + listed("kept")
    shop = extract(tmp_path / "shop", odd, kept=THREE_ROWS, lost=THREE_ROWS, _tables=THREE_ROWS)
    (shop / "data" / "lost.parquet").unlink()
    result = command("rebuild", tmp_path)
    assert result.exit_code == 1
    causes = [
        "source caf\\udce9: 'caf\\udce9' cannot name a source",
        "source bare: it has no _meta",
        "source short: _meta lacks rows",
        "source wordy: _meta is malformed",
        "source half: _remote_attach lacks extension, url, token_env",
        "source order: 'order' cannot name a source. Publish it as order_data",
        "source empty: it has no readable extract.duckdb",
        "source torn: extract.duckdb cannot be opened",
        "table ghost of shop: _meta lists it, but no view",
        'table x"; DROP TABLE _tables; --\\x1b of shop',
        "table kept of shop: _meta lists it twice",
        "table lost of shop: its view does not bind",
        "table _tables of shop: the name belongs to the master",
    ]
    assert [cause for cause in causes if f"error: Left out the {cause}" not in result.stderr] == []
    assert len(result.stderr.splitlines()) == len(causes)
    assert ask(tmp_path, "SELECT count(*) FROM kept") == [(3,)]


def test_the_first_owner_keeps_a_name_until_it_gives_it_up(tmp_path):
    first = extract(tmp_path / "west", orders="SELECT 'west' AS shop")
    rebuild(tmp_path)
    extract(tmp_path / "east", Orders="SELECT 'east' AS shop")
    for only in ("east", None):
        [problem] = rebuild(tmp_path, only).problems
        assert "Orders of east: the name belongs to west" in problem
    assert ask(tmp_path, "FROM orders") == [("west",)]

    (first / "extract.duckdb").write_bytes(b"torn")
    assert rebuild(tmp_path).views == {}
    assert rebuild(tmp_path, "east").views == {}

    extract(first)
    assert rebuild(tmp_path).views == {"Orders": "east"}


def test_one_source_is_rebuilt_without_opening_the_others(tmp_path):
    extract(tmp_path / "shop", old=THREE_ROWS)
    depot = extract(tmp_path / "depot", parts=THREE_ROWS)
    assert rebuild(tmp_path, "shop").views == {"old": "shop", "parts": "depot"}
    extract(tmp_path / "shop", new=THREE_ROWS)
    (depot / "extract.duckdb").write_bytes(b"torn")
    result = command("rebuild", tmp_path / "shop")
    assert (result.exit_code, result.stderr) == (0, "")
    extract(depot, parts=THREE_ROWS)
    assert ask(tmp_path, "SELECT count(*) FROM new, parts") == [(9,)]
    assert ask(tmp_path, "SELECT view_name FROM duckdb_views() WHERE view_name = 'old'") == []
    assert "has no such extract" in rebuild(tmp_path, "shoop").problems[0]


def test_rebuilds_at_once_lose_no_source(tmp_path):
    rebuild(tmp_path)
    names = ["one", "two", "three"]
    for name in names:
        extract(tmp_path / name, **{name: THREE_ROWS})
    with ThreadPoolExecutor() as pool:
        assert [r.problems for r in pool.map(lambda name: rebuild(tmp_path, name), names)] == [[], [], []]
    assert ask(tmp_path, "SELECT count(*) FROM one, two, three") == [(27,)]


def test_a_master_that_is_open_for_writing_keeps_its_owners(tmp_path):
    extract(tmp_path / "west", orders=THREE_ROWS)
    master = rebuild(tmp_path).master
    extract(tmp_path / "east", orders=THREE_ROWS)
    with closing(duckdb.connect(master)):
        assert rebuild(tmp_path).views == {"orders": "west"}


def test_it_says_why_the_master_cannot_be_written(tmp_path):
    with locked(tmp_path / ".master.duckdb.lock", 1):
        held = command("rebuild", tmp_path, "--timeout", "10ms")
    assert (held.exit_code, "another process holds" in held.stderr) == (75, True)
    with pytest.raises(FileNotFoundError):
        rebuild(tmp_path, master=tmp_path / "nowhere" / "all.duckdb")
    assert "cannot be listed" in command("rebuild", tmp_path / "nowhere").stderr


def test_another_database_is_never_overwritten(tmp_path):
    precious = warehouse(tmp_path / "mine.duckdb")
    before = precious.read_bytes()
    with pytest.raises(OSError, match="not a master"):
        rebuild(tmp_path, master=precious)
    assert precious.read_bytes() == before


def test_only_allowed_extensions_are_used(tmp_path, monkeypatch):
    extract(tmp_path / "depot", remote("parts", warehouse(tmp_path / "far.duckdb")), near=THREE_ROWS)
    refused = rebuild(tmp_path)
    assert refused.views == {"near": "depot"}
    assert "the extension duckdb is not allowed" in refused.problems[0]
    monkeypatch.setenv("AGNES_REMOTE_ATTACH_EXTENSIONS", "delta, duckdb")
    assert rebuild(tmp_path).problems == []
    assert ask(tmp_path, "FROM parts") == [("bolt",)]


def test_a_missing_extension_is_not_downloaded(tmp_path):
    extract(tmp_path / "depot", remote("parts", "somewhere", extension="absent"))
    problem = rebuild(tmp_path, allowed=Allowed(extensions=("absent",))).problems[0]
    assert "absent cannot be loaded" in problem
    assert "--install downloads it" in problem


@pytest.mark.parametrize(
    ("allowed", "outcome"),
    [
        ({}, "token_env of far is not an allowed variable"),
        ({"token_envs": ("DEPOT_TOKEN",), "hosts": ("localhost",)}, "may not be sent a token"),
        # A file takes no token, so DuckDB's refusal shows that it was passed.
        ({"token_envs": ("DEPOT_TOKEN",)}, 'Unrecognized option for attach "token"'),
    ],
)
def test_a_token_goes_only_where_allowed_and_into_no_file(tmp_path, monkeypatch, allowed, outcome):
    monkeypatch.setenv("DEPOT_TOKEN", "s3cr3t")
    extract(tmp_path / "depot", remote("parts", warehouse(tmp_path / "far.duckdb"), token_env="DEPOT_TOKEN"))
    rebuilt = rebuild(tmp_path, allowed=Allowed(extensions=("duckdb",), **allowed))
    assert outcome in rebuilt.problems[0]
    assert b"s3cr3t" not in repr(rebuilt).encode() + rebuilt.master.read_bytes() + rebuilt.script.read_bytes()


def test_a_password_in_a_url_is_not_copied(tmp_path):
    extract(tmp_path / "depot", remote("parts", warehouse(tmp_path / "password=s3cr3t")))
    extract(tmp_path / "gone", remote("bits", tmp_path / "no" / "password=hunter2", alias="other"))
    rebuilt = rebuild(tmp_path, allowed=ATTACHES_FILES)
    assert rebuilt.views == {"parts": "depot"}
    assert "password=***" in rebuilt.problems[0]
    assert b"s3cr3t" not in rebuilt.master.read_bytes() + rebuilt.script.read_bytes()


def test_an_alias_never_leads_to_another_sources_database(tmp_path):
    extract(tmp_path / "west", remote("bolts", warehouse(tmp_path / "1.duckdb", "bolt")))
    rebuild(tmp_path, allowed=ATTACHES_FILES)
    extract(tmp_path / "east", remote("nuts", warehouse(tmp_path / "2.duckdb", "nut")))
    for only in ("east", None):
        rebuilt = rebuild(tmp_path, only, allowed=ATTACHES_FILES)
        assert rebuilt.views == {"bolts": "west"}
        assert "west uses that alias for another database" in rebuilt.problems[0]
