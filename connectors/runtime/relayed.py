"""The item that a sink's pump gets when a router or a buffer stands between it and the source."""

from connectors.contract import Answer, RawItem
from connectors.runtime.store import Record


class Relayed(RawItem):
    """It already has a correlation, and its `picked_up` event has been emitted."""

    parks_at_once = False
    """Park at the first refusal. Set if no source has the message, so nobody could remove it to free the
    sink.
    """

    def __init__(self, identity: str, size: int, correlation: str, picked_at: float | None) -> None:
        super().__init__(identity, size)
        self.correlation = self.serial = correlation
        self.picked_at = picked_at

    @property
    def fingerprint(self) -> str:
        return self.correlation

    def on_answer(self, answer: Answer, record: Record) -> None:
        """Called with each answer of the sink, even after a withdrawal. It must not call `withdraw`."""
