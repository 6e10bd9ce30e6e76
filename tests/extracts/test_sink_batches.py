"""What the sink makes of entities and messages."""

import hashlib
import os
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pytest

from connectors.contract import Attachment, Comment, Entity, IssueFields, Link, Message, Outcome, Person
from tests.extracts.sinking import Shop, answers, deletion, issue, put

pytestmark = pytest.mark.anyio


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


async def test_an_entity_becomes_typed_rows(shop):
    reader = Person("r1", "Reader", None)
    at = datetime(2026, 2, 1, 0, 30, tzinfo=timezone(timedelta(hours=2)))
    entity = replace(
        issue(1, title='it\'s \0 "☃"', fields=IssueFields(key="ENG-1", assignees=[reader], labels=["a"])),
        created=at,
        author=reader,
        comments=[Comment(id="c", body="2026-01-01", created=at, attachments=[Attachment("b.csv", size=3)])],
        attachments=[Attachment("a.csv")],
        links=[Link("blocks", "2")],
    )
    async with shop.sink("jira") as sink:
        assert {name: m["rows"] for name, m in shop.meta().items()} == dict.fromkeys(
            ["attachments", "comments", "issues", "links"], 0
        )
        await put(sink, entity)
    utc = datetime(2026, 1, 31, 22, 30)
    assert shop.query(
        "SELECT title, key, author_name, created, assignees, labels, extra, month FROM issues"
    ) == [(entity.title, "ENG-1", "Reader", utc, [vars(reader)], ["a"], None, "2026-01")]
    assert shop.rows("comments") == [
        ("1", "c", None, "2026-01-01", None, None, None, utc, None, False, [], "2026-01")
    ]
    assert shop.rows("attachments") == [
        ("1", "c", "b.csv", None, None, 3, "2026-01"),
        ("1", None, "a.csv", None, None, None, "2026-01"),
    ]
    assert shop.rows("links") == [("1", "blocks", "2", "2026-01")]


async def test_only_the_parts_that_a_change_touches_are_written(shop):
    async with shop.sink("jira") as sink:

        async def rewritten(*entities):
            before = shop.inodes()
            await put(sink, *entities)
            return sorted(
                key.removesuffix("/data.parquet") for key, _ in shop.inodes().items() - before.items()
            )

        await put(
            sink, issue(1, 1, comments=2), issue(2, 1, comments=1), issue(3, 2), issue(4, 3, comments=1)
        )
        assert await rewritten(issue(3, 2, "second")) == ["issues/month=2026-02"]
        assert await rewritten(deletion(4), deletion(9)) == ["comments/month=2026-03", "issues/month=2026-03"]
        assert len(await rewritten(issue(1, 2, "moved", comments=1))) == 4
    assert shop.query("SELECT id, title, month FROM issues ORDER BY id") == [
        ("1", "moved", "2026-02"),
        ("2", "first", "2026-01"),
        ("3", "second", "2026-02"),
    ]
    assert shop.query("SELECT id, body FROM comments ORDER BY id") == [("1-0", "moved"), ("2-0", "first")]
    assert all(shop.downloaded(table) == shop.rows(table) for table in shop.meta())


async def test_a_plugins_own_kind_gets_a_table_and_is_found_again(shop):
    async with shop.sink("slack") as sink:
        await put(sink, Entity(id="1", kind="../Wiki Note", fields={"stars": 5}), Entity(id="2", kind="link"))
    assert shop.query("SELECT id, extra->>'stars', month FROM shop_wiki_notes") == [("1", "5", "unknown")]
    async with shop.sink("slack") as sink:
        await put(sink, Entity(id="1", kind="unknown", deleted=True))
    assert (shop.rows("shop_wiki_notes"), shop.query("SELECT id FROM shop_own_links")) == ([], [("2",)])


async def test_what_cannot_be_stored_is_refused_alone(shop):
    huge = issue(2, attachments=[Attachment("a", size=2**63)])
    async with shop.sink("jira") as sink:
        got = await answers(sink, issue(1), huge, Message("jira:3@x", b"{"))
    assert [answer.outcome for answer in got] == [Outcome.ACCEPTED, Outcome.REFUSED, Outcome.REFUSED]
    assert "does not fit a BIGINT" in got[1].detail
    assert shop.query("SELECT id FROM issues") == [("1",)]


@pytest.mark.slow
async def test_a_change_of_layout_leaves_exactly_one(shop):
    async with shop.sink("jira") as sink:
        await put(sink, issue(1, 1, comments=1), issue(2, 2))
    for number, (partition, names) in enumerate((("none", "{}.parquet"), ("month", "{}")), 3):
        async with shop.sink("jira", partition=partition) as sink:
            await put(sink, issue(number, number), issue(1, 1, partition))
        assert sorted(os.listdir(shop.data)) == [names.format(table) for table in shop.meta()]
        assert all(shop.downloaded(table) == shop.rows(table) for table in shop.meta())
        assert shop.query("SELECT count(*), max(title) FROM issues") == [(number, partition)]
        assert shop.rows("comments") == []


async def test_messages_keep_their_bytes_and_only_a_true_repeat_is_dropped(shop):
    binary = Message("b", bytes(range(256)), None, "caf\udce9.txt", {"tenant": "it's"})
    async with shop.sink("stomp") as sink:
        await put(sink, Message("a", b""), binary, binary)
        await put(sink, binary, Message("a", b"the same id, reused"))
    assert shop.query("SELECT identity, body, size, filename, headers FROM messages ORDER BY ALL") == [
        ("a", b"", 0, None, {}),
        ("a", b"the same id, reused", 19, None, {}),
        ("b", binary.body, 256, "caf\\xe9.txt", {"tenant": "it's"}),
    ]


@pytest.mark.slow
async def test_a_full_part_of_messages_is_never_written_again(shop):
    large = Message("large", os.urandom(32 * 1024 * 1024))
    async with shop.sink("file") as sink:
        assert large.size == sink.ceiling
        await put(sink, large)
        before = shop.inodes()
        await put(sink, Message("small", b"x"))
    assert before.items() < shop.inodes().items()
    assert shop.query("SELECT sha256(body) FROM messages WHERE identity = 'large'") == [
        (hashlib.sha256(large.body).hexdigest(),)
    ]
    assert shop.meta()["messages"]["rows"] == 2
