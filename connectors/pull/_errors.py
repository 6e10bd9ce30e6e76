"""How a request to an API fails."""

from connectors.contract import PermanentError


class TransientError(Exception):
    """It may well work later."""


class ThrottledError(TransientError):
    """Too fast. `wait` holds where the reply names no time, and doubles with each repeat."""

    def __init__(self, text: str, wait: float = 1.0) -> None:
        super().__init__(text)
        self.wait = wait


class RefusedError(PermanentError):
    def __init__(self, text: str, status: int | None = None) -> None:
        super().__init__(text)
        self.status = status


class NotFoundError(RefusedError):
    """Deleted, or out of this account's sight: no API tells the two apart."""


class PartialListingError(Exception):
    """A listing has ended, but is known to leave things out. A sweep then deletes nothing."""
