"""The file source in this process, with the test in the pump's place."""

import asyncio
from contextlib import closing
from types import SimpleNamespace

import pytest

from connectors.contract import Backoff, CaughtUp
from connectors.runtime.context import RuntimeContext
from connectors.runtime.database import open_database
from connectors.runtime.logs import make_log
from connectors.sources.file import FileConnector
from connectors.sources.file._settings import FileSettings
from gateway_client.config import validate
from rig.waiting import TIMEOUT


class Source:
    """Time passes for the source only during a call."""

    def __init__(self, settings, state):
        state.mkdir(exist_ok=True)
        self.db = None

        def database(migrations):
            self.db = open_database(state / "file.db", migrations, survives_power_cut=False)
            return self.db

        sink = SimpleNamespace(ceiling=1000, window=0)  # so that nothing is read before the test asks
        context = RuntimeContext(sink, make_log(None), Backoff(0.01, 0.1), state / "scratch", database, bool)
        self.status = context.status
        self.connector = FileConnector(settings, context)
        self._runner = asyncio.Runner()
        self._stream = self.connector.fetch(None)
        self._open = True
        self.run(self.connector.open())

    def run(self, work, timeout=TIMEOUT):
        return self._runner.run(asyncio.wait_for(work, timeout))

    async def _next(self):
        while isinstance(item := await anext(self._stream), CaughtUp):
            pass
        return item

    def take(self):
        return self.run(self._next())

    def deliver(self, count=1):
        """Takes and settles that many, and returns their names."""

        async def deliver():
            names = []
            for _ in range(count):
                item = await self._next()
                await item.settle()
                names.append(item.public_name)
                if len(names) % 100 == 0:
                    await asyncio.sleep(0)  # as a request would, so that scans get their turn
            return names

        return self.run(deliver(), TIMEOUT + count / 200)

    def wait_until(self, condition):
        async def wait():
            while not condition():
                await asyncio.sleep(0.005)

        self.run(wait())

    def rows(self, table):
        return self.db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]

    def close(self):
        if self._open:
            self._open = False
            self.run(self.connector.aclose())
            self._runner.close()
            if self.db:
                self.db.close()


@pytest.fixture
def read_settings(inbox, tmp_path):
    return lambda **given: validate(
        FileSettings, inbox.source(**given), tmp_path / "orders.toml", env_prefix="UNUSED_"
    )


@pytest.fixture
def open_source(read_settings, tmp_path, cleanup):
    def open_source(**given):
        settings = read_settings(**{"min_age": 0, "poll_interval": "5ms", **given})
        return cleanup.enter_context(closing(Source(settings, tmp_path / "state")))

    return open_source
