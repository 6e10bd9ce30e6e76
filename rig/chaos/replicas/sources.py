"""The producer's side of a folder or a queue."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol

from rig.brokers import Message, RabbitMQ
from rig.chaos.replicas.scenarios import Scenario
from rig.chaos.server import Server
from rig.folders import Tree


class Source(Protocol):
    def settings(self) -> dict[str, Any]: ...

    def produce(self, bodies: Mapping[bytes, str | None]) -> None: ...

    def replace(self, body: bytes, successor: bytes) -> bool:
        """False where a message cannot be replaced."""

    def is_empty(self) -> bool: ...

    def lacking(self, bodies: set[bytes]) -> set[bytes]:
        """At the end: those that should have been kept or archived, and were not."""


class Folder:
    def __init__(self, scenario: Scenario, folder: Path, cleanup: ExitStack) -> None:
        self._scenario = scenario
        self._names: dict[bytes, str] = {}
        self._batches = 0
        if scenario.source == "file":
            self._place: Any = Tree(folder / "files", str(folder / "files"), {"type": "file"})
        else:
            self._place = Server(scenario.source, folder / "server", cleanup).service.new_place()

    def settings(self) -> dict[str, Any]:
        scenario = self._scenario
        return {
            **self._place.settings(),
            "recursive": True,
            "poll_interval": "200ms",
            "min_age": "50ms",
            "after": scenario.after,
            "move_to": self._place.archive if scenario.after == "move" else None,
            "order_by": r"key\d+" if scenario.keyed else None,
        }

    def produce(self, bodies: Mapping[bytes, str | None]) -> None:
        """On a disk, the batch appears at once, so that a listing cannot see a later file first."""
        self._batches += 1
        batch = f"batch{self._batches}"
        names = {
            body: f"{key or 'file'}_{len(self._names) + n:07}.bin"
            for n, (body, key) in enumerate(bodies.items())
        }
        self._names |= {body: f"{batch}/{name}" for body, name in names.items()}
        if isinstance(self._place, Tree):
            for body, name in names.items():
                self._place.put(f".{batch}/{name}", body)
            (self._place.inbox / f".{batch}").rename(self._place.inbox / batch)
        else:
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(lambda body: self._place.put(self._names[body], body), names))

    def replace(self, body: bytes, successor: bytes) -> bool:
        self._place.put(self._names[body], successor)
        return True

    def is_empty(self) -> bool:
        if self._scenario.after == "keep":
            return True
        if isinstance(self._place, Tree):
            return not any(names for _, _, names in os.walk(self._place.inbox))
        return not self._place.store.keys(f"{self._place.inbox}/")

    def lacking(self, bodies: set[bytes]) -> set[bytes]:
        if self._scenario.after == "delete":
            return set()
        kept = self._place.files() if self._scenario.after == "keep" else self._place.archived()
        return bodies - set(kept.values())


class Queue:
    def __init__(self, scenario: Scenario, folder: Path, cleanup: ExitStack) -> None:
        self._scenario = scenario
        self._broker = cleanup.enter_context(RabbitMQ(folder / "rabbitmq"))
        self._queue = self._broker.new_queue(quorum=True)

    def settings(self) -> dict[str, Any]:
        return self._broker.source(self._queue, order_by="key" if self._scenario.keyed else None)

    def produce(self, bodies: Mapping[bytes, str | None]) -> None:
        messages = [
            Message(body, body.partition(b":")[0].decode(), {"key": key} if key else {})
            for body, key in bodies.items()
        ]
        self._broker.publish_many(self._queue, messages)

    def replace(self, body: bytes, successor: bytes) -> bool:
        return False

    def is_empty(self) -> bool:
        return not self._broker.ready(self._queue)

    def lacking(self, bodies: set[bytes]) -> set[bytes]:
        return set()
