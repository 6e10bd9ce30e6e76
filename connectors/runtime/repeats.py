"""Notices when a source that polls finds an item again that it has offered already."""

from collections import OrderedDict

from connectors.contract import Failed, Lease, Message
from connectors.runtime.pump import Pump

_REMEMBERED_OFFERS = 10_000
"""The latest ones. A poll repeats what the pump still holds, which is far less."""


class Repeats:
    def __init__(self, pump: Pump) -> None:
        self._pump = pump
        self._offered: OrderedDict[object, None] = OrderedDict()
        self._let_go = 0
        self._last_repeat: object = None
        self._are_real = False

    def forget(self) -> None:
        self._offered.clear()

    def is_repeat(self, event: Lease | Failed) -> bool:
        """Never for an item of which the source knows whether it has handed it out before."""
        raw = event.raw
        if self._are_real or raw.returned is not None or raw.serial or raw.deliveries is not None:
            return False
        if self._let_go != self._pump.let_go:  # What went back to the source should come again.
            self._let_go = self._pump.let_go
            self.forget()
        item = event.item if isinstance(event, Lease) else None
        offer = raw.fingerprint, hash(item.body) if isinstance(item, Message) else raw.size
        if offer not in self._offered:
            self._offered[offer] = None
            if len(self._offered) > _REMEMBERED_OFFERS:
                self._offered.popitem(last=False)
            return False
        # If a new stream repeats the very same, the source has it twice, or settling does not remove it.
        self._are_real, self._last_repeat = offer == self._last_repeat, offer
        return not self._are_real
