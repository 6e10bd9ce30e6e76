"""What Agnes needs beyond the format: plain columns, names of their own, and views on their own files."""

import json
import shutil

import pytest

from connectors.contract import Access, IssueFields, Message, Person, Query, Table
from rig.commands import doorstep
from tests.extracts.sinking import Shop, issue, put

pytestmark = pytest.mark.anyio

BYTES = bytes(range(256))


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def complex_types(shop):
    types = {type for table in shop.meta() for type in shop.columns(table).values()}
    return {type for type in types if type == "BLOB" or type.endswith((")", "]"))}


async def test_messages_turn_to_text_and_back_with_every_byte(shop):
    for number, as_text in enumerate([False, True, True, False]):
        async with shop.sink("file", complex_as_text=as_text) as sink:
            await put(sink, Message(str(number), BYTES, headers={"a'": 'é,"='}))
        assert bool(complex_types(shop)) is not as_text
        rows = shop.query("SELECT body::BLOB, headers::JSON FROM messages")
        assert [(body, json.loads(headers)) for body, headers in rows] == [(BYTES, {"a'": 'é,"='})] * (
            number + 1
        )


async def test_entities_turn_to_text_and_back_even_while_their_layout_changes(shop):
    fields = IssueFields(key="E-1", labels=["a, b", "'", "NULL"], assignees=[Person("7", 'A "B"')])
    for number, (as_text, partition) in enumerate([(False, "month"), (True, "none"), (False, "month")]):
        async with shop.sink("jira", complex_as_text=as_text, partition=partition) as sink:
            await put(sink, issue(number, comments=1, fields=fields, access=Access(audience=["x"])))
        assert bool(complex_types(shop)) is not as_text
        rows = shop.query("SELECT labels::JSON, assignees::JSON, audience::JSON FROM issues")
        assert [list(map(json.loads, row)) for row in rows] == [
            [fields.labels, [{"id": "7", "name": 'A "B"', "email": None}], ["x"]]
        ] * (number + 1)


async def test_an_exported_table_has_text_for_its_lists_structs_and_bytes(shop):
    sql = r"SELECT 1 AS n, ['a'] AS l, {'k': 2} AS s, 'A\xFF'::BLOB AS b, NULL::INT[] AS nothing"
    async with shop.sink("sql", "t", complex_as_text=True) as sink:
        await put(sink, Table("t", Query(sql)))
    assert shop.rows("t") == [(1, '["a"]', '{"k":2}', r"A\xFF", None)]


@pytest.mark.slow
async def test_verify_says_that_a_copy_reads_the_originals_files(shop, tmp_path):
    async with shop.sink("file") as sink:
        await put(sink, Message("1", b"order"))
    shutil.copytree(shop.folder.parent, tmp_path / "copy")
    verified = doorstep("extracts", "verify", tmp_path / "copy")
    assert verified.returncode != 0
    assert "A copy's views still read the original's files" in verified.stdout
    (tmp_path / "link").symlink_to(shop.folder.parent)
    assert doorstep("extracts", "verify", tmp_path / "link").returncode == 0


@pytest.mark.slow
def test_two_connectors_with_one_table_name_fail_their_check(start_site, make_daemon, tmp_path):
    site = start_site("jira-cloud")
    site.add("order")

    def connector(name, **more):
        return make_daemon(name=name, source=site.settings(), extract={"dir": "extracts", **more})

    first, second = connector("tickets"), connector("desk")
    together = doorstep("check", "--offline", first.config_file, second.config_file)
    assert (together.returncode, "issues, links too" in together.stdout) == (78, True)
    assert "extract.prefix" in second.command("check").stdout

    assert first.once() == 0
    first.config_file.unlink()
    alone = second.command("check")
    assert (alone.returncode, "extracts/tickets has attachments, comments" in alone.stdout) == (75, True)
    assert second.once() == 0
    assert "extract.prefix" in second.wait_for("table_name_taken")["detail"]
    assert connector("desk", prefix="desk_").command("check").returncode == 0
