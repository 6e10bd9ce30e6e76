"""How many messages to ask for at once, when nothing is in trouble."""

from collections import deque

_SOCKET_BUFFERS = 4 * 1024 * 1024
"""A broker with more than this to send blocks until the connector reads."""
_LOWERED_BYTES = 16 * 1024 * 1024


class Prefetch:
    """Lowers the prefetch after large messages have broken a connection.

    RabbitMQ reads neither ACKs nor heartbeats while it is sending, and hangs up if that takes too long. With
    the same prefetch, the same large messages would then be redelivered for ever.
    """

    def __init__(self, full: int) -> None:
        self.count = full
        self._full = full
        self._sizes: deque[int] = deque(maxlen=full)

    def note(self, size: int) -> None:
        self._sizes.append(size)
        if self.count < self._full and sum(self._sizes) < _SOCKET_BUFFERS:
            self.restore()

    @property
    def largest(self) -> int:
        """The size of the largest recent message."""
        return max(self._sizes, default=0)

    def lower(self) -> bool:
        """For a connection that was lost with unconfirmed ACKs. False if size cannot have been the cause."""
        total = sum(self._sizes)
        if self.count == 1 or total < _SOCKET_BUFFERS:
            return False
        self.count = max(1, min(self.count // 2, _LOWERED_BYTES * len(self._sizes) // total))
        return True

    def restore(self) -> None:
        self.count = self._full
