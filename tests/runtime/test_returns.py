"""Messages that go back to their source, and are offered again."""

import asyncio

import pytest

from connectors.contract import CaughtUp
from connectors.runtime.recovery import returns
from connectors.runtime.store import Kind
from tests.runtime.pump_bench import (
    ACCEPTED,
    REFUSED,
    UNAVAILABLE,
    Bench,
    Item,
    ManualSink,
    Source,
    run_to_rest,
)

pytestmark = pytest.mark.anyio


class Queue(Source):
    async def fetch(self, since):
        while True:
            yield await self.offers.get()


class Broker:
    def __init__(self, folder, **delivery):
        self.bench = Bench(folder, ManualSink(2), Queue, **delivery)
        self.bench.source.offers = asyncio.Queue()
        self.settled = []

    async def offer(self, name, *, returned=False, sure=True, **traits):
        item = Item(name, self.settled.append)
        item.perishable, item.returned = True, returned
        item.is_same_as_accepted = item.is_same_as_removed = lambda _: sure
        vars(item).update(traits)
        await self.say(item)
        return item

    async def say(self, event):
        self.bench.source.offers.put_nowait(event)
        await run_to_rest()

    async def take_back(self, item):
        item.withdraw("the connection ended")
        await run_to_rest()


async def start(folder, **delivery):
    broker = Broker(folder, **delivery)
    await broker.bench.start()
    return broker, broker.bench.sink, broker.bench.store


@pytest.mark.parametrize(
    ("sure", "moved_on", "sent_again"), [(True, False, False), (False, False, True), (True, True, True)]
)
async def test_one_accepted_after_its_lease_ended_is_only_settled_if_it_is_surely_the_same(
    tmp_path, sure, moved_on, sent_again
):
    broker, sink, store = await start(tmp_path)
    await broker.take_back(await broker.offer("a"))
    await sink.answer("a", ACCEPTED)
    if moved_on:
        await broker.say(CaughtUp())
    assert broker.settled == []

    await broker.offer("a", returned=True, sure=sure)
    assert (sink.waiting, broker.settled) == ((["a"], []) if sent_again else ([], ["a"]))
    assert len({attempt.correlation for attempt in sink.attempts}) == 1
    assert store.count(Kind.NOTE) == sent_again


async def test_one_parked_for_being_missing_is_tried_again_if_it_comes_back(tmp_path):
    broker, sink, store = await start(tmp_path)
    first = await broker.offer("a")
    await sink.answer("a", REFUSED)
    await broker.take_back(first)
    await broker.say(CaughtUp())
    assert store.count(Kind.PARKED) == 1

    await broker.offer("a", returned=True)
    await sink.answer("a", ACCEPTED)
    assert (broker.settled, store.of_kind(*Kind)) == (["a"], [])


async def test_a_parked_record_stops_waiting_so_that_a_late_look_alike_is_sent(tmp_path, monkeypatch):
    broker, sink, store = await start(tmp_path)
    first = await broker.offer("a")
    await sink.answer("a", REFUSED)
    await broker.take_back(first)
    await broker.say(CaughtUp())
    monkeypatch.setattr(returns, "RETURN_DEADLINE", 0)
    broker.bench.pump.tick()

    await broker.offer("a", returned=True)
    await sink.answer("a", ACCEPTED)
    assert [store.read(record) for record in store.of_kind(*Kind)] == [b"a"]


async def test_one_that_returns_while_its_copy_is_in_flight_keeps_its_correlation(tmp_path):
    broker, sink, _ = await start(tmp_path)
    first = await broker.offer("a", endangered=True)
    broker.bench.pump.paused = True
    await broker.take_back(first)
    await broker.bench.pump.interrupt(next(iter(broker.bench.pump.custody.jobs)))
    broker.bench.pump.paused = False
    await broker.say(CaughtUp())
    await broker.offer("a", returned=True)
    assert sink.waiting == ["a", "a"]
    assert len({attempt.correlation for attempt in sink.attempts}) == 1


