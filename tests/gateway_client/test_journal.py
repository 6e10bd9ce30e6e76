"""Events go in batches, wait in a bounded spool, and are counted when dropped."""

from datetime import UTC, datetime

import pytest

from gateway_client import Journal, _journal
from rig.scripted_door import Silence

pytestmark = pytest.mark.anyio


def record(journal, count, **fields):
    for number in range(count):
        journal.record("picked_up", number=number, **fields)


def numbers(door):
    return [event["number"] for event in door.journal()]


async def test_events_go_as_json_lines_in_one_batch_to_the_journal_path(door, connect, eventually):
    before = datetime.now(UTC)
    async with Journal(connect()) as journal:
        record(journal, 100)
        await eventually(door.journal)

    [batch] = door.requests
    first = door.journal()[0]
    assert (batch.path, batch.headers["content-type"]) == ("/journal", "application/x-ndjson")
    assert batch.headers["authorization"] == "Bearer rig-secret-token"
    assert before <= datetime.fromisoformat(first.pop("time")) <= datetime.now(UTC)
    assert first == {"event": "picked_up", "connector": "billing", "number": 0}
    assert numbers(door) == list(range(100))


async def test_closing_flushes_everything_in_bounded_batches(door, connect):
    async with Journal(connect()) as journal:
        record(journal, 1000, padding="x" * 1000)

    assert (numbers(door), journal.dropped) == (list(range(1000)), 0)
    assert max(batch.size for batch in door.journal_batches) < 258 * 1024


async def test_a_full_spool_drops_the_oldest_and_counts_them(door, connect):
    async with Journal(connect()) as journal:
        record(journal, 500, padding="x" * 10_000)

    assert 0 < journal.dropped < 100
    assert numbers(door) == list(range(journal.dropped, 500))
    assert sum(batch.size for batch in door.journal_batches) <= 4 * 1024 * 1024


@pytest.mark.parametrize("status", [503, 401])
async def test_events_outlast_trouble_at_the_journal(door, connect, eventually, status):
    door.answer_journal(status, 202)
    troubles = []
    async with Journal(connect(), troubles.append) as journal:
        record(journal, 3)
        await eventually(lambda: troubles)

    assert (numbers(door), journal.dropped) == ([0, 1, 2], 0)
    assert [answer.status for answer in troubles] == [status]


async def test_a_refused_batch_is_dropped_and_counted_and_later_ones_go(door, connect, eventually):
    door.answer_journal(400, 202)
    async with Journal(connect()) as journal:
        record(journal, 3)
        await eventually(lambda: journal.dropped)
        journal.record("stopped", number=3)

    assert (numbers(door), journal.dropped) == ([3], 3)


@pytest.mark.parametrize("fault", [Silence(), 404], ids=["silent", "absent"])
async def test_closing_gives_up_on_a_journal_and_counts_what_was_left(door, connect, monkeypatch, fault):
    monkeypatch.setattr(_journal, "FLUSH_DEADLINE", 0.3)
    door.answer_journal(fault)
    async with Journal(connect(timeout="1h")) as journal:
        record(journal, 3)

    assert journal.dropped == 3


async def test_a_journal_that_is_turned_off_sends_nothing(door, connect):
    async with Journal(connect(journal_path="")) as journal:
        record(journal, 3)

    assert (door.connections, journal.dropped) == (0, 0)
