"""One open file, from reading it to settling it."""

import asyncio
import hashlib
import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from connectors.contract import Message, Oversize, RawItem
from connectors.folders._backlog import Entry
from connectors.folders._ledger import version_of
from connectors.sources.file._directory import Aside, Directory, cause_of
from connectors.sources.file._settings import FileSettings
from gateway_client import MEMORY_GUARD, TemplateError

_CHUNK = 1024 * 1024
_RETRY_AFTER_413 = 300
_PUT_OFF_FOR = 300
_COMPARISONS = 3
_CHANGED_IN_FLIGHT = "the file changed while it was on its way"


def identity_of(settings: FileSettings, name: str, entry: Entry) -> str:
    mtime = entry.mtime_ns // 10**9 if settings.mtime_resolution == "second" else entry.mtime_ns
    return f"{settings.root}/{name}:{mtime}:{entry.size}"


def over_ceiling(size: int, ceiling: int) -> str:
    if size > MEMORY_GUARD:
        remedy = 'split the file, remove it, or set source.oversize = "reference"'
        return f"{size} bytes, over the fixed limit of 128 MiB; {remedy}"
    return f"{size} bytes, over the ceiling of {ceiling}; raise the flow's, or remove the file"


def _same_times(one: os.stat_result, other: os.stat_result) -> bool:
    return (one.st_mtime_ns, one.st_ctime_ns) == (other.st_mtime_ns, other.st_ctime_ns)


