"""Makes requests wait for their budget."""

import asyncio
import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, TypeVar

import httpx
import orjson

from connectors.contract import Context, described
from connectors.pull._budget import Budget
from connectors.pull._budget_stores import BudgetStore, FileStore, RedisStore
from connectors.pull._reply import Quota
from connectors.pull._settings import ApiSettings

RateLimitScope = Literal["tenant", "account_token", "workspace_method", "site"]

_STORE_DEADLINE = 2.0
_STORE_RETRY = 30.0
_WAIT_WORTH_REPORTING = 5.0

T = TypeVar("T")


class Limiter:
    """If a budget's store fails, the next store or memory is used for a while. Only sharing is lost."""

    def __init__(self, settings: ApiSettings, context: Context, rate: float, scope: RateLimitScope) -> None:
        self.account = ""
        """The account that the service counts requests against, once it is known."""
        self._settings = settings
        self._context = context
        self._rate = settings.limiter.rate or rate
        self._scope = scope
        self._latest: dict[str, bytes] = {}
        self._failed_at: dict[BudgetStore, float] = {}
        redis = settings.limiter.secret("redis")
        self._stores: list[BudgetStore] = [RedisStore(redis)] if redis else []
        self._stores.append(FileStore(settings.limiter.dir))

    def key_for(self, url: httpx.URL) -> str:
        site = httpx.URL(self._settings.url)
        parts = {
            # Behind a vendor's gateway, the path's last part names the tenant.
            "tenant": (site.netloc, site.path.rpartition("/")[2]),
            "site": (self._settings.type, site),
            "account_token": (site.netloc, self.account),
            "workspace_method": (site.netloc, self.account, url.path),
        }[self._scope]
        return hashlib.sha256(repr((self._scope, parts)).encode()).hexdigest()[:32]

    async def admit(self, key: str) -> None:
        status = self._context.status
        while wait := await self._change(key, Budget.take):
            if wait < _WAIT_WORTH_REPORTING or status.trouble:
                await asyncio.sleep(wait)
                continue
            until = time.strftime("%H:%M:%S", time.localtime(time.time() + wait))
            status.trouble = f"The source's rate limit allows the next request at {until}."
            try:
                await asyncio.sleep(wait)
            finally:
                status.trouble = None

    async def passed(self, key: str, cost: float, quota: Quota | None) -> None:
        await self._change(key, lambda budget, now: budget.passed(now, cost, quota))

    async def overloaded(self, key: str, pause: float) -> None:
        await self._change(key, lambda budget, now: budget.overloaded(now, pause))

    async def aclose(self) -> None:
        for store in self._stores:
            await store.aclose()

    async def _change(self, key: str, step: Callable[[Budget, float], T]) -> T:
        results: list[T] = []

        def change(stored: bytes, now: float) -> bytes:
            budget = _parsed(stored) or _parsed(self._latest.get(key, b""))
            if not budget or budget.is_stale(now):
                budget = Budget(self._rate)
            results.append(step(budget, now))
            budget.touched_at = now
            self._latest[key] = orjson.dumps(budget)
            return self._latest[key]

        for store in self._stores:
            if store in self._failed_at and time.monotonic() - self._failed_at[store] < _STORE_RETRY:
                continue
            try:
                async with asyncio.timeout(_STORE_DEADLINE):
                    await store.update(key, change)
            except Exception as error:
                if store not in self._failed_at:
                    detail = f"Cannot share the budget through {store} ({described(error)}). Reading goes on."
                    self._context.log.warning("budget_unshared", detail=detail)
                self._failed_at[store] = time.monotonic()
            else:
                self._failed_at.pop(store, None)
                return results[-1]
        change(b"", time.time())
        return results[-1]


def _parsed(stored: bytes) -> Budget | None:
    with suppress(ValueError, TypeError):
        return Budget(**orjson.loads(stored))
    return None
