"""The event loop waits for a thread only while calls are quick, and never for one that is still busy."""

import asyncio
import threading
from contextlib import closing

import pytest

from connectors.folders import _workers
from connectors.folders._workers import Workers

pytestmark = pytest.mark.anyio


@pytest.fixture
async def workers(monkeypatch):
    """To these every call is quick, however busy the machine."""
    monkeypatch.setattr(_workers, "_QUICK_CALL", 3600)
    monkeypatch.setattr(_workers, "_SLOW_CALL", 3600)
    with closing(Workers(4)) as workers:
        await workers.run(int)
        while workers._awake:
            await asyncio.sleep(0.001)
        yield workers


async def test_quick_work_is_done_within_the_turn_that_hands_it_over(workers, monkeypatch):
    monkeypatch.setattr(_workers, "_LONGEST_WAIT", 3600)

    futures = [workers.run(threading.get_ident) for _ in range(3)]
    await asyncio.sleep(0)

    assert threading.get_ident() not in [future.result() for future in futures]


async def test_a_call_that_hangs_is_waited_for_once_and_holds_up_no_other(workers, monkeypatch):
    released = threading.Event()
    hung = workers.run(released.wait)
    await asyncio.sleep(0)
    monkeypatch.setattr(_workers, "_LONGEST_WAIT", 3600)

    assert [await workers.run(int) for _ in range(5)] == [0] * 5
    assert not hung.done()
    released.set()
    assert await hung


async def test_long_work_is_not_waited_for(workers, monkeypatch):
    monkeypatch.setattr(_workers, "_LONGEST_WAIT", 3600)
    released = threading.Event()

    future = workers.run(released.wait, calls=1000)
    await asyncio.sleep(0)
    released.set()

    assert await future
