"""Notices when a source that polls finds an item again that it has offered already."""

from collections import OrderedDict

from connectors.contract import Failed, Lease, Message
from connectors.runtime.pump import Pump

_REMEMBERED_OFFERS = 10_000
"""How many recent items are remembered. A poll can only repeat those still in the pump, which are far fewer.
"""


class Repeats:
    def __init__(self, pump: Pump) -> None:
        self._pump = pump
        self._offered: OrderedDict[object, None] = OrderedDict()
        self._returned_to_source = 0
        self._last_repeat: object = None
        self._has_given_up = False

    def forget(self) -> None:
        self._offered.clear()

    def is_repeat(self, event: Lease | Failed) -> bool:
        """Whether this stream has offered the item before. False if the source tracks redeliveries itself."""
        raw = event.raw
        if self._has_given_up or raw.returned is not None or raw.serial or raw.deliveries is not None:
            return False
        if (
            self._returned_to_source != self._pump.returned_to_source
        ):  # Items that went back should be offered again.
            self._returned_to_source = self._pump.returned_to_source
            self.forget()
        item = event.item if isinstance(event, Lease) else None
        offer = raw.fingerprint, hash(item.body) if isinstance(item, Message) else raw.size
        if offer not in self._offered:
            self._offered[offer] = None
            if len(self._offered) > _REMEMBERED_OFFERS:
                self._offered.popitem(last=False)
            return False
        # If a fresh stream repeats the same item, the source has it twice or settling does not remove it.
        # Stop detecting repeats then, or the stream would be reopened for ever.
        self._has_given_up, self._last_repeat = offer == self._last_repeat, offer
        return not self._has_given_up
