"""File names that Doorstep makes: a private name for a file about to be removed, and free archive names."""

import itertools
import os
import posixpath
import re
from collections.abc import Iterator

from connectors.contract import Tables
from gateway_client import new_correlation

PREFIX = ".doorstep-"
_PRIVATE = re.compile(rf"((?:.*/)?){re.escape(PREFIX)}[0-9a-f]{{8}}-([^/]+)", re.DOTALL)
_NAME_ROOM = 200
"""How many bytes of a name fit beside the private prefix, or a suffix."""
_NOTE = "INSERT INTO long_names VALUES (?, ?) ON CONFLICT (private) DO UPDATE SET name = excluded.name"


def is_private(name: str) -> bool:
    return PREFIX in name and _PRIVATE.fullmatch(name) is not None


class PrivateNames:
    """No producer writes to a private name. After a crash the file is found there, and delivered."""

    def __init__(self, db: Tables) -> None:
        self._db = db

    def public_name(self, name: str) -> str:
        """The name that a file had before it was claimed."""
        if PREFIX not in name or not (match := _PRIVATE.fullmatch(name)):
            return name
        if _was_cut(name):
            rows = self._db.execute("SELECT name FROM long_names WHERE private = ?", [os.fsencode(name)])
            if row := rows.fetchone():
                return os.fsdecode(row[0])
        return match[1] + match[2]

    def new(self, name: str) -> str:
        if is_private(name):
            return name
        folder, slash, file = name.rpartition("/")
        private = f"{folder}{slash}{PREFIX}{new_correlation()[:8]}-{_cut(file)}"
        if _was_cut(private):
            self._db.execute(_NOTE, [*map(os.fsencode, (private, name))])
        return private

    def forget(self, private: str) -> None:
        if _was_cut(private):
            self._db.execute("DELETE FROM long_names WHERE private = ?", [os.fsencode(private)])


def free_names(name: str) -> Iterator[str]:
    """Candidate names in the archive: the file's own, then numbered ones, then ones with a random suffix."""
    yield name
    stem, ending = posixpath.splitext(name)
    for suffix in itertools.chain(range(1, 100), iter(lambda: os.urandom(6).hex(), None)):
        yield f"{_cut(stem)}.{suffix}{ending[:10]}"


def _cut(name: str) -> str:
    while len(os.fsencode(name)) > _NAME_ROOM:
        name = name[:-1]
    return name


def _was_cut(private: str) -> bool:
    return len(private) > _NAME_ROOM // 4 and len(os.fsencode(private.rpartition("/")[2])) > _NAME_ROOM
