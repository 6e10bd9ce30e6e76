"""The producers: each puts numbered bodies where a daemon will find them, at little cost."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

from benchmarks.tally import BODY_SIZE, body
from rig.brokers import RabbitMQ
from rig.folders import ObjectStore


class Feed(Protocol):
    source: dict[str, Any]
    """The daemon's `[source]` table. Whatever it leaves out is as shipped."""

    def produce(self, numbers: range, size: int = BODY_SIZE) -> None: ...

    def unsettled(self) -> int:
        """How many that should have gone are still at the source, once the daemon has stopped."""

    def emptied_at(self) -> float | None:
        """For after the last acceptance: when the last one left, by `time.monotonic()`. None until then.

        0 where the source cannot tell, and no sender can put off settling more than its window.
        """


class Files:
    def __init__(self, path: Path, after: str, server: dict[str, Any] | None = None) -> None:
        path.mkdir(parents=True)
        self.source: dict[str, Any] = {"type": "file", "path": str(path), "after": after, **(server or {})}
        self._path = str(path)

    def produce(self, numbers: range, size: int = BODY_SIZE) -> None:
        draft = f"{self._path}/.draft"
        mtime = int(time.time()) - 60  # Shared by the batch, so that the names give the order.
        for number in numbers:
            with open(draft, "wb", buffering=0) as file:
                file.write(body(number, size))
                os.utime(file.fileno(), (mtime, mtime))
            os.rename(draft, self._file(number))

    def write_in_place(self, name: int, number: int) -> None:
        """Put body `number` into the file of body `name`, as of now, and with no rename."""
        Path(self._file(name)).write_bytes(body(number))

    def _file(self, number: int) -> str:
        return f"{self._path}/{number:012}.bin"

    def unsettled(self) -> int:
        return 0 if self.source["after"] == "keep" else len(os.listdir(self._path))

    def emptied_at(self) -> float | None:
        """The folder's own time is that of the last removal, however late this looks."""
        if self.source["after"] == "keep":
            return 0
        with os.scandir(self._path) as entries:
            if any(entries):
                return None
        return os.stat(self._path).st_mtime - time.time() + time.monotonic()


class Objects:
    def __init__(self, store: ObjectStore, port: int) -> None:
        self._place = store.new_place()
        endpoint = store.url.replace(f":{store.port}", f":{port}")
        self.source = self._place.settings() | {"after": "delete", "endpoint": endpoint}

    def produce(self, numbers: range, size: int = BODY_SIZE) -> None:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda number: self._place.put(f"{number:012}.bin", body(number, size)), numbers))

    def unsettled(self) -> int:
        return len(self._place.files())

    def emptied_at(self) -> float | None:
        now = time.monotonic()
        return None if self.unsettled() else now


class Messages:
    """Persistent messages, each with an id, in a durable classic queue."""

    def __init__(self, broker: RabbitMQ) -> None:
        self._broker = broker
        self._queue = broker.new_queue()
        self.source = broker.source(self._queue)

    def produce(self, numbers: range, size: int = BODY_SIZE) -> None:
        headers = {
            "destination": self._queue.destination,
            "persistent": "true",
            "content-length": str(size),
        }
        # Over STOMP, where a message costs us one write.
        with self._broker.connect() as client:
            for number in numbers:
                send = client.request if number == numbers[-1] else client.send
                send("SEND", {**headers, "amqp-message-id": f"message-{number}"}, body(number, size))

    def unsettled(self) -> int:
        self._broker.wait_for_consumers(self._queue, 0)
        return self._broker.ready(self._queue)

    def emptied_at(self) -> float | None:
        return 0  # The broker hands out a message only once an earlier one has been acknowledged.
