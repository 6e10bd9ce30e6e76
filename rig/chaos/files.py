"""The producer's side of a folder, here or on a server, and what can be seen there."""

import random
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rig.chaos import parents
from rig.chaos.evidence import Evidence, Produced
from rig.chaos.scenarios import Scenario
from rig.chaos.server import Server
from rig.chaos.shelves import BucketShelf, DiskShelf
from rig.folders import ObjectStore, Tree
from rig.ports import HOST
from rig.waiting import wait_until


class Files:
    def __init__(self, scenario: Scenario, folder: Path, evidence: Evidence, cleanup: ExitStack) -> None:
        self.settles_unseen = scenario.source == "keep"
        self.server = Server(scenario.server, folder / "server", cleanup) if scenario.server else None
        self.shelf = _shelf_on(self.server, folder.absolute() / "files")
        self._scenario = scenario
        self._evidence = evidence
        self._names: dict[bytes, str] = {}
        self._present: set[bytes] = set()
        self._arriving: bytes | None = None

    def settings(self) -> dict[str, Any]:
        return {
            **self.shelf.place.settings(),
            **(self.server.settings() if self.server else {}),
            "poll_interval": "50ms",
            "min_age": "50ms",
            "after": self._scenario.source,
            "move_to": self.shelf.place.archive if self._scenario.source == "move" else None,
            # Passing over a file that got a 413 gives up the order, on purpose.
            "oversize": "hold" if 1 in self._scenario.windows or self._scenario.keyed else None,
            "order_by": r"^key\d+" if self._scenario.keyed else None,
        }

    def produce(self, bodies: list[bytes]) -> None:
        for body in bodies:
            number = len(self._names)
            ending = "zip" if parents.is_zipped(body) else "bin"
            self._put(f"{self._scenario.key_for(number) or 'file'}_{number:06}.{ending}", body)

    def replace(self, old: bytes) -> None:
        successor, number = b"successor of " + old, len(self._names)
        if self._scenario.splits:
            label = b"successor %d" % number
            successor = parents.parent(label, random.Random(number), zipped=parents.is_zipped(old))
        self._put(self._withdraw(old), successor)

    def grow(self, old: bytes) -> None:
        assert isinstance(self.shelf, DiskShelf)
        name, more = self._withdraw(old), b" and more"
        self._note(name, old + more, self.shelf.append(name, more))

    def remove(self, old: bytes) -> None:
        self.shelf.place.remove(self._withdraw(old))

    def before_acceptance(self, body: bytes) -> None:
        # An object's identity is read from the store, so it must stay until that is done.
        wait_until(lambda: body != self._arriving, "the file to be noted")
        if body in self._present:
            self._note_absent({body})

    def observe(self) -> None:
        if not self.settles_unseen:
            self._note_absent(self._present.copy())

    def take_stock(self) -> None:
        place = self.shelf.place
        if self.settles_unseen:
            self._evidence.archive = set(place.files().values())
            return
        self._evidence.left = list(place.files().values())
        if self._scenario.source == "move":
            self._evidence.archive = set(place.archived().values())

    def _put(self, name: str, body: bytes) -> None:
        self._arriving = body
        if self._scenario.splits:
            self._evidence.note_parts(body, parents.parts_in(body))
        try:
            self._note(name, body, self.shelf.put(name, body))
        finally:
            self._arriving = None

    def _note(self, name: str, body: bytes, identity: str) -> None:
        self._names[body] = name
        self._present.add(body)
        key = name.partition("_")[0] if self._scenario.keyed else None
        self._evidence.produced.append(Produced(body, identity, key))

    def _withdraw(self, body: bytes) -> str:
        self._present.discard(body)
        self._evidence.withdrawn.add(body)
        return self._names[body]

    def _note_absent(self, bodies: set[bytes]) -> None:
        absent = self.shelf.absent({self._names[body] for body in bodies})
        now = time.monotonic()
        for body in bodies:
            if self._names[body] in absent and body in self._present:
                self._present.discard(body)
                self._evidence.settled.setdefault(body, now)


def _shelf_on(server: Server | None, local_folder: Path) -> DiskShelf | BucketShelf:
    if not server:
        return DiskShelf(Tree(local_folder, str(local_folder), {"type": "file"}))
    if isinstance(server.service, ObjectStore):
        return BucketShelf(server.service)
    return DiskShelf(server.service.new_place(), f"sftp://{HOST}")
