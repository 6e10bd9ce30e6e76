"""The same pump drives a sink that works in batches, and a source that keeps a cursor."""

import asyncio
import random
import sqlite3
from contextlib import closing

import pytest

from connectors.contract import CaughtUp, Sink
from tests.runtime.pump_bench import ACCEPTED, REFUSED, Bench, Item, ManualSink, Source

pytestmark = pytest.mark.anyio


class BatchSink(Sink):
    window = 500

    def __init__(self, path):
        self.commits = []
        self._db = sqlite3.connect(path)
        self._db.execute("CREATE TABLE items (identity TEXT PRIMARY KEY)")
        self._pending = []

    async def deliver(self, item, correlation):
        outcome = asyncio.get_running_loop().create_future()
        self._pending.append((item.identity, outcome))
        if len(self._pending) == self.window:
            self.flush()
        return await outcome

    def flush(self):
        batch, self._pending = self._pending, []
        if batch:
            with self._db:
                self._db.executemany("INSERT INTO items VALUES (?)", [(identity,) for identity, _ in batch])
            self.commits.append(len(batch))
        for _, outcome in batch:
            outcome.set_result(ACCEPTED)

    async def check_connection(self):
        return []


class Endless(Source):
    async def fetch(self, since):
        async for event in super().fetch(since):
            yield event
        await asyncio.Event().wait()


async def test_a_batch_sink_commits_500_at_a_time_and_the_rest_when_the_source_has_caught_up(tmp_path):
    sink = BatchSink(tmp_path / "sink.db")
    durable_when_settled = []
    with closing(sqlite3.connect(tmp_path / "sink.db")) as reader:

        def settle(identity):
            durable_when_settled.extend(reader.execute("SELECT 1 FROM items WHERE identity = ?", [identity]))

        items = [Item(str(number), settle) for number in range(2250)]
        bench = await Bench(tmp_path, sink, Endless, once=True).start(*items, CaughtUp())
        assert await bench.task
    assert sink.commits == [500, 500, 500, 500, 250]
    assert len(durable_when_settled) == 2250


async def test_stopping_commits_a_batch_that_is_not_full(tmp_path):
    sink, settled = BatchSink(tmp_path / "sink.db"), []
    bench = await Bench(tmp_path, sink, Endless).start(*(Item(name, settled.append) for name in "abc"))
    assert sink.commits == []
    bench.pump.stop()
    await bench.task
    assert (sink.commits, settled) == ([3], list("abc"))


class Cursor:
    def __init__(self):
        self.position = 0
        self._ahead = set()

    def settle(self, identity):
        self._ahead.add(int(identity))
        while self.position in self._ahead:
            self.position += 1

    def items(self, total):
        return [Item(str(number), self.settle) for number in range(self.position, total)]


async def test_a_cursor_advances_only_past_settled_items(tmp_path):
    cursor, shuffle, accepted = Cursor(), random.Random(1), set()
    bench = await Bench(tmp_path, ManualSink(8)).start(*cursor.items(100))
    while bench.sink.waiting:
        identity = shuffle.choice(bench.sink.waiting)
        if identity != "40":
            accepted.add(int(identity))
        await bench.sink.answer(identity, REFUSED if identity == "40" else ACCEPTED)
        assert accepted >= set(range(cursor.position))
    assert (cursor.position, len(accepted)) == (40, 99)

    await bench.retry()
    await bench.sink.answer("40", ACCEPTED)
    assert await bench.task
    assert cursor.position == 100
