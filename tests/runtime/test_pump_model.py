"""The pump against a model of the rules, under seeded sequences of answers, give-backs and crashes.

The model's source is the worst that we know: a queue that deletes a message after a few deliveries.
With ordering keys it hands out more than the window, as a broker does under `order_by`.
"""

import asyncio
import os
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from connectors.contract import CaughtUp, Outcome, SinkState
from connectors.runtime.job import Phase
from connectors.runtime.store import Kind
from tests.runtime.pump_bench import (
    ACCEPTED,
    AMBIGUOUS,
    REFUSED,
    STOP,
    TOO_LARGE,
    UNAVAILABLE,
    Bench,
    Item,
    ManualSink,
    Source,
    run_to_rest,
)

MESSAGES = [f"m{number}" for number in range(7)]
DELIVERY_LIMIT = 2
LOOKAHEAD = 3
EXAMPLES = int(os.environ.get("DOORSTEP_EXAMPLES", 300))


class Fed(Source):
    async def fetch(self, since):
        while True:
            yield await self.feed.get()


class World:
    def __init__(self, folder, window, park_after, keys):
        self.folder, self.window, self.park_after = folder, window, park_after
        self.keys = dict(zip(MESSAGES, keys, strict=True)) if keys else {}
        self.lookahead = LOOKAHEAD if keys else 0
        self.queue = list(MESSAGES)
        self.deliveries = Counter()
        self.accepted = []
        self.blamed = Counter()
        self.correlations = {}
        self.by_operator = set()
        self.parked = set()

    async def start(self):
        self.bench = Bench(self.folder, ManualSink(self.window), Fed, park_after=self.park_after)
        self.bench.source.feed, self.bench.source.lookahead = asyncio.Queue(), self.lookahead
        self.leases, self.subscribed, self.stopped_at = {}, False, None
        await self.bench.start()

    # The source

    async def flow(self):
        """Hands out messages as a broker would, until nothing more happens."""
        pump = self.bench.pump
        while not pump.stopping.is_set():
            self.subscribed = self.subscribed or pump.state is not SinkState.UNAVAILABLE
            free = [name for name in self.queue if name not in self.leases]
            if not (self.subscribed and free and len(self.leases) < self.window + self.lookahead):
                break
            item = self.leases[free[0]] = Item(free[0], self.settle, key=self.keys.get(free[0]))
            item.perishable, item.returned = True, self.deliveries[free[0]] > 0
            item.endangered = item.returned
            self.deliveries[free[0]] += 1
            self.bench.source.feed.put_nowait(item)
            await run_to_rest()
        if self.subscribed and not self.leases:
            self.bench.source.feed.put_nowait(CaughtUp())
            await run_to_rest()

    def settle(self, name):
        assert name in self.accepted or name in self.stored(Kind.PARKED), "settled before it was safe"
        self.queue.remove(name)
        del self.leases[name]

    def requeue(self):
        self.queue = [name for name in self.queue if self.deliveries[name] < DELIVERY_LIMIT]
        self.leases, self.subscribed = {}, False

    def stored(self, *kinds):
        store = self.bench.store
        return {r.identity for r in store.of_kind(*kinds) if store.read(r) == r.identity.encode()}

    # The steps

    async def answer(self, which, answer):
        if not (attempts := self.bench.sink.open_attempts):
            return
        attempt = attempts[which % len(attempts)]
        name = attempt.item.identity
        assert attempt.item.body == name.encode()
        if name not in self.accepted:
            assert self.correlations.get(name, attempt.correlation) == attempt.correlation
        if answer is ACCEPTED:
            self.accepted.append(name)
        elif answer is not STOP:
            self.correlations[name] = attempt.correlation
            self.blamed[name] += answer is not UNAVAILABLE
        if answer is STOP and self.stopped_at is None:
            self.stopped_at = len(self.bench.sink.attempts)
        attempt.answer.set_result(answer)

    async def wait(self):
        self.bench.pump.retry_now()

    async def disconnect(self):
        for item in list(self.leases.values()):
            item.withdraw("the connection ended")
        self.requeue()

    async def restart(self):
        self.bench.pump.stop()
        await run_to_rest()
        for _ in self.bench.sink.open_attempts:
            await self.answer(0, UNAVAILABLE)
        await asyncio.wait([self.bench.task])
        error = self.bench.task.exception()
        assert (error is None) == (self.stopped_at is None), error
        await self.crash()

    async def crash(self):
        self.bench.store.close()  # What is not on disk by now is gone.
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(self.bench.task, *others, return_exceptions=True)
        self.requeue()
        await self.start()

    async def park(self):
        pump = self.bench.pump
        for job in list(pump.custody.held)[:1]:
            await pump.interrupt(job)
            if job in pump.custody.jobs:
                self.by_operator.add(job.record.identity)
                pump.park(job, "by hand")
            pump.dispatch()

    # The rules

    async def step(self, name, *arguments):
        before = set(map(id, self.bench.sink.open_attempts))
        await getattr(self, name)(*arguments)
        await run_to_rest()
        await self.flow()
        sink, pump = self.bench.sink, self.bench.pump
        assert pump.fatal is None or self.stopped_at is not None
        assert len(sink.waiting) <= self.window
        if pump.outage.active:
            assert len(set(map(id, sink.open_attempts)) - before) <= 1, "an outage allows one request"
        assert self.stopped_at in (None, len(sink.attempts)), "something was sent after a 401"
        assert {*self.queue, *self.accepted, *self.stored(Kind.COPY, Kind.PARKED)} == set(MESSAGES), "lost"
        for job in pump.custody.jobs:
            assert (job.task is not None, job.timer is not None) == (
                job.working,
                job.phase is Phase.BACKING_OFF,
            )
            assert job.phase is not Phase.ENDED
            assert job.phase is not Phase.SUSPENDED or pump.stopping.is_set(), "a job waits for nothing"
        if self.keys:
            self.check_keys()
        for record in self.bench.store.of_kind(Kind.PARKED):
            assert self.blamed[record.identity], "an outage parked something"
            if record.identity not in self.by_operator and not record.at_source:
                assert self.park_after
                assert record.refusals >= self.park_after or record.outcome == Outcome.TOO_LARGE

    def check_keys(self):
        sink, pump = self.bench.sink, self.bench.pump
        busy = [self.keys[name] for name in sink.waiting]
        assert len(busy) == len(set(busy)), "two of one key are on their way"
        out_of_the_way = {*self.accepted, *self.ever_parked()}
        for name in set(sink.waiting) - out_of_the_way:
            ahead = {other for other in MESSAGES if other < name and self.keys[other] == self.keys[name]}
            assert ahead <= out_of_the_way, f"{name} overtook one of its key"
        if not (pump.outage.active or pump.stopping.is_set()) and len(busy) < self.window:
            held = {job.key for job in pump.custody.held}
            assert {self.keys[name] for name in self.leases} <= {*busy, *held}, "a free key stands still"

    def ever_parked(self):
        self.parked |= self.stored(Kind.PARKED)
        return self.parked

    async def finish(self):
        """Once the sink takes everything, the pump needs no help."""
        if self.stopped_at is not None:
            await self.step("restart")
        for _ in range(4 * len(MESSAGES)):
            await self.step("wait")
            await self.step("answer", 0, ACCEPTED)
        assert self.queue == []
        assert {*self.accepted, *self.stored(Kind.PARKED)} == set(MESSAGES)
        assert not self.stored(Kind.COPY)
        assert not self.bench.pump.custody.jobs
        if self.window == 1 and not self.keys:
            firsts = list(dict.fromkeys(self.accepted))
            assert firsts == sorted(firsts)


answers = st.sampled_from([ACCEPTED, ACCEPTED, REFUSED, REFUSED, UNAVAILABLE, AMBIGUOUS, TOO_LARGE, STOP])
answering = st.tuples(st.just("answer"), st.integers(0, 3), answers)
happening = st.tuples(st.sampled_from(["wait", "wait", "disconnect", "restart", "crash", "park"]))


@pytest.mark.slow
@settings(max_examples=EXAMPLES, derandomize=True, deadline=None, database=None)
@given(
    window=st.sampled_from([1, 1, 2, 4]),
    park_after=st.sampled_from([None, None, 1, 3]),
    keys=st.none() | st.lists(st.sampled_from("abc"), min_size=len(MESSAGES), max_size=len(MESSAGES)),
    steps=st.lists(answering | happening, min_size=10, max_size=50),
)
def test_the_pump_keeps_its_rules(window, park_after, keys, steps):
    async def play(folder):
        world = World(folder, window, park_after, keys)
        await world.start()
        await world.flow()
        for step in steps:
            await world.step(*step)
        await world.finish()

    # In memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        asyncio.run(play(Path(folder)))
