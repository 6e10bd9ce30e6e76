"""Joins the parts of one file as they arrive, and keeps only their hashes."""

import hashlib
import threading

from benchmarks.tally import BenchmarkError


class Joiner:
    """Expects the identities `stem` + 1, `stem` + (1 + batch) and so on, each with `header` first."""

    def __init__(self, stem: str, header: bytes, batch: int) -> None:
        self.joined = 0
        self.repeats = 0
        self._stem = stem
        self._header = header
        self._batch = batch
        self._hash = hashlib.sha256()
        self._digests: dict[str, bytes] = {}
        self._early: dict[str, bytes] = {}
        self._faults: list[str] = []
        self._lock = threading.Lock()

    def add(self, identity: str, body: bytes) -> None:
        digest = hashlib.sha256(body).digest()
        with self._lock:
            if identity in self._digests:
                self.repeats += 1
                if digest != self._digests[identity]:
                    self._faults.append(f"{identity} came again with other bytes")
                return
            if not body.startswith(self._header):
                self._faults.append(f"{identity} lacks the header")
            self._digests[identity] = digest
            self._early[identity] = body[len(self._header) :]
            while (due := f"{self._stem}{1 + self.joined * self._batch}") in self._early:
                self._hash.update(self._early.pop(due))
                self.joined += 1

    def verify(self, sha256: str, most_repeats: int) -> None:
        if self._faults:
            raise BenchmarkError(self._faults[0])
        if self._early:
            raise BenchmarkError(f"{len(self._early)} parts follow no other, such as {min(self._early)}")
        if self._hash.hexdigest() != sha256:
            raise BenchmarkError(f"the {self.joined} joined parts are not the file's records")
        if self.repeats > most_repeats:
            raise BenchmarkError(f"{self.repeats} parts came again, where {most_repeats} may")
