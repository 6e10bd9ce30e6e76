"""Every answer other than acceptance."""


class RejectionError(Exception):
    """A status and its reason. The reason goes to the journal too, so it never quotes a body or a token."""

    def __init__(self, status: int, reason: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.reason = reason
        self.headers = headers or {}
