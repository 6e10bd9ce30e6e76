"""The counts that outlast restarts and reloads."""

import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from connectors.contract import Log
from connectors.runtime import small_files
from connectors.runtime.serializing import omit_if_empty


class Totals(BaseModel):
    """Counts since the state directory was made, or since the upgrade that introduced them."""

    model_config = ConfigDict(defer_build=True)

    since: float | None = None
    delivered: int = 0
    parked: int = 0
    dropped: int = 0
    last_delivery: float | None = None
    delivered_by_sink: dict[str, int] = {}
    """Left out with one sink and no parts."""

    _serializer = omit_if_empty("delivered_by_sink")


class Bookkeeper:
    def __init__(
        self, path: Path, counts: Counter[str], by_sink: Mapping[str, Counter[str]], log: Log
    ) -> None:
        self._path = path
        self._counts = counts
        self._by_sink = by_sink
        self._earlier = small_files.load(path, Totals, log)
        self._totals = self._earlier.model_copy(update={"since": self._earlier.since or time.time()})
        self._counted = 0
        self._is_saved = self._earlier.since is not None

    def totals(self) -> Totals:
        """Updates the totals and saves them. A crash loses the counts since the last call."""
        counts, earlier, totals = self._counts, self._earlier, self._totals
        if (counted := counts["delivered"] + counts["parked"] + counts["dropped"]) != self._counted:
            if totals.delivered != earlier.delivered + counts["delivered"]:
                totals.delivered, totals.last_delivery = earlier.delivered + counts["delivered"], time.time()
            totals.parked, totals.dropped = (
                earlier.parked + counts["parked"],
                earlier.dropped + counts["dropped"],
            )
            totals.delivered_by_sink = {
                name: earlier.delivered_by_sink.get(name, 0) + own["delivered"]
                for name, own in self._by_sink.items()
            }
            self._counted, self._is_saved = counted, False
        if not self._is_saved:
            small_files.rewrite(self._path, totals.model_dump())
            self._is_saved = True
        return totals
