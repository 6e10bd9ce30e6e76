"""Where a scenario's files lie: what the rig must know of a place beyond what a producer does there."""

import itertools
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from email.utils import parsedate_to_datetime

from rig.folders import ObjectStore, Tree


class DiskShelf:
    """On this machine's disk, so it can be seen whatever becomes of its server."""

    def __init__(self, place: Tree, origin: str = "") -> None:
        self.place = place
        self._origin = origin
        self._mtimes = itertools.count(1_600_000_000)

    def put(self, name: str, body: bytes) -> str:
        """Returns the identity. The daemon may take the file at once, so its time is chosen here."""
        mtime = next(self._mtimes)
        self.place.put(name, body, mtime)
        return self._identity(name, mtime, len(body))

    def append(self, name: str, more: bytes) -> str:
        with (self.place.inbox / name).open("ab") as file:
            file.write(more)
            file.flush()
            status = os.fstat(file.fileno())
        return self._identity(name, int(status.st_mtime), status.st_size)

    def absent(self, names: set[str]) -> set[str]:
        """A file that the daemon has given a private name, which ends in its own, is still there."""
        if len(names) == 1 and (self.place.inbox / min(names)).exists():
            return set()
        return names - {name.rpartition("-")[2] for name in os.listdir(self.place.inbox)}

    def server_down(self) -> AbstractContextManager[None]:
        return nullcontext()

    def _identity(self, name: str, mtime: int, size: int) -> str:
        return f"{self._origin}{self.place.inbox / name}:{mtime}:{size}"


class BucketShelf:
    """In a store, which the rig asks directly and not through the daemon's proxy."""

    def __init__(self, store: ObjectStore) -> None:
        self.place = store.new_place()
        self._store = store
        self._asking = threading.Lock()
        self._is_down = False

    def put(self, name: str, body: bytes) -> str:
        """Returns the identity, which has the store's own time and ETag."""
        self.place.put(name, body)
        key = f"{self.place.inbox}/{name}"
        reply = self._store.send("HEAD", key)
        if not reply.is_success:
            raise ChildProcessError(f"{key} got a {reply.status_code} before the door had accepted it")
        mtime = int(parsedate_to_datetime(reply.headers["last-modified"]).timestamp())
        tag = reply.headers["etag"].strip('"')
        return f"s3://{self.place.settings()['bucket']}/{key}:{mtime}:{len(body)}:{tag}"

    def absent(self, names: set[str]) -> set[str]:
        prefix = f"{self.place.inbox}/"
        with self._asking:
            if self._is_down or not names:
                return set()
            if len(names) == 1:
                return names if self._store.send("HEAD", prefix + min(names)).status_code == 404 else set()
            return names - {key.removeprefix(prefix) for key in self._store.keys(prefix)}

    @contextmanager
    def server_down(self) -> Iterator[None]:
        """No question is put to it meanwhile: one that hung would hold up the door's reply."""
        with self._asking:
            self._is_down = True
        try:
            yield
        finally:
            self._is_down = False