class FileItem(RawItem):
    """It keeps its descriptor open, so that its inode cannot be reused for another file meanwhile.

    Until the file is read, any change of its times counts. After that, only a change of content does.
    """

    def __init__(self, directory: Directory, entry: Entry, on_close: Callable[["FileItem"], None]) -> None:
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
        self.has_templates = settings.archive is not None and bool(settings.archive.template.names)
        self._move_to: Path | None = None
        self._directory = directory
        self._path = directory.prefix + entry.name
        # Without O_NONBLOCK, a FIFO that took the file's place would block for ever.
        self._descriptor = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            self._seen = os.fstat(self._descriptor)
            """The file's details when it was last known to hold what was read."""
        except Exception:
            os.close(self._descriptor)
            raise
        self._is_on_disk = os.major(self._seen.st_dev) != 0
        self._referenced_digest = ""
        self._on_close = on_close
        self._settling = False
        self._claimed: list[str] = []
        self._claim_verified = False
        self._marker_claimed = False
        self._names = {entry.name}
        directory.taken.add(entry.name)
        directory.backlog.begin_turn(entry)

    @cached_property
    def fingerprint(self) -> str:
        """By content and not by ctime: a chmod makes no new message, and a rewrite always does."""
        digest = "" if self.body is None else hashlib.sha256(self.body).hexdigest()
        return f"{self.identity}:{self._seen.st_ino}:{digest}"

    @property
    def former_fingerprint(self) -> str:
        return f"{self.identity}:{self._seen.st_ino}:{self._seen.st_ctime_ns}:{self.is_reference}"

    async def load(self, *, as_reference: bool) -> os.stat_result | None:
        """Reads it, unless it is too large. If it has changed since it was put in line, gives its details."""
        if not self.entry.stood_still(self._seen):
            return self._seen
        too_large = self.size > self._directory.context.sink.ceiling
        if as_reference or (too_large and self._directory.settings.oversize == "reference"):
            self.body, self.is_reference = await self._reference(), True
            self.size = len(self.body)
        elif not too_large:
            self.body = self._read() if self.size <= _CHUNK else await asyncio.to_thread(self._read)
        if not self.entry.stood_still(found := os.fstat(self._descriptor)):
            return found
        if self.body is not None and len(self.body) != self.size:
            raise OSError(f"it gave {len(self.body)} of its {self.size} bytes; check its file system")
        return None

    def watch(self) -> None:
        """Withdraws the item if its file is no longer the one that was read, or may now be loaded."""
        if self._settling:
            return
        try:
            found = os.stat(self._path)
        except Exception as error:
            if isinstance(error, FileNotFoundError):
                self._give_up("the file was removed")
            return
        try:
            changed = self._has_changed(found)
        except Exception as error:
            self._give_up(f"the file cannot be compared ({cause_of(error)}), and is read afresh")
            return
        if changed:
            self._give_up("the file has changed, and is read afresh")
        elif self.body is None and self.size <= self._directory.context.sink.ceiling:
            self._directory.backlog.put(self.entry)
            self.drop("the ceiling was raised, so the file is read now")

    def on_pickup(self, message: Message, correlation: str, connector: str) -> str | None:
        try:
            self._move_to = self._directory.disposal.folder_for(message, correlation, connector)
        except TemplateError as error:
            return f"source.move_to: {error}"
        return None

    def put_off(self, reason: str) -> Callable[[], None]:
        self._leave(f"{reason}; it is tried again within five minutes", _PUT_OFF_FOR)
        return self._directory.end_asides

    def too_large(self) -> Oversize:
        settings = self._directory.settings
        if settings.oversize == "hold":
            return Oversize.HOLD
        if settings.oversize == "reference" and not self.is_reference:
            self.wants_reference = True
            self._directory.backlog.put(self.entry)
            self.close()
        elif self.size > (ceiling := self._directory.context.sink.ceiling):
            self._leave(over_ceiling(self.size, ceiling))
        else:
            self._leave("too large for the door; it is tried again every five minutes", _RETRY_AFTER_413)
        return Oversize.PASS_OVER

    def set_aside(self) -> bool:
        if self._settling:
            # It was accepted, and only cannot be removed.
            self._directory.ledger.remember((self._claimed or [self.entry.name])[0], version_of(self._seen))
            self.close()
        else:
            self._leave("set aside by an operator, until it changes, the ceiling does, or `doorstep retry`")
        return True

    async def settle_at_source(self) -> None:
        self._settling = True
        directory = self._directory
        # A reference is worth nothing without its file, so that file stays.
        if directory.settings.after == "keep" or self.is_reference:
            await self._keep()
        elif self._claim_verified or self._claim():
            self._claim_marker()
            while self._claimed:
                await directory.disposal.dispose(self._claimed[0], self._move_to)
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

    def _has_changed(self, found: os.stat_result) -> bool:
        if not self._is_same_file(found):
            return True
        if self.body is None:
            return found.st_mtime_ns != self._seen.st_mtime_ns
        # A referenced file may be huge, so it is hashed again only once, when it is settled.
        if self.is_reference or _same_times(found, self._seen):
            return False
        if not self._holds_body():
            return True
        self._seen = found
        return False

    async def _keep(self) -> None:
        with suppress(FileNotFoundError):
            found = os.stat(self._path)
            if self._has_changed(found):
                return self._give_up(_CHANGED_IN_FLIGHT)
            if self.is_reference and not _same_times(found, self._seen):
                if await self._digest() != self._referenced_digest:
                    return self._give_up(_CHANGED_IN_FLIGHT)
                self._seen = found
        return self._directory.ledger.remember(self.entry.name, version_of(self._seen))

    def _claim(self) -> bool:
        """Takes the file out of the producer's reach, and only then checks that it is the one sent."""
        with suppress(FileNotFoundError):
            if not self._claimed and self._is_same_file(os.stat(self._path)):
                self._take(self._directory.disposal.claim(self.entry.name))
        private = self._claimed[0] if self._claimed else None
        if not private or not self._holds_what_was_sent(private):
            self._give_up(_CHANGED_IN_FLIGHT, private)
            return False
        if not self._is_on_disk:
            self._close_descriptor()  # A network file system cannot unlink an open file.
        self._claim_verified = True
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
        """Compares the bytes, and again if the times moved meanwhile: a writer may have the file open."""
        for _ in range(_COMPARISONS):
            try:
                before = os.fstat(self._descriptor)
                if not self._holds_body():
                    return False
                after = os.stat(self._directory.prefix + private)
            except OSError:
                return False
            if not self._is_same_file(after):
                return False
            if _same_times(before, after):
                self._seen = after
                return True
        raise OSError(
            f"{private} keeps changing while it is compared with what was sent; stop what changes it"
        )

    def _holds_body(self) -> bool:
        assert self.body is not None
        for offset in range(0, self.size, _CHUNK):
            length = min(_CHUNK, self.size - offset)
            chunk = os.pread(self._descriptor, length, offset)
            if len(chunk) != length or not self.body.startswith(chunk, offset):
                return False
        return True

    def _is_same_file(self, found: os.stat_result) -> bool:
        return os.path.samestat(found, self._seen) and found.st_size == self.entry.size

    def _give_up(self, reason: str, name: str | None = None) -> None:
        self.close()
        self._directory.consider_later(name or self.entry.name)
        self.withdraw(reason)

    def _leave(self, reason: str, seconds: float = float("inf")) -> None:
        ceiling = self._directory.context.sink.ceiling
        aside = Aside(reason, version_of(self._seen), ceiling, time.monotonic() + seconds)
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
        self._referenced_digest = await self._digest()
        fields = {"path": self._path, "size": self.entry.size, "mtime": self.entry.mtime_ns // 10**9}
        return json.dumps({**fields, "sha256": self._referenced_digest}).encode()

    async def _digest(self) -> str:
        digest = hashlib.sha256()

        def absorb(offset: int) -> None:
            digest.update(os.pread(self._descriptor, 4 * _CHUNK, offset))

        for offset in range(0, self.entry.size, 4 * _CHUNK):
            await asyncio.to_thread(absorb, offset)
        return digest.hexdigest()
