"""The budget's arithmetic on a simulated clock, and its sharing through a real file and a real Redis."""

import asyncio
from types import SimpleNamespace

import httpx
import pytest

from connectors.contract import SourceStatus
from connectors.pull import ApiSettings, Reply
from connectors.pull._budget import Budget
from connectors.pull._limiter import Limiter
from rig.redis import Redis


@pytest.mark.parametrize(
    ("limit", "burst", "pause", "start"),
    [(50, 1, 1, 5), (50, 0.1, 1, 5), (50, 1, 1, 500), (500, 1, 1, 50), (10, 5, 2, 5), (0.83, 60, 30, 0.83)],
)
def test_it_finds_a_hidden_limit(limit, burst, pause, start):
    budget, now, full_at, passed, throttled = Budget(start), 1.0, 0.0, 0, 0
    while now < 300 * max(pause, 20 / limit):
        if wait := budget.take(now):
            now += wait + 1e-9
        elif full_at - now > burst:
            throttled += 1
            budget.overloaded(now, pause)
        else:
            passed, full_at = passed + 1, max(full_at, now) + 1 / limit
            budget.passed(now, 1, None)
    assert passed / now > 0.8 * limit
    assert throttled < 0.02 * passed


def test_requests_that_are_throttled_together_halve_the_rate_once():
    budget = Budget(8)
    for now in (100, 100.1, 100.2):
        budget.overloaded(now, 3600)
    assert (budget.rate, budget.take(101)) == (4, pytest.approx(3599.2))


def test_an_idle_caller_does_not_raise_the_rate_and_a_dear_request_costs_more():
    budget = Budget(2)
    for now in range(10, 1000, 10):
        budget.take(now)
        budget.passed(now, 5, None)
    assert (budget.rate, budget.take(990)) == (2, pytest.approx(2.45))


@pytest.mark.parametrize(
    "headers",
    [
        {"X-RateLimit-Reset": "2030-01-01T00:01:40Z"},
        {"X-RateLimit-Reset": "1893456100"},
        {"RateLimit-Reset": "1893456100"},
    ],
)
@pytest.mark.parametrize(("remaining", "wait"), [(0, 100), (10, 10), (500, 0.1)])
def test_a_quota_is_spread_when_low_and_waited_for_when_spent(headers, remaining, wait):
    more = {
        "Date": "Tue, 01 Jan 2030 00:00:00 GMT",
        "RateLimit-Remaining": str(remaining),
        "RateLimit-Limit": "1000",
    }
    budget = Budget(10)
    budget.passed(50, 1, Reply(httpx.URL(), 200, httpx.Headers(headers | more), b"").quota)
    assert (budget.take(50) or budget.take(50)) == pytest.approx(wait, abs=0.06)


def limiter(
    folder, scope="site", *, redis=None, type="a", url="https://a.example", account="", warnings=None
):
    folder.mkdir(exist_ok=True)
    settings = ApiSettings(type=type, url=url, token="hush", limiter={"dir": folder, "redis": redis})
    log = SimpleNamespace(warning=lambda event, detail: warnings.append(detail))
    made = Limiter(settings, SimpleNamespace(status=SourceStatus(), log=log), 1000, scope)
    made.account = account
    return made


@pytest.mark.parametrize(
    ("scope", "parted_by"),
    [
        ("tenant", set()),
        ("site", {"type"}),
        ("account_token", {"account"}),
        ("workspace_method", {"account", "path"}),
    ],
)
def test_each_scope_has_its_own_key(tmp_path, scope, parted_by):
    def key(path="/one", **changes):
        return limiter(tmp_path, scope, **changes).key_for(httpx.URL(path))

    changes = {"type": "b", "account": "b", "path": "/other", "url": "https://b.example"}
    assert {name for name, value in changes.items() if key(**{name: value}) != key()} == {"url", *parted_by}


def waits_for_the_others_pause(first, second):
    async def observe():
        await first.overloaded("key", 600)
        waiting = asyncio.create_task(second.admit("key"))
        while not (waiting.done() or second._context.status.trouble):
            await asyncio.sleep(0.001)
        waited = waiting.cancel()
        await asyncio.gather(first.aclose(), second.aclose())
        return waited

    return asyncio.run(observe())


def test_one_folder_is_one_budget(tmp_path):
    assert waits_for_the_others_pause(limiter(tmp_path), limiter(tmp_path))
    assert not waits_for_the_others_pause(limiter(tmp_path / "a"), limiter(tmp_path / "b"))


@pytest.mark.broker
@pytest.mark.skipif(not Redis.is_installed, reason="redis-server is not installed")
def test_one_redis_is_one_budget_and_its_loss_only_ends_the_sharing(tmp_path, adopt):
    redis, warnings = adopt(Redis(tmp_path / "redis")).start(), []

    def hosts():
        return (limiter(tmp_path / name, redis=redis.url, warnings=warnings) for name in "ab")

    assert waits_for_the_others_pause(*hosts())
    redis.kill()
    assert not waits_for_the_others_pause(*hosts())
    assert ["Redis" in warning and "hush" not in warning for warning in warnings] == [True, True]
