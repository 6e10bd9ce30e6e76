"""The producer's side of a directory, and what can be seen there."""

import os
import time
from pathlib import Path
from typing import Any

from rig.chaos.evidence import Evidence, Produced
from rig.chaos.scenarios import Scenario
from rig.inbox import Inbox


class Files:
    def __init__(self, scenario: Scenario, folder: Path, evidence: Evidence) -> None:
        self.settles_unseen = scenario.source == "keep"
        self._scenario = scenario
        self._evidence = evidence
        self._inbox = Inbox(folder / "inbox")
        self._archive = {"keep": self._inbox.path, "move": folder / "done"}.get(scenario.source)
        self._names: dict[bytes, str] = {}
        self._present: set[bytes] = set()

    def settings(self) -> dict[str, Any]:
        return self._inbox.source(
            after=self._scenario.source,
            move_to=self._archive if self._scenario.source == "move" else None,
            # Passing over a file that got a 413 gives up the order, on purpose.
            oversize="hold" if self._scenario.in_flight == 1 or self._scenario.keyed else None,
            order_by=r"^key\d+" if self._scenario.keyed else None,
        )

    def produce(self, bodies: list[bytes]) -> None:
        for body in bodies:
            number = len(self._names)
            self._put(f"{self._scenario.key_for(number) or 'file'}_{number:06}.bin", body)

    def replace(self, old: bytes) -> None:
        self._put(self._withdraw(old), b"successor of " + old)

    def grow(self, old: bytes) -> None:
        path, more = self._inbox.path / self._withdraw(old), b" and more"
        with path.open("ab") as file:
            file.write(more)
        self._note(path.name, old + more, path.stat().st_mtime)

    def remove(self, old: bytes) -> None:
        (self._inbox.path / self._withdraw(old)).unlink()

    def before_acceptance(self, body: bytes) -> None:
        if body in self._present and not (self._inbox.path / self._names[body]).exists():
            self._note_absent({body})

    def observe(self) -> None:
        if not self.settles_unseen:
            self._note_absent(self._present.copy())

    def take_stock(self) -> None:
        if not self.settles_unseen:
            self._evidence.left = [path.read_bytes() for path in self._inbox.path.iterdir()]
        if self._archive:
            self._evidence.archive = {path.read_bytes() for path in self._archive.glob("*")}

    def _put(self, name: str, body: bytes) -> None:
        # The daemon may take the file before anything more is known of it, so its time is chosen here.
        mtime = 1_600_000_000 + len(self._names)
        self._names[body] = name
        self._inbox.put(name, body, mtime=mtime)
        self._note(name, body, mtime)

    def _note(self, name: str, body: bytes, mtime: float) -> None:
        self._names[body] = name
        self._present.add(body)
        identity = f"{self._inbox.path / name}:{int(mtime)}:{len(body)}"
        key = name.partition("_")[0] if self._scenario.keyed else None
        self._evidence.produced.append(Produced(body, identity, key))

    def _withdraw(self, body: bytes) -> str:
        self._present.discard(body)
        self._evidence.withdrawn.add(body)
        return self._names[body]

    def _note_absent(self, bodies: set[bytes]) -> None:
        """A file that the daemon has given a private name, which ends in its own, is still there."""
        listed = {name.rpartition("-")[2] for name in os.listdir(self._inbox.path)}
        now = time.monotonic()
        for body in bodies:
            if self._names[body] not in listed and body in self._present:
                self._present.discard(body)
                self._evidence.settled.setdefault(body, now)
