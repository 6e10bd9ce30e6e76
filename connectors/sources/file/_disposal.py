"""Deleting and moving files, by way of a private name that no producer writes to."""

import asyncio
import errno
import itertools
import os
import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from connectors.sources.file._settings import FileSettings
from gateway_client import Message, new_correlation
from gateway_client.template import PathTemplate, TemplateError, Values

_PREFIX = ".doorstep-"
_PRIVATE = re.compile(rf"{re.escape(_PREFIX)}[0-9a-f]{{8}}-(.+)", re.DOTALL)
_NAME_ROOM = 200
"""How many bytes of a name fit beside the private prefix, or a suffix."""


def is_private(name: str) -> bool:
    return name.startswith(_PREFIX) and _PRIVATE.fullmatch(name) is not None


class Disposal:
    def __init__(self, settings: FileSettings, db: sqlite3.Connection, state: Path) -> None:
        self._state = state
        self._folder = f"{settings.path}/"
        self._archive = settings.archive
        self._db = db
        self._placed: set[str] = set()
        """Private names whose file is in `move_to` already, and that only need removing."""

    def public_name(self, name: str) -> str:
        """The name that a file had before it was claimed."""
        if not (match := _PRIVATE.fullmatch(name)):
            return name
        if _was_cut(name):
            rows = self._db.execute("SELECT name FROM long_names WHERE private = ?", [os.fsencode(name)])
            if row := rows.fetchone():
                return os.fsdecode(row[0])
        return match[1]

    def claim(self, name: str) -> str:
        """Renames a file to a private name. After a crash it is found there, and delivered."""
        if is_private(name):
            return name
        private = f"{_PREFIX}{new_correlation()[:8]}-{_cut(name)}"
        if _was_cut(private):
            self._db.execute("REPLACE INTO long_names VALUES (?, ?)", [*map(os.fsencode, (private, name))])
        try:
            os.rename(self._folder + name, self._folder + private)
        except OSError:
            self._forget(private)
            raise
        return private

    def folder_for(self, message: Message, correlation: str, connector: str) -> Path:
        """Where `move_to` puts this file. Raises `TemplateError`."""
        assert self._archive
        folder = self._archive.fill(Values(message, correlation, connector).of)
        if os.path.realpath(folder) == os.path.realpath(self._folder):
            raise TemplateError("its values would move it into the directory being polled")
        if folder.is_relative_to(self._state) and not self._archive.base.is_relative_to(self._state):
            raise TemplateError("its values would move it into the state directory")
        return folder

    async def dispose(self, private: str, folder: Path | None = None) -> None:
        """Without `folder`, a file is moved to the part of `move_to` that has no placeholder."""
        source = self._folder + private
        if self._archive and private not in self._placed and os.path.lexists(source):
            name = self.public_name(private)
            folder = folder or self._without_values(self._archive)
            # Not with `parents`: if the archive's mount is gone, nothing must be made in its place.
            for above in reversed(
                (folder, *folder.parents)[: len(folder.parts) - len(self._archive.base.parts)]
            ):
                above.mkdir(exist_ok=True)
            try:
                _place(source, folder, name)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                await asyncio.to_thread(_copy_across, source, folder, name)
            self._placed.add(private)
        with suppress(FileNotFoundError):
            os.unlink(source)
        self._placed.discard(private)
        self._forget(private)

    def _without_values(self, archive: PathTemplate) -> Path:
        is_polled = archive.template.names and os.path.samefile(archive.base, self._folder)
        return archive.base / "unsorted" if is_polled else archive.base

    def _forget(self, private: str) -> None:
        if _was_cut(private):
            self._db.execute("DELETE FROM long_names WHERE private = ?", [os.fsencode(private)])


def _cut(name: str) -> str:
    while len(os.fsencode(name)) > _NAME_ROOM:
        name = name[:-1]
    return name


def _was_cut(private: str) -> bool:
    return len(os.fsencode(private)) > _NAME_ROOM


def _place(source: str | Path, folder: Path, name: str) -> None:
    """Gives the file a free name in `folder`. It may keep its old name too."""
    stem, ending = os.path.splitext(name)
    others = (f"{_cut(stem)}.{number}{ending[:10]}" for number in _suffixes())
    for candidate in itertools.chain([name], others):
        target = folder / candidate
        try:
            # Unlike a rename, a link fails when the name is taken.
            return os.link(source, target, follow_symlinks=False)
        except FileExistsError:
            if os.path.samestat(os.lstat(source), os.lstat(target)):
                return None  # Placed before a crash.
            continue
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EMLINK):
                raise
        # Another user's file, or a file system without links.
        if not os.path.lexists(target):
            return os.rename(source, target)
    return None


def _suffixes() -> Iterator[object]:
    """Counts at first, then draws at random: a name may come back a million times."""
    return itertools.chain(range(1, 100), iter(lambda: os.urandom(6).hex(), None))


def _copy_across(source: str, folder: Path, name: str) -> None:
    """The copy is whole and on disk before it gets its name, and before the original goes."""
    partial = folder / f".partial{os.path.basename(source)}"
    # One that a crash left may be a second name of a finished copy, so it is not written to.
    partial.unlink(missing_ok=True)
    try:
        shutil.copy2(source, partial)
        _sync(partial)
        _place(partial, folder, name)
        _sync(folder)
    finally:
        partial.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
