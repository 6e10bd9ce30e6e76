"""Markers: the files by which a producer says that another file is whole."""

import posixpath
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping

from connectors.contract import FileInfo, Found
from connectors.folders._access import Access
from connectors.folders._backlog import CLOCK_TICK
from connectors.folders._listing import Listing
from connectors.folders._names import Names
from connectors.folders._settings import FolderSettings

_MARKER_LEAD_NS = 2 * 10**9
"""A marker that is older than its file by more than this belongs to an earlier upload."""


class Markers:
    def __init__(self, settings: FolderSettings, access: Access, names: Names) -> None:
        self._path_of = settings.path_of
        self._access = access
        self._names = names
        self._sharing: dict[str | None, list[str]] = {}
        """The files that need each marker."""
        self._listed: dict[str, Found] = {}
        self._listed_at = 0.0

    def why_waiting(self, name: str, found: FileInfo, markers: Mapping[str, Found | Exception]) -> str | None:
        if not (marker := self._names.marker_for(name)):
            return None
        if not isinstance(marked := markers.get(marker), FileInfo):
            return f"waiting for its marker, {marker}"
        if marked.changed_ns + _MARKER_LEAD_NS < min(found.mtime_ns, found.changed_ns):
            return f"written after its marker; touch {marker} when the file is whole"
        return None

    def note_listing(self, listed_at: float, listing: Listing) -> None:
        if self._names.markers_are_shared:
            self._sharing, self._listed_at = self._users(listing.names), listed_at
            self._listed = {name: found for name, found in listing.told.items() if name in self._sharing}

    async def to_settle(self, public_name: str) -> tuple[str, FileInfo] | None:
        """The file's marker, unless another file in its folder still needs the marker."""
        marker = self._names.marker_for(public_name)
        if not (marker and isinstance(found := await self._access.look(self._path_of(marker)), FileInfo)):
            return None
        if self._names.markers_are_shared and self._is_newer_than_listing(marker, found):
            await self._list_beside(marker)  # The marker may cover files that the last listing missed.
        for user in {public_name, *self._sharing.get(marker, ())}:
            if await self._access.is_taken(self._path_of(user)):
                return None
        return marker, found

    def _is_newer_than_listing(self, marker: str, found: FileInfo) -> bool:
        if found.ctime_ns:
            return self._listed_at <= found.ctime_ns / 1e9 <= time.time()
        # A server's clock cannot be trusted. So list again, unless the last listing showed this marker.
        return self._listed.get(marker) != found

    async def _list_beside(self, marker: str) -> None:
        folder, began = posixpath.dirname(marker), time.time() - CLOCK_TICK
        pages = self._access.list(self._path_of(folder))
        self._sharing |= self._users([posixpath.join(folder, name) async for page in pages for name in page])
        if not self._names.has_subfolders:
            self._listed_at = began

    def _users(self, names: Iterable[str]) -> dict[str | None, list[str]]:
        users = defaultdict(list)
        for name in names:
            if not (self._names.is_marker(name) or self._names.why_ignored(name)):
                users[self._names.marker_for(name)].append(name)
        return users
