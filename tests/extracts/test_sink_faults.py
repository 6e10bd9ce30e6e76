"""Crashes, damage, other writers and readers that stay."""

import os
import shutil
import stat
import subprocess
from pathlib import Path

import duckdb
import pytest

from connectors.contract import Message, Outcome, SettingError, sql_text
from connectors.sinks.extract import _writer
from tests.extracts.sinking import Shop, answers, deletion, issue, put

pytestmark = pytest.mark.anyio


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def titles(shop):
    return shop.query("SELECT id, title FROM issues UNION ALL SELECT id, body FROM comments ORDER BY id")


@pytest.mark.slow
async def test_a_crash_at_any_step_leaves_the_old_or_the_new_whole(shop, tmp_path, monkeypatch):
    crashes, rename, batch = [], Path.replace, (issue(1, 2, "moved", comments=1), deletion(3))

    def copy_and_rename(path, target):
        crashes.append(tmp_path / f"crash-{len(crashes)}")
        subprocess.run(["cp", "-a", shop.folder, crashes[-1]], check=True)
        assert all(shop.data in file.parents for file in shop.folder.rglob("*.parquet"))
        return rename(path, target)

    async with shop.sink("jira") as sink:
        await put(sink, issue(1, comments=2), issue(2), issue(3))
        old = titles(shop)
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", copy_and_rename)
            await put(sink, *batch)
        new = titles(shop)

    seen = []
    for crash in crashes:
        shutil.rmtree(shop.folder)
        crash.rename(shop.folder)
        seen.append(titles(shop))
        async with shop.sink("jira") as sink:
            assert all(shop.downloaded(table) == shop.rows(table) for table in ("issues", "comments"))
            await put(sink, *batch)
        assert titles(shop) == new
    assert seen == [old] * 5 + [new] * 4


async def test_a_damaged_part_is_never_overwritten_with_less(shop):
    async with shop.sink("jira") as sink:
        await put(sink, issue(1), issue(2), issue(3, 2))
        part = shop.data / "issues/month=2026-01/data.parquet"
        whole = part.read_bytes()
        os.truncate(part, len(whole) // 2)
        [answer] = await answers(sink, issue(1, title="second"))
    assert answer.outcome is Outcome.UNAVAILABLE
    assert answer.detail.startswith(f"{part} is damaged, and was left untouched. Stop the daemon, restore")
    assert part.read_bytes() == whole[: len(whole) // 2]

    part.unlink()
    part.write_bytes(whole)
    shop.file.unlink()
    async with shop.sink("jira") as sink:
        await put(sink, issue(1, title="second"))
    assert titles(shop) == [("1", "second"), ("2", "first"), ("3", "first")]


@pytest.mark.parametrize("loss", ["extract.duckdb", "versions", "data", "a damaged catalog"])
async def test_one_loss_costs_no_message(shop, loss):
    async with shop.sink("file") as sink:
        await put(sink, Message("a", b"the only copy"))
    if loss == "a damaged catalog":
        os.truncate(shop.file, 5000)
    else:
        subprocess.run(["rm", "-r", shop.folder / loss], check=True)
    async with shop.sink("file") as sink:
        await put(sink, Message("b", b"more"))
    assert shop.query("SELECT body FROM messages ORDER BY identity") == [(b"the only copy",), (b"more",)]
    assert shop.meta()["messages"]["rows"] == len(shop.downloaded("messages")) == 2


async def test_another_source_under_the_same_name_drops_no_message(shop):
    async with shop.sink("file") as sink:
        await put(sink, Message("a", b"the only copy"))
    async with shop.sink("sql", "orders"):
        assert shop.query("SELECT body FROM messages") == [(b"the only copy",)]


async def test_anyone_may_read_whatever_the_umask(shop, cleanup):
    cleanup.callback(os.umask, os.umask(0o077))
    async with shop.sink("jira") as sink:
        await put(sink, issue(1))
    paths = [path for path in (shop.folder.parent, *shop.folder.parent.rglob("*")) if path.name[0] != "."]
    assert {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in paths} == {
        (True, 0o755),
        (False, 0o644),
    }


async def test_a_second_writer_is_refused(shop):
    async with shop.sink("file") as first:
        with pytest.raises(SettingError, match="another daemon writes"):
            async with shop.sink("file"):
                pass
        await put(first, Message("a", b"x"))
    assert shop.meta()["messages"]["rows"] == 1


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("CREATE TABLE _meta (table_name TEXT)", "another program"),
        ("CREATE TABLE _doorstep AS SELECT 2 AS format, '' AS entries", "a newer Doorstep"),
    ],
)
async def test_an_extract_that_is_not_ours_is_left_alone(shop, sql, cause):
    shop.folder.mkdir(parents=True)
    with duckdb.connect(shop.file) as db:
        db.execute(sql)
    before = shop.file.read_bytes()
    with pytest.raises(SettingError, match=f"was written by {cause}"):
        async with shop.sink("file"):
            pass
    assert shop.file.read_bytes() == before


async def test_a_crashed_writers_log_is_not_replayed(shop, tmp_path):
    async with shop.sink("file") as sink:
        shutil.copy(shop.file, tmp_path / "other.duckdb")
        with duckdb.connect(tmp_path / "other.duckdb") as db:
            db.execute("CREATE TABLE intruder (n INT)")
            shutil.copy(tmp_path / "other.duckdb.wal", f"{shop.file}.wal")
        assert ("intruder",) in shop.query("SHOW TABLES")
        await put(sink, Message("a", b"x"))
    assert shop.query("SHOW TABLES") == [("_doorstep",), ("_meta",), ("messages",)]


async def test_a_reader_that_stays_attached_blocks_nothing_and_never_fails(shop, monkeypatch):
    async with shop.sink("file") as sink:
        await put(sink, Message("a", b"x"))
        reader = duckdb.connect()
        reader.execute(f"ATTACH {sql_text(shop.file)} AS shop (READ_ONLY)")
        await put(sink, Message("b", b"x"))
    assert reader.execute("SELECT count(*) FROM shop.messages").fetchall() == [(1,)]

    monkeypatch.setattr(_writer, "KEPT_FOR", 0)
    async with shop.sink("file"):
        kept = [file for file in (shop.folder / "versions").iterdir() if not file.is_symlink()]
    assert [file.samefile(*shop.files("messages")) for file in kept] == [True]
    assert reader.execute("SELECT count(*) FROM shop.messages").fetchall() == [(2,)]


async def test_views_can_name_the_folder_as_another_container_sees_it(shop, tmp_path):
    async with shop.sink("file", reader_dir=tmp_path / "mounted") as sink:
        await put(sink, Message("a", b"x"))
    shop.folder.parent.rename(tmp_path / "mounted")
    shop.file = tmp_path / "mounted/shop/extract.duckdb"
    assert shop.query("SELECT identity FROM messages") == [("a",)]