@pytest.mark.parametrize("endangered", [True, False])
async def test_a_copy_is_sent_only_if_its_source_may_have_dropped_the_message(tmp_path, endangered):
    broker, sink, store = await start(tmp_path)
    first = await broker.offer("a", endangered=endangered)
    await sink.answer("a", UNAVAILABLE)
    await broker.take_back(first)
    await broker.bench.retry()
    assert sink.waiting == (["a"] if endangered else []), "as a scout"
    await broker.say(CaughtUp())
    assert (sink.waiting, store.count(Kind.PARKED)) == ((["a"], 0) if endangered else ([], 1))


async def removed_while_away(folder, **traits):
    """An operator has parked and dropped a message that is back with its source."""
    broker, sink, store = await start(folder)
    first = await broker.offer("a", **traits)
    await sink.answer("a", REFUSED)
    await broker.take_back(first)
    custody = broker.bench.pump.custody
    [record] = custody.returns.copies
    custody.stand_ins.park(record, "by hand")
    custody.returns.remove(custody.returns.take_parked(record.id))
    assert [(record.kind, record.has_body) for record in store.of_kind(*Kind)] == [(Kind.REMOVED, False)]
    return broker, sink, store


async def test_a_removed_message_is_settled_unsent_however_long_its_source_was_left_alone(
    tmp_path, monkeypatch
):
    broker, sink, store = await removed_while_away(tmp_path)
    monkeypatch.setattr(returns, "RETURN_DEADLINE", -1)
    broker.bench.pump.tick()
    await broker.offer("a", returned=True)
    assert (sink.waiting, broker.settled, store.of_kind(*Kind)) == ([], ["a"], [])


async def test_a_removal_ends_some_time_after_the_source_has_moved_on(tmp_path, monkeypatch):
    broker, _, store = await removed_while_away(tmp_path)
    await broker.say(CaughtUp())
    broker.bench.pump.tick()
    assert store.count(Kind.REMOVED) == 1
    monkeypatch.setattr(returns, "RETURN_DEADLINE", -1)
    broker.bench.pump.tick()
    assert store.count(Kind.REMOVED) == 0


@pytest.mark.parametrize(
    "look_alike",
    [{"returned": False}, {"returned": None, "serial": "2"}, {"returned": True, "sure": False}],
    ids=["never delivered", "another serial", "in doubt"],
)
async def test_a_look_alike_of_a_removed_message_is_sent(tmp_path, look_alike):
    broker, sink, _ = await removed_while_away(tmp_path, serial="1")
    await broker.offer("a", **look_alike)
    assert (sink.waiting, broker.settled) == (["a"], [])


async def test_a_new_look_alike_ends_the_removal_since_it_may_return_itself(tmp_path):
    broker, _, store = await removed_while_away(tmp_path)
    await broker.offer("a", returned=False)
    assert store.count(Kind.REMOVED) == 0


@pytest.mark.parametrize(("serial", "sent"), [("1", False), (None, True)])
async def test_after_its_source_has_moved_on_only_a_serial_shows_a_removed_message(tmp_path, serial, sent):
    broker, sink, _ = await removed_while_away(tmp_path, serial=serial)
    await broker.say(CaughtUp())
    await broker.offer("a", returned=True, serial=serial)
    assert sink.waiting == ["a"] * sent


async def test_twins_that_return_take_turns_at_their_records(tmp_path):
    broker, _, store = await start(tmp_path)
    for twin in [await broker.offer("a", deliveries=0), await broker.offer("a", deliveries=0)]:
        await broker.take_back(twin)
    returns_ = broker.bench.pump.custody.returns
    for _ in range(2):
        await broker.take_back(await broker.offer("a", returned=True, deliveries=1, endangered=True))
        for record in sorted(returns_.copies, key=lambda record: record.id):  # As after a restart.
            returns_.expect(record)
    assert [record.endangered for record in store.of_kind(Kind.COPY)] == [True, True]
