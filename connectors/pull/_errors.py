"""How a request to an API fails."""

from connectors.contract import PermanentError


class TransientError(Exception):
    """The request may work if it is retried later."""


class ThrottledError(TransientError):
    """The rate limit was hit. `wait` applies if the reply names no delay, and doubles each time."""

    def __init__(self, text: str, wait: float = 1.0) -> None:
        super().__init__(text)
        self.wait = wait


class RefusedError(PermanentError):
    def __init__(self, text: str, status: int | None = None) -> None:
        super().__init__(text)
        self.status = status


class NotFoundError(RefusedError):
    """The item is deleted, or hidden from this account: no API tells the two apart."""


class PartialListingError(Exception):
    """A listing has ended, but is known to be incomplete. A sweep then deletes nothing."""
