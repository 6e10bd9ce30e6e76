"""How many messages to ask for at once, when nothing is in trouble."""

from collections import deque

_SOCKET_BUFFERS = 4 * 1024 * 1024
"""A broker that has more than this to send has to wait for the connector."""
_LOWERED_BYTES = 16 * 1024 * 1024


class Prefetch:
    """RabbitMQ reads neither ACKs nor heartbeats while it is sending, and hangs up if that takes too long.

    With the same prefetch, the same large messages would then come again without end.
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
        """The size of the largest of the latest messages."""
        return max(self._sizes, default=0)

    def lower(self) -> bool:
        """After a connection was lost with ACKs on their way. False if size cannot have been the cause."""
        total = sum(self._sizes)
        if self.count == 1 or total < _SOCKET_BUFFERS:
            return False
        self.count = max(1, min(self.count // 2, _LOWERED_BYTES * len(self._sizes) // total))
        return True

    def restore(self) -> None:
        self.count = self._full
