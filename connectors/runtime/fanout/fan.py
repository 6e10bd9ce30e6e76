"""All of a connector's sinks, as the source sees them."""

from collections.abc import Sequence

from connectors.contract import Answer, Bulk, Item, Message, Sink, Stage
from connectors.runtime.settings.sinks import ConfiguredSink

RUN_AHEAD = 256
"""How many messages or parts one sink may be ahead of another, unless a sink's own window is larger."""


class Fan(Sink):
    accepts = (Message, Bulk)

    def __init__(self, sinks: Sequence[Sink], configured: Sequence[ConfiguredSink]) -> None:
        self.window = max(RUN_AHEAD, *(sink.window for sink in sinks))
        self.url_varies = any(sink.url_varies and sink.window > 1 for sink in sinks)
        self.placeholders = frozenset().union(
            *(sink.placeholders for sink in sinks), *(each.when for each in configured)
        )
        self.in_order = any(sink.window == 1 for sink in sinks)
        self._sinks = sinks

    @property
    def ceiling(self) -> int:
        """The largest of the sinks' ceilings: a message too large for one sink may still fit another."""
        return max(sink.ceiling for sink in self._sinks)

    async def deliver(self, item: Item, correlation: str) -> Answer:
        raise TypeError("each sink's own pump delivers")

    async def check_connection(self) -> list[Stage]:
        raise TypeError("each sink is checked by itself")
