"""`progress.log`: one line for each change, since a transaction for each message would double the CPU.

A line is a CRC-32 and a JSON array: `["put", FIELD…]`, `["end", CORRELATION…]`, `["open", BOOT_ID]` or
`["closed"]`. A last line without its line feed was cut short, and does not count.
"""

import errno
import json
import os
import time
import zlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, fields
from operator import attrgetter
from pathlib import Path

from connectors.contract import Log
from connectors.runtime.database import state_errors
from connectors.runtime.disk import sync_folder
from connectors.runtime.errors import DiskFullError
from connectors.runtime.fanout.progress import Progress

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_SLACK = 1024 * 1024
"""The file is compacted once it has grown to twice its compacted size plus this."""
_values_of = attrgetter(*(each.name for each in fields(Progress)))
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@dataclass
class Saved:
    progress: dict[str, Progress] = field(default_factory=dict)
    is_damaged: bool = False
    """Everything before a damaged line is discarded, since that line may have ended any of it."""
    lost_power: bool = False
    """The last lines may be lost, so a message listed here may have been settled already."""


def read(path: Path) -> Saved:
    saved, boot_id = Saved(), _boot_id()
    with state_errors(path), suppress(FileNotFoundError):
        for line in path.read_bytes().split(b"\n")[:-1]:
            checksum, _, text = line.partition(b" ")
            match json.loads(text) if checksum == b"%08x" % zlib.crc32(text) else None:
                case ["put", correlation, *values]:
                    saved.progress[correlation] = Progress(correlation, *values)
                case ["end", *correlations]:
                    for correlation in correlations:
                        saved.progress.pop(correlation, None)
                case ["open", boot]:
                    saved.lost_power = boot != boot_id
                case ["closed"]:
                    saved.lost_power = False
                case _:
                    saved.progress.clear()
                    saved.is_damaged = True
    return saved


def saved_progress(path: Path) -> list[Progress]:
    """Reads the file, for a process that does not hold the state."""
    return [*read(path).progress.values()]


class ProgressFile:
    def __init__(self, path: Path, log: Log) -> None:
        self._path = path
        self._log = log
        self._lines: dict[str, bytes] = {}
        self._descriptor = -1
        self._length = self._rewrite_at = 0

    def open(self) -> list[Progress]:
        """Starts a new file with the entries of the old one that can be trusted, and returns those."""
        saved = read(self._path)
        if saved.is_damaged:
            effect = "so unsettled messages may be sent again from their start"
            self._log.warning("state_damaged", detail=f"{self._path} has a damaged line, {effect}.")
        kept = [
            progress
            for progress in saved.progress.values()
            if not (saved.lost_power and progress.perishable and not progress.serial)
        ]
        self._lines = {progress.correlation: _put(progress) for progress in kept}
        with state_errors(self._path):
            self._rewrite()
        return kept

    def write(self, changed: Collection[Progress], ended: Collection[str], *, synced: bool) -> None:
        try:
            self._write(changed, ended)
            if synced:
                os.fdatasync(self._descriptor)
        except OSError as error:
            raise DiskFullError(self._path, error.strerror) from None

    def close(self, *, is_complete: bool) -> None:
        with suppress(OSError):
            if is_complete:
                os.fdatasync(self._descriptor)
                self._append(_line(("closed",)))
        os.close(self._descriptor)

    def _write(self, changed: Collection[Progress], ended: Collection[str]) -> None:
        lines = {progress.correlation: _put(progress) for progress in changed}
        self._append((_line(("end", *ended)) if ended else b"") + b"".join(lines.values()))
        for correlation in ended:
            self._lines.pop(correlation, None)
        self._lines |= lines
        if self._length > self._rewrite_at:
            self._rewrite_at += _SLACK
            with suppress(OSError):
                self._rewrite()

    def _append(self, text: bytes) -> None:
        if os.pwrite(self._descriptor, text, self._length) < len(text):
            os.ftruncate(self._descriptor, self._length)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._length += len(text)

    def _rewrite(self) -> None:
        text, draft = (
            _line(("open", _boot_id())) + b"".join(self._lines.values()),
            self._path.with_suffix(".new"),
        )
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        try:
            if os.write(descriptor, text) < len(text):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            os.fdatasync(descriptor)
            draft.replace(self._path)
        except OSError:
            os.close(descriptor)
            draft.unlink(missing_ok=True)
            raise
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor, self._length, self._rewrite_at = descriptor, len(text), 2 * len(text) + _SLACK
        sync_folder(self._path.parent)


def _put(progress: Progress) -> bytes:
    return _line(("put", *_values_of(progress)))


def _line(entry: tuple[object, ...]) -> bytes:
    text = _encode(entry).encode()
    return b"%08x %b\n" % (zlib.crc32(text), text)


def _boot_id() -> str:
    """Changes at each boot. Without `/proc` it changes at each call, so every crash counts as a power cut."""
    return _BOOT_ID.read_text() if _BOOT_ID.exists() else str(time.time())
