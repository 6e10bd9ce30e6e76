"""One version of a local file. Each step runs as one job on a worker thread."""

import asyncio
import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from connectors.contract import FileInfo
from connectors.folders._open_file import Destination, Load, OpenFile, ShortReadError
from connectors.folders._workers import Workers
from connectors.sources.file._closer import Closer
from connectors.sources.file._local_folder import info_of
from connectors.sources.file._moving import place

T = TypeVar("T")

_CHUNK = 1024 * 1024
_BYTES_IN_A_TIMEOUT = 4 * _CHUNK
_COMPARISONS = 3


class LocalFile(OpenFile):
    """Keeps the file open, so that its inode cannot be reused for another file before it is settled."""

    def __init__(self, path: str, info: FileInfo, workers: Workers, closer: Closer) -> None:
        super().__init__(path, info)
        self._workers = workers
        self._closer = closer
        self._descriptor = -1
        self._seen: os.stat_result | None = None
        self._is_claimed = self._is_closed = False
        self._lock = threading.Lock()
        """A step that has timed out may still be running when the next begins."""

    def load(self, what: Load) -> asyncio.Future[FileInfo | None]:
        return self._run(partial(self._load, what), calls=4)

    def read(self, offset: int, length: int) -> bytes:
        with self._lock:
            if self._is_closed:
                raise FileNotFoundError(self.path)
            chunk, found = os.pread(self._descriptor, length, offset), os.fstat(self._descriptor)
        if (found.st_mtime_ns, found.st_size) != (self.info.mtime_ns, self.info.size):
            raise OSError("it changed while it was being read")
        return chunk

    def has_changed(self) -> asyncio.Future[bool]:
        return self._run(self._watch, calls=1)

    def can_be_kept(self) -> asyncio.Future[bool]:
        return self._run(self._can_be_kept, calls=2)

    def claim(self, private: str) -> asyncio.Future[bool]:
        return self._run(partial(self._claim, private), calls=5)

    def dispose(self, destination: Destination | None) -> asyncio.Future[bool]:
        return self._run(partial(self._dispose, destination), calls=3)

    async def claim_and_dispose(self, private: str, destination: Destination | None) -> bool:
        return await self._run(lambda: self._claim(private) and self._dispose(destination), calls=8)

    def close(self) -> None:
        self._is_closed = True
        self.body = None  # On a slow disk, many files wait for the closer.
        if self._descriptor >= 0 or not self._is_claimed:  # A load may be about to open it.
            self._closer.add(self._close_when_free)

    def _run(self, step: Callable[[], T], calls: int) -> asyncio.Future[T]:
        def alone() -> T:
            if not self._lock.acquire(timeout=1):
                raise TimeoutError("an earlier call has yet to end")
            try:
                if self._is_closed:
                    raise FileNotFoundError
                return step()
            finally:
                self._lock.release()

        pieces = self.info.size // _BYTES_IN_A_TIMEOUT
        return self._workers.run(alone, calls=calls + self.info.size // 65536, timeouts=1 + pieces)

    def _close_when_free(self) -> None:
        with self._lock:
            self._close_descriptor()

    def _close_descriptor(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            with suppress(OSError):
                os.close(descriptor)

    def _load(self, what: Load) -> FileInfo | None:
        # Without O_NONBLOCK, a FIFO that took the file's place would block for ever.
        self._descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        self._seen = os.fstat(self._descriptor)
        self.inode = self._seen.st_ino
        if (found := info_of(self._seen)) != self.info or what is Load.NOTHING:
            return None if found == self.info else found
        if what is Load.BODY:
            self.body = os.pread(self._descriptor, found.size, 0)
        else:
            self.digest, self.is_streamed = self._digest(), what is Load.STREAM
        if (found := info_of(os.fstat(self._descriptor))) != self.info:
            return found
        if self.body is not None and len(self.body) != found.size:
            raise ShortReadError(len(self.body), found.size)
        return None

    def _watch(self) -> bool:
        try:
            found = os.stat(self.path)
        except FileNotFoundError:
            raise
        except Exception:
            return False
        return self._differs(found)

    def _differs(self, found: os.stat_result) -> bool:
        if not self._is_same_file(found):
            return True
        # A referenced file may be huge, so it is hashed again only once, when it is settled.
        if self.is_reference or info_of(found) == self.info:
            return False
        if self.body is None:
            return found.st_mtime_ns != self.info.mtime_ns
        if not self._matches_body():
            return True
        self.info = info_of(found)
        return False

    def _can_be_kept(self) -> bool:
        with suppress(FileNotFoundError):
            if self._differs(found := os.stat(self.path)):
                return False
            if self.digest and info_of(found) != self.info:
                if self._digest() != self.digest:
                    return False
                self.info = info_of(found)
        return True

    def _claim(self, private: str) -> bool:
        if self._is_claimed:
            return True
        try:
            if self.path != private:
                if self._seen and not self._is_same_file(os.stat(self.path)):
                    return False
                os.rename(self.path, private)
                self.path = private
        except FileNotFoundError:
            return False
        self._is_claimed = not self._seen or self._matches_what_was_sent()
        # Close now on a network file system (major device 0), which cannot unlink an open file.
        if self._is_claimed and self._seen and not (os.major(self._seen.st_dev) and self._closer.has_room):
            self._close_descriptor()
        return self._is_claimed

    def _dispose(self, destination: Destination | None) -> bool:
        if destination and not self.placed and os.path.lexists(self.path):
            self.placed = place(self.path, self.info, destination)
        with suppress(FileNotFoundError):
            os.unlink(self.path)
        return True

    def _matches_what_was_sent(self) -> bool:
        """Compares the bytes, and again if the times changed meanwhile: a writer may have the file open."""
        for _ in range(_COMPARISONS):
            try:
                before = os.fstat(self._descriptor)
                if not self._matches_body():
                    return False
                after = os.stat(self.path)
            except OSError:
                return False
            if not self._is_same_file(after):
                return False
            if (before.st_mtime_ns, before.st_ctime_ns) == (after.st_mtime_ns, after.st_ctime_ns):
                self.info = info_of(after)
                return True
        name = os.path.basename(self.path)
        raise OSError(f"{name} keeps changing while it is compared with what was sent; stop what changes it")

    def _matches_body(self) -> bool:
        if self.body is None:
            return self._digest() == self.digest
        for offset in range(0, len(self.body), _CHUNK):
            length = min(_CHUNK, len(self.body) - offset)
            chunk = os.pread(self._descriptor, length, offset)
            if len(chunk) != length or not self.body.startswith(chunk, offset):
                return False
        return True

    def _is_same_file(self, found: os.stat_result) -> bool:
        return (
            self._seen is not None and os.path.samestat(found, self._seen) and found.st_size == self.info.size
        )

    def _digest(self) -> str:
        digest = hashlib.sha256()
        for offset in range(0, self.info.size, _CHUNK):
            if self._is_closed:
                raise FileNotFoundError
            digest.update(os.pread(self._descriptor, _CHUNK, offset))
        return digest.hexdigest()
