"""Markers: the files by which a producer says that another file is whole."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable

from connectors.folders._backlog import CLOCK_TICK
from connectors.folders._names import Names

_MARKER_LEAD = 2.0
"""A marker that is older than its file by more than this belongs to an earlier upload."""


class Markers:
    def __init__(self, prefix: str, names: Names) -> None:
        self._prefix = prefix
        self._names = names
        self._sharing: dict[str | None, list[str]] = {}
        self._listed_at = 0.0

    def why_waiting(self, name: str, found: os.stat_result) -> str | None:
        if not (marker := self._names.marker_for(name)):
            return None
        try:
            marked = os.stat(self._prefix + marker).st_ctime
        except OSError:
            return f"waiting for its marker, {marker}"
        if marked + _MARKER_LEAD < min(found.st_mtime, found.st_ctime):
            return f"written after its marker; touch {marker} when the file is whole"
        return None

    def note_sharing(self, listed_at: float, listed: Iterable[str]) -> None:
        if not self._names.markers_are_shared:
            return
        users = defaultdict(list)
        for name in listed:
            if not (self._names.is_marker(name) or self._names.why_ignored(name)):
                users[self._names.marker_for(name)].append(name)
        self._sharing = users
        self._listed_at = listed_at

    def to_settle(self, public_name: str) -> str | None:
        """The file's marker, unless another file in the directory still needs it."""
        if not (marker := self._names.marker_for(public_name)):
            return None
        try:
            marked = os.lstat(self._prefix + marker).st_ctime
        except OSError:
            return None
        if self._names.markers_are_shared and self._listed_at <= marked <= time.time():
            # It is newer than the listing, so it may stand for files that the listing missed.
            self.note_sharing(time.time() - CLOCK_TICK, os.listdir(self._prefix))
        users = [public_name, *self._sharing.get(marker, ())]
        return None if any(os.path.lexists(self._prefix + user) for user in users) else marker
