"""A directory and a queue behind one interface, so that one test can run against both daemons."""

from typing import Any

from rig.brokers import Broker, Message
from rig.inbox import Inbox


class FileFeed:
    """Each body names its file. A settled file is deleted."""

    type = "file"

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox

    def source(self, **overrides: Any) -> dict[str, Any]:
        return self._inbox.source(after="delete", **overrides)

    def put(self, *bodies: bytes) -> None:
        for body in bodies:
            self._inbox.put(body.hex(), body)

    def remove(self, body: bytes) -> None:
        (self._inbox.path / body.hex()).unlink()

    def left(self) -> list[bytes]:
        """What was never settled, sorted."""
        return sorted(file.read_bytes() for file in self._inbox.path.iterdir())


class QueueFeed:
    """Each body gives its message a stable id."""

    type = "stomp"

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._queue = broker.new_queue()

    def source(self, **overrides: Any) -> dict[str, Any]:
        return self._broker.source(self._queue, **overrides)

    def put(self, *bodies: bytes) -> None:
        self._broker.publish_many(self._queue, [Message(body, body.hex()) for body in bodies])

    def remove(self, body: bytes) -> None:
        self._broker.remove(self._queue, body)

    def left(self) -> list[bytes]:
        """What was never settled, sorted. It empties the queue, so the daemon must have ended."""
        return sorted(self._broker.drain(self._queue))
