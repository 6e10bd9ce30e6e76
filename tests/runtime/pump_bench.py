"""The real pump and store between a source and a sink that a test controls."""

import asyncio
from dataclasses import dataclass

from connectors.contract import (
    Answer,
    BaseConnector,
    Manifest,
    Message,
    Outcome,
    RawItem,
    Sink,
    SourceSettings,
)
from connectors.runtime.context import RuntimeContext
from connectors.runtime.engine import drive
from connectors.runtime.events import Events
from connectors.runtime.intake import take_in
from connectors.runtime.logs import make_log
from connectors.runtime.pump import Pump
from connectors.runtime.records import Records
from connectors.runtime.settings import DeliverySettings
from connectors.runtime.store import Store

ACCEPTED = Answer(Outcome.ACCEPTED, 202)
REFUSED = Answer(Outcome.REFUSED, 422, "no")
UNAVAILABLE = Answer(Outcome.UNAVAILABLE, 503)
AMBIGUOUS = Answer(Outcome.UNAVAILABLE, 500, ambiguous=True)
TOO_LARGE = Answer(Outcome.TOO_LARGE, 413)
STOP = Answer(Outcome.STOP, 401, "wrong token")


class Item(RawItem):
    def __init__(self, name, on_settle, *, key=None, body=None):
        self.body = name.encode() if body is None else body
        super().__init__(name, len(self.body))
        self.key = key
        self._on_settle = on_settle

    async def settle_at_source(self):
        self._on_settle(self.identity)


class Source(BaseConnector):
    """Offers `events`, and then ends."""

    manifest = Manifest(type="test", title="Test", config=SourceSettings)
    events = ()

    async def fetch(self, since):
        for event in self.events:
            yield event

    def normalize(self, raw):
        return Message(raw.identity, raw.body)

    async def list_catalog(self):
        return []

    async def check_connection(self):
        return []


@dataclass
class Attempt:
    item: Message
    correlation: str
    answer: asyncio.Future


class ManualSink(Sink):
    """Each attempt waits until the test answers it."""

    def __init__(self, window):
        self.window = window
        self.attempts = []

    @property
    def open_attempts(self):
        return [attempt for attempt in self.attempts if not attempt.answer.done()]

    @property
    def waiting(self):
        return [attempt.item.identity for attempt in self.open_attempts]

    async def deliver(self, item, correlation):
        self.attempts.append(Attempt(item, correlation, asyncio.get_running_loop().create_future()))
        return await self.attempts[-1].answer

    async def answer(self, identity, answer):
        self.open_attempts[self.waiting.index(identity)].answer.set_result(answer)
        await run_to_rest()

    async def check_connection(self):
        return []


class Bench:
    """Backoffs last an hour, so that time passes only when a test calls `retry`."""

    def __init__(self, folder, sink, source=Source, *, once=False, **delivery):
        settings = DeliverySettings(**{"retry_initial": 3600, "retry_max": 3600, **delivery})
        self.log = []
        log = make_log("test", lambda _, __, entry: self.log.append(entry) or entry, silent=True)
        self.sink = sink
        self.store = Store(folder / "parked.db")
        self.pump = Pump(sink, settings, Records(self.store, log), Events(log, None, None))
        context = RuntimeContext(
            self.pump, log, settings.backoff, folder, None, self.pump.custody.safeguard, once
        )
        self.source = self.pump.connector = source(SourceSettings(type="test"), context)

    async def start(self, *events):
        self.source.events = events
        self.task = asyncio.create_task(drive(self.pump, take_in(self.source, self.pump)))
        await run_to_rest()
        return self

    async def retry(self):
        self.pump.retry_now()
        await run_to_rest()

    def logged(self, event):
        return [entry for entry in self.log if entry["event"] == event]


async def run_to_rest():
    """Nothing here does I/O, so the loop is at rest when it has nothing ready to run."""
    loop = asyncio.get_running_loop()
    await asyncio.sleep(0)
    while loop._ready:
        await asyncio.sleep(0)
