"""One open file, from reading it to settling it."""

import asyncio
import hashlib
import json
import os
import time
from collections.abc import Callable
from contextlib import suppress

from connectors.contract import Oversize, RawItem
from connectors.sources.file._backlog import Entry
from connectors.sources.file._directory import Aside, Directory
from connectors.sources.file._ledger import version_of
from connectors.sources.file._settings import FileSettings

_CHUNK = 1024 * 1024
_RETRY_AFTER_413 = 300
_CHANGED_IN_FLIGHT = "the file changed while it was on its way"


def identity_of(settings: FileSettings, name: str, entry: Entry) -> str:
    mtime = entry.mtime_ns // 10**9 if settings.mtime_resolution == "second" else entry.mtime_ns
    return f"{settings.root}/{name}:{mtime}:{entry.size}"


class FileItem(RawItem):
    """It keeps its descriptor open, so that its inode cannot be reused for another file meanwhile."""

    def __init__(
        self, directory: Directory, entry: Entry, descriptor: int, on_close: Callable[["FileItem"], None]
    ) -> None:
        settings = directory.settings
        self.entry = entry
        self.public_name = directory.disposal.public_name(entry.name)
        super().__init__(identity_of(settings, self.public_name, entry), entry.size)
        self.key = directory.names.key(self.public_name)
        self.body: bytes | None = None
        """None if the file is over the ceiling."""
        self.is_reference = False
        self.wants_reference = False
        """The sink found it too large, and a reference is to go in its place."""
        self._directory = directory
        self._path = directory.prefix + entry.name
        self._descriptor = descriptor
        self._opened = os.fstat(descriptor)
        self._is_on_disk = os.major(self._opened.st_dev) != 0
        self._on_close = on_close
        self._settling = False
        self._claimed: list[str] = []
        self._marker_claimed = False
        self._names = {entry.name}
        directory.taken.add(entry.name)
        directory.backlog.begin_turn(entry)

    @property
    def fingerprint(self) -> str:
        return f"{self.identity}:{self._opened.st_ino}:{self._opened.st_ctime_ns}:{self.is_reference}"

    async def load(self, *, as_reference: bool) -> bool:
        """Reads it, unless it is too large. False if it has changed since it was put in line."""
        if version_of(self._opened) != self.entry.version:
            return False
        too_large = self.size > self._directory.context.sink.ceiling
        if as_reference or (too_large and self._directory.settings.oversize == "reference"):
            self.body, self.is_reference = await self._reference(), True
            self.size = len(self.body)
        elif not too_large:
            self.body = self._read() if self.size <= _CHUNK else await asyncio.to_thread(self._read)
        whole = self.body is None or len(self.body) == self.size
        return whole and version_of(os.fstat(self._descriptor)) == self.entry.version

    def watch(self) -> None:
        """Withdraws the item if its file is no longer the one that was read, or may now be loaded."""
        if self._settling:
            return
        try:
            found = os.stat(self._path)
        except OSError as error:
            if isinstance(error, FileNotFoundError):
                self._give_up("the file was removed")
            return
        if not self._is_untouched(found):
            self._give_up("the file has changed, and is read afresh")
        elif self.body is None and self.size <= self._directory.context.sink.ceiling:
            self._directory.backlog.put(self.entry)
            self.drop("the ceiling was raised, so the file is read now")

    def too_large(self) -> Oversize:
        settings = self._directory.settings
        if settings.oversize == "hold":
            return Oversize.HOLD
        if settings.oversize == "reference" and not self.is_reference:
            self.wants_reference = True
            self._directory.backlog.put(self.entry)
            self.close()
        elif self.size > (ceiling := self._directory.context.sink.ceiling):
            self._leave(
                f"{self.size} bytes, over the ceiling of {ceiling}; raise the flow's, or remove the file"
            )
        else:
            self._leave("too large for the door; it is tried again every five minutes", _RETRY_AFTER_413)
        return Oversize.PASS_OVER

    def set_aside(self) -> bool:
        if self._settling:
            # It was accepted, and only cannot be removed.
            self._directory.ledger.remember((self._claimed or [self.entry.name])[0], self.entry.version)
            self.close()
        else:
            self._leave("set aside by an operator, until it changes, the ceiling does, or `doorstep retry`")
        return True

    async def settle_at_source(self) -> None:
        self._settling = True
        directory = self._directory
        # A reference is worth nothing without its file, so that file stays.
        if directory.settings.after == "keep" or self.is_reference:
            self._keep()
        elif self._claimed or self._claim():
            self._claim_marker()
            while self._claimed:
                await directory.disposal.dispose(self._claimed[0])
                del self._claimed[0]
        self.close()

    def drop(self, reason: str) -> None:
        if not self._settling:
            self.close()
            self.withdraw(reason)

    def close(self) -> None:
        self._close_descriptor()
        if self._names:
            self._directory.taken -= self._names
            self._names = set()
            self._directory.backlog.end_turn(self.entry)
            self._on_close(self)

    def _keep(self) -> None:
        with suppress(OSError):
            found = os.stat(self._path)
            # The ledger would take such a rewrite for the file that was sent.
            if version_of(found) == self.entry.version and not self._is_untouched(found):
                return self._give_up(_CHANGED_IN_FLIGHT)
        return self._directory.ledger.remember(self.entry.name, self.entry.version)

    def _claim(self) -> bool:
        """Takes the file out of the producer's reach, and only then checks that it is the one sent."""
        directory = self._directory
        try:
            private = (
                directory.disposal.claim(self.entry.name) if self._is_same(os.stat(self._path)) else None
            )
        except FileNotFoundError:
            private = None
        if not private or not self._holds_what_was_sent(private):
            self._give_up(_CHANGED_IN_FLIGHT, private)
            return False
        if not self._is_on_disk:
            self._close_descriptor()  # A network file system cannot unlink an open file.
        self._take(private)
        return True

    def _claim_marker(self) -> None:
        if not self._marker_claimed and (marker := self._directory.markers.to_settle(self.public_name)):
            self._take(self._directory.disposal.claim(marker))
        self._marker_claimed = True

    def _take(self, name: str) -> None:
        self._claimed.append(name)
        self._names.add(name)
        self._directory.taken.add(name)

    def _holds_what_was_sent(self, private: str) -> bool:
        """The bytes are compared too: a rewrite can leave size and mtime as they were."""
        assert self.body is not None
        try:
            return all(
                self.body.startswith(os.pread(self._descriptor, min(_CHUNK, self.size), offset), offset)
                for offset in range(0, self.size, _CHUNK)
            ) and self._is_same(os.stat(self._directory.prefix + private))
        except OSError:
            return False

    def _is_same(self, found: os.stat_result) -> bool:
        return os.path.samestat(found, self._opened) and version_of(found) == self.entry.version

    def _is_untouched(self, found: os.stat_result) -> bool:
        return self._is_same(found) and found.st_ctime_ns == self._opened.st_ctime_ns

    def _give_up(self, reason: str, name: str | None = None) -> None:
        self.close()
        self._directory.consider_later(name or self.entry.name)
        self.withdraw(reason)

    def _leave(self, reason: str, seconds: float = float("inf")) -> None:
        ceiling = self._directory.context.sink.ceiling
        aside = Aside(reason, self.entry.version, ceiling, time.monotonic() + seconds)
        self._directory.set_aside(self.entry.name, aside)
        self.close()

    def _close_descriptor(self) -> None:
        if self._descriptor >= 0:
            deleted = self._settling and self._is_on_disk and self._directory.settings.after == "delete"
            (self._directory.closer.close if deleted else os.close)(self._descriptor)
            self._descriptor = -1

    def _read(self) -> bytes:
        return os.pread(self._descriptor, self.size, 0)

    async def _reference(self) -> bytes:
        digest = hashlib.sha256()

        def absorb(offset: int) -> None:
            digest.update(os.pread(self._descriptor, 4 * _CHUNK, offset))

        for offset in range(0, self.size, 4 * _CHUNK):
            await asyncio.to_thread(absorb, offset)
        fields = {"path": self._path, "size": self.size, "mtime": self.entry.mtime_ns // 10**9}
        return json.dumps({**fields, "sha256": digest.hexdigest()}).encode()
