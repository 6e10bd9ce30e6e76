"""One sink, with its own pump, events and buffer."""

from dataclasses import dataclass

from connectors.contract import Lease, SinkState
from connectors.runtime.events import Events
from connectors.runtime.fanout.buffer import Buffer
from connectors.runtime.fanout.delivery import Delivery
from connectors.runtime.pump import Pump
from connectors.runtime.settings.sinks import ConfiguredSink


@dataclass(eq=False)
class Branch:
    configured: ConfiguredSink
    pump: Pump
    events: Events
    buffer: Buffer | None = None

    def __post_init__(self) -> None:
        self.name = self.configured.name

    def offer(self, delivery: Delivery) -> None:
        if self.buffer:
            self.buffer.offer(delivery, delivery.piece.message)
        else:
            self.pump.take(Lease(delivery, delivery.piece.message))

    def catch_up(self, *, complete: bool) -> None:
        if self.buffer:
            self.buffer.is_source_caught_up = True
        if not self.buffer or self.buffer.count == len(self.pump.custody.jobs):
            self.pump.catch_up(complete=complete)

    def state_for_source(self, line: str | None, *, awaits_returns: bool) -> SinkState:
        """How the sink looks to the source. A paused sink blocks it only if messages are waiting for it."""
        if self.buffer:
            return SinkState.UNAVAILABLE if self.buffer.is_full else SinkState.FLOWING
        if self.pump.paused and not (self.pump.custody.jobs or awaits_returns):
            return SinkState.FLOWING
        return self.pump.state_of(line)
