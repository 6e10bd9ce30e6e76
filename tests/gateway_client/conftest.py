"""A client for the scripted door, on each transport in turn."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from gateway_client import Door, DoorSettings
from rig.waiting import TIMEOUT


@pytest.fixture(params=["native", "httpx"])
def transport(request):
    return request.param


@pytest.fixture
async def connect(door, transport):
    """connect(**overrides) gives a client of `door`, or of the scripted door that is passed first."""
    async with AsyncExitStack() as stack:

        def connect(server=door, /, *, connector="billing", placeholders=(), **overrides):
            if "endpoint" in overrides:
                overrides = {"url": None, "flow": None, **overrides}
            settings = DoorSettings(**server.settings(transport=transport, **overrides))
            client = Door(settings, connector, placeholders)
            stack.push_async_callback(client.aclose)
            return client

        yield connect


@pytest.fixture
def eventually():
    """Waits for a condition while the event loop runs on."""

    async def eventually(condition):
        async with asyncio.timeout(TIMEOUT):
            while not condition():
                await asyncio.sleep(0.005)

    return eventually
