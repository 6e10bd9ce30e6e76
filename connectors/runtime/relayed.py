"""One message for one sink, as that sink's pump sees it when something else holds the source's lease."""

from connectors.contract import Answer, RawItem
from connectors.runtime.store import Record


class Relayed(RawItem):
    """It has its correlation already, and whoever took it from the source has reported the pick-up."""

    parks_at_once = False
    """No source has the message, so holding it would block the sink with nothing to remove."""

    def __init__(self, identity: str, size: int, correlation: str, picked_at: float | None) -> None:
        super().__init__(identity, size)
        self.correlation = self.serial = correlation
        self.picked_at = picked_at

    @property
    def fingerprint(self) -> str:
        return self.correlation

    def on_answer(self, answer: Answer, record: Record) -> None:
        """Hears each answer of the sink, also one that comes after a withdrawal. It must not withdraw."""
