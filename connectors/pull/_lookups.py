"""Finds single items in the listings, for a source that has no `fetch_one`."""

from collections.abc import AsyncIterator, Callable

from connectors.pull._found import Found
from connectors.pull._ledger import Ledger

_IN_ONE_LISTING = 1000


class Lookups:
    """A full listing is costly, so each one also looks up the next ids that wait to be fetched."""

    def __init__(self, ledger: Ledger, list_all: Callable[[], AsyncIterator[Found]]) -> None:
        self._ledger = ledger
        self._list_all = list_all
        self._answers: dict[str, Found | None] = {}

    async def find(self, id: str) -> Found | None:
        if id in self._answers:
            return self._answers.pop(id)
        answers: dict[str, Found | None] = dict.fromkeys([id, *self._ledger.hinted(_IN_ONE_LISTING)])
        kept = self._answers
        async for found in self._list_all():
            if found.id in answers:
                answers[found.id] = found
        answer = answers.pop(id)
        kept.update(answers)  # If `forget` was called meanwhile, they are dropped with `kept`.
        return answer

    def forget(self) -> None:
        """Drops the cached answers, since something may have changed after the last listing."""
        self._answers = {}
